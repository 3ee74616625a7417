// What is said of a change after Redis has stored it.
import type { Change } from './changes/change.js';
import type { Draft } from './draft.js';
import { clockTime } from './format.js';

export interface Receipt extends Draft {
  change: Change;
  /** When it was answered, on Redis's clock. */
  at: number;
  /** What `markOf` gave for the answer. */
  mark: string;
  /** Identifies Redis's data at that moment. */
  dataId: string | undefined;
  /** The policy's replicas at that moment, vanished ones too. One that then drops off must still be accounted for. */
  replicas: { id: string; label: string }[];
  /** What else happened, in sentences. */
  notes: string[];
}

/** What has been read since. `state` is `null` if the policy is gone, and `undefined` until it has been read. */
export interface Sighting {
  state: object | null | undefined;
  dataId: string | undefined;
  now: number;
}

export function markOf({ trace }: Change, { edits }: Draft, state: object): string {
  return JSON.stringify(trace?.markOf(state as never, edits) ?? null);
}

/** Why the change is no longer in effect, or `undefined` while it is. */
export function endOf(receipt: Receipt, { state, dataId, now }: Sighting): string | undefined {
  const { change, at, forMs, mark } = receipt;
  if (!change.trace) return undefined;
  if (forMs !== undefined && now >= at + forMs) return `It expired at ${clockTime(at + forMs)}.`;
  if (state === undefined || (state && markOf(change, receipt, state) === mark)) return undefined;
  if (state === null || dataId !== receipt.dataId) return 'Redis has lost it.';
  return change.route === '/reset' ? 'A circuit has changed since.' : 'It has been changed or undone since.';
}
