import type { ReplicaInfo, ReplicaList, VanishedReplica } from '../../../admin/schemas.js';
import type { Target } from '../data/route.js';
import type { Status } from './status.js';

/** Heartbeats come each second, so a replica that has missed three is cut off or stalled. */
export const SILENT_MS = 3500;

export const VANISHED: Status = { tone: 'bad', label: 'Vanished' };

export function replicaStatus(replica: ReplicaInfo, { revision, now }: ReplicaList): Status {
  if (now - replica.lastSeenAt >= SILENT_MS) return { tone: 'bad', label: 'Silent' };
  if (replica.revision !== revision) return { tone: 'warn', label: 'Behind' };
  if (replica.ignoredPatches.length > 0) return { tone: 'warn', label: 'Ignores a patch' };
  return { tone: 'ok', label: 'Up to date' };
}

/** The vanished replicas that may still be running this policy. */
export function vanishedFrom(list: ReplicaList | undefined, { kind, name }: Target): VanishedReplica[] {
  const same = (policy: Target): boolean => policy.kind === kind && policy.name === name;
  return list?.vanished.filter(({ declared }) => declared?.some(same) ?? true) ?? [];
}
