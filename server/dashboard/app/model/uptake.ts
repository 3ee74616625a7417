import type { ReplicaInfo, ReplicaList } from '../../../../client/admin/schemas.js';
import type { Change } from './changes.js';
import type { Tone } from './status.js';

/** A change that Redis has stored. */
export interface Receipt {
  change: Change;
  /** When it was answered, on Redis's clock. */
  at: number;
  forMs: number | undefined;
  /** The policy's replicas at that moment. One that then drops off the list must still be accounted for. */
  replicas: ReplicaInfo[];
}

export interface Uptake {
  tone: Tone;
  text: string;
}

/** Heartbeats come each second, so a replica that has missed three is cut off or stalled. */
export const SILENT_MS = 3500;

export function patchUptake(replica: ReplicaInfo, { revision }: ReplicaList, ignores: boolean): Uptake {
  if (replica.revision !== revision) return { tone: 'warn', text: `still on revision ${replica.revision}` };
  return ignores ? { tone: 'bad', text: 'ignores the patch' } : { tone: 'ok', text: `on revision ${revision}` };
}

/**
 * Replicas report which patches they run. Anything else they read from Redis as they decide, from a view at most
 * 250 ms old, so the evidence is a heartbeat that reached Redis after the change.
 */
export function uptakeOf({ change, at }: Receipt, id: string, list: ReplicaList): Uptake {
  const replica = list.items.find((live) => live.id === id);
  if (!replica) return { tone: 'bad', text: 'has left, or lost Redis' };
  if (replica.lastSeenAt <= at) {
    return list.now - at < SILENT_MS ? { tone: 'idle', text: 'waiting' } : { tone: 'warn', text: 'not heard from' };
  }
  if (change.route !== '/config') return { tone: 'ok', text: 'checked in since' };
  const { target } = change;
  const ignores = replica.ignoredPatches.some(({ kind, name }) => kind === target.kind && name === target.name);
  return patchUptake(replica, list, ignores);
}
