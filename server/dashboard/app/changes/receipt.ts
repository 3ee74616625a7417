// Makes a change, and follows it afterwards: which replicas it has reached, and whether it still stands.

import type { BreakerInfo, Hold, ReplicaList } from '../../../admin/schemas.js';
import { SILENT_MS } from '../../../admin/silence.js';
import { endedHolds, holdOf } from '../../../describe/breaker.js';
import { span } from '../../../describe/format.js';
import { patchUptake, type Uptake, vanishedFrom } from '../../../describe/replicas.js';
import type { Target } from '../../../describe/status.js';
import { type ApiError, mayHaveRun } from '../data/api.js';
import type { Fleet } from '../data/fleet.js';
import { pathTo } from '../data/route.js';
import { clockTime } from '../time.js';
import { bodyOf, type Draft, type Proposal } from './proposal.js';

export interface Receipt extends Draft {
  change: Proposal;
  /** When it was answered, on Redis's clock. */
  at: number;
  /** What `fingerprintOf` gave for the answer. */
  fingerprint: string;
  /** Identifies Redis's data at that moment. */
  dataId: string | undefined;
  /** The policy's replicas at that moment, vanished ones too. One that then drops off must still be accounted for. */
  replicas: { id: string; label: string }[];
  /** What else happened, in sentences. */
  notes: string[];
}

/** What has been read since. `state` is `null` if the policy is gone, and `undefined` until it has been read. */
interface Sighting {
  state: object | null | undefined;
  dataId: string | undefined;
  now: number;
}

export function fingerprintOf({ trace }: Proposal, { edits }: Draft, state: object): string {
  return JSON.stringify(trace?.fingerprintOf(state as never, edits) ?? null);
}

export const LOST = 'Redis has lost it.';

/** Why the change is no longer in effect, or `undefined` while it is. */
export function endOf(receipt: Receipt, { state, dataId, now }: Sighting): string | undefined {
  const { change, at, forMs, fingerprint } = receipt;
  if (!change.trace) return undefined;
  if (forMs !== undefined && now >= at + forMs) return `It expired at ${clockTime(at + forMs)}.`;
  if (state === undefined || (state && fingerprintOf(change, receipt, state) === fingerprint)) return undefined;
  if (state === null || dataId !== receipt.dataId) return LOST;
  return change.route === '/reset' ? 'A circuit has changed since.' : 'It has been changed or undone since.';
}

interface Answer {
  now: number;
  replacedHold?: Hold | null;
  clearedSubjectHolds?: number;
  keptSubjectHolds?: number;
}

function send(fleet: Fleet, { method, target, route }: Proposal, body: object): Promise<Answer> {
  return fleet.api
    .send<Answer>(method, pathTo(target, route), body)
    .finally(() => fleet.changed(target.kind, target.name));
}

function replicasOf(fleet: Fleet, target: Target): Receipt['replicas'] {
  const declarations = fleet.catalogs[target.kind].find(target.name)?.info.declarations ?? [];
  const labels = new Set(declarations.flatMap(({ replicas }) => replicas));
  const live = fleet.replicas?.items.filter(({ label }) => labels.has(label)) ?? [];
  return [...live, ...vanishedFrom(fleet.replicas, target)];
}

/** `steps` are made after the change. One that fails is noted in the receipt, since the change itself stands. */
export async function apply(
  fleet: Fleet,
  change: Proposal,
  draft: Draft,
  reason: string,
  steps: Proposal[],
): Promise<Receipt> {
  const answer = await send(fleet, change, bodyOf(change, draft, reason));
  const notes = [...endedHolds(answer), ...(change.notesOf?.(answer as never, draft.edits) ?? [])];
  for (const step of steps) {
    try {
      await send(fleet, step, { ...step.body, reason });
      notes.push(`${step.verb}: done.`);
    } catch (error) {
      notes.push(
        `${step.verb} ${mayHaveRun(error as ApiError) ? 'may have ' : ''}failed: ${(error as Error).message}.`,
      );
    }
  }
  const fingerprint = fingerprintOf(change, draft, answer);
  return {
    ...draft,
    change,
    at: answer.now,
    fingerprint,
    notes,
    dataId: fleet.replicas?.dataId,
    replicas: replicasOf(fleet, change.target),
  };
}

/** The same change, expecting the hold that there is now. */
export async function withPresentHold({ api }: Fleet, change: Proposal): Promise<Proposal> {
  return { ...change, hold: holdOf(await api.get<BreakerInfo>(pathTo(change.target))) };
}

/**
 * Replicas report which patches they run. Anything else they read from Redis as they decide, from a view at most
 * 250 ms old, so the evidence is a heartbeat that reached Redis after the change.
 */
export function uptakeOf({ change, at }: Receipt, id: string, list: ReplicaList): Uptake {
  const replica = list.items.find((live) => live.id === id);
  if (!replica) {
    const vanished = list.vanished.find((one) => one.id === id);
    const text = vanished ? `vanished ${span(list.now - vanished.lastSeenAt)} ago` : 'has left, or lost Redis';
    return { tone: 'bad', text };
  }
  if (replica.lastSeenAt <= at) {
    return list.now - at < SILENT_MS ? { tone: 'idle', text: 'waiting' } : { tone: 'warn', text: 'not heard from' };
  }
  if (change.route !== '/config') return { tone: 'ok', text: 'checked in since' };
  const { target } = change;
  const ignores = replica.ignoredPatches.some(({ kind, name }) => kind === target.kind && name === target.name);
  return patchUptake(replica, list, ignores);
}
