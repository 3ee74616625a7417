import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { useFleet } from '../data/hooks.js';
import { clockTime, count, period } from '../model/format.js';
import { TONES } from '../model/status.js';
import { type Receipt, type Uptake, uptakeOf } from '../model/uptake.js';
import { Badge, TargetLink } from './basics.js';

const MAX_REPLICAS_SHOWN = 8;
/** By now every healthy replica has sent a heartbeat, so there is no need to wait for the next poll. */
const RECHECK_MS = 1100;

/** Says that a change was stored, and follows it to each replica. */
export function ReceiptBar({ receipt, onDismiss }: { receipt: Receipt; onDismiss(): void }): JSX.Element {
  const fleet = useFleet();
  const { replicas: list } = fleet;
  const { change, at, forMs } = receipt;
  useEffect(() => {
    const timer = setTimeout(() => fleet.changed(change.target.kind, change.target.name), RECHECK_MS);
    return () => clearTimeout(timer);
  }, []);

  // A replica that had the change stays counted, even if it later shuts down.
  const reached = useRef(new Map<string, Uptake>()).current;
  const replicas = receipt.replicas.map(({ id, label }) => {
    const uptake = reached.get(id) ?? uptakeOf(receipt, id, list as NonNullable<typeof list>);
    if (uptake.tone === 'ok') reached.set(id, uptake);
    return { id, label, ...uptake };
  });
  replicas.sort((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone));
  const unlisted = replicas.length - MAX_REPLICAS_SHOWN;

  return (
    <div class="receipt">
      <p>
        <strong>{change.done}</strong> <TargetLink {...change.target} /> at {clockTime(at)}
        {forMs && `, for ${period(forMs)}`}.{' '}
        {replicas.length === 0
          ? 'Stored in Redis.'
          : `In effect on ${reached.size} of ${count(replicas.length, 'replica')}.`}
      </p>
      <button type="button" class="quiet" onClick={onDismiss}>
        Dismiss
      </button>
      <ul class="chips">
        {replicas.slice(0, MAX_REPLICAS_SHOWN).map(({ id, label, tone, text }) => (
          <li key={id}>
            <Badge tone={tone} label={`${label}: ${text}`} />
          </li>
        ))}
        {unlisted > 0 && <li class="muted">and {unlisted} more</li>}
      </ul>
    </div>
  );
}
