// Whether a change has reached each replica.
import type { ReplicaInfo, ReplicaList } from '../../../admin/schemas.js';
import { span } from './format.js';
import type { Receipt } from './receipt.js';
import { SILENT_MS } from './replicas.js';
import type { Tone } from './status.js';

export interface Uptake {
  tone: Tone;
  text: string;
}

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
