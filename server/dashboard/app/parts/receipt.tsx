// The bar that appears after a change.
import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { count, span } from '../../../describe/format.js';
import { inEffectText, type Uptake } from '../../../describe/replicas.js';
import { TONES } from '../../../describe/status.js';
import { endOf, LOST, type Receipt, uptakeOf } from '../changes/receipt.js';
import { useFleet, useResource } from '../data/hooks.js';
import { pathOf, pathTo } from '../data/route.js';
import { clockTime } from '../time.js';
import { ReplicaChip } from './basics.js';
import { TargetLink } from './text.js';

const MAX_REPLICAS_SHOWN = 8;
/** By now every healthy replica has sent a heartbeat, so there is no need to wait for the next poll. */
const RECHECK_MS = 1100;

/** Why the change is no longer in effect, once it is not. */
function useEnd(receipt: Receipt): string | undefined {
  const { api, replicas } = useFleet();
  const { target, trace } = receipt.change;
  const { data, error } = useResource<object>(trace ? pathTo(target, trace.route) : pathOf(target));
  const state = error?.code === 'NOT_FOUND' ? null : data;
  const end = useRef<string | undefined>(undefined);
  const dataId = useRef(receipt.dataId);
  const seen = endOf({ ...receipt, dataId: dataId.current }, { state, dataId: replicas?.dataId, now: api.now() });
  // The reason may become clearer later. A change that has ended comes back only if it was lost, and is imported.
  if (end.current === LOST && state && seen === undefined) {
    end.current = undefined;
    dataId.current = replicas?.dataId;
  }
  end.current = seen ?? end.current;
  return end.current;
}

/** Worst first. A replica that had the change stays counted, even if it later shuts down. */
function useUptakes(receipt: Receipt): (Uptake & { id: string; label: string })[] {
  const { replicas: list } = useFleet();
  const reached = useRef(new Map<string, Uptake>()).current;
  return receipt.replicas
    .map(({ id, label }) => {
      const uptake = reached.get(id) ?? uptakeOf(receipt, id, list as NonNullable<typeof list>);
      if (uptake.tone === 'ok') reached.set(id, uptake);
      return { id, label, ...uptake };
    })
    .sort((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone));
}

/** Says that a change was stored, follows it to each replica, and says when it has ended. */
export function ReceiptBar({ receipt, onDismiss }: { receipt: Receipt; onDismiss(): void }): JSX.Element {
  const fleet = useFleet();
  const { change, at, forMs, notes } = receipt;
  useEffect(() => {
    const timer = setTimeout(() => fleet.changed(change.target.kind, change.target.name), RECHECK_MS);
    return () => clearTimeout(timer);
  }, []);

  const end = useEnd(receipt);
  const replicas = useUptakes(receipt);
  const unlisted = replicas.length - MAX_REPLICAS_SHOWN;
  function standing(): string {
    if (end) return `No longer in effect. ${end}`;
    if (fleet.problem) return 'Whether it still stands is unknown.';
    if (replicas.length === 0) return 'Stored in Redis.';
    const reached = replicas.filter(({ tone }) => tone === 'ok').length;
    if (change.trace) return inEffectText(reached, replicas.length);
    return `Reached ${reached} of ${count(replicas.length, 'replica')}.`;
  }

  return (
    <div class="receipt">
      <p>
        <strong>{change.done}</strong> <TargetLink {...change.target} /> at {clockTime(at)}
        {forMs && `, for ${span(forMs)}`}. {standing()} {notes.join(' ')}
      </p>
      <button type="button" class="quiet" onClick={onDismiss}>
        Dismiss
      </button>
      {!end && !fleet.problem && (
        <ul class="chips">
          {replicas.slice(0, MAX_REPLICAS_SHOWN).map(({ id, ...uptake }) => (
            <li key={id}>
              <ReplicaChip {...uptake} />
            </li>
          ))}
          {unlisted > 0 && <li class="muted">and {unlisted} more</li>}
        </ul>
      )}
    </div>
  );
}
