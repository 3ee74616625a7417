import type { Profile } from '../fleet/heartbeat.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Desk } from './desk.js';

/** The fleet at one moment. */
export interface Roster {
  /** Redis's own time, which heartbeats keep even under an injected clock. */
  redisNow: number;
  revision: number;
  /** Changes whenever a replica comes, goes or declares a policy. */
  membership: number;
  /** The live replicas, by id. */
  replicas: Map<string, Profile & { lapsesAt: number }>;
}

export async function readRoster({ runtime, store }: Desk): Promise<Roster> {
  const { meta, replicas, profiles } = runtime.fleetKeys;
  const [redisNow, revision, membership, ...live] = await store.call(scripts.fleetReadReplicas, [
    meta,
    replicas,
    profiles,
  ]);
  const roster = { redisNow, revision, membership, replicas: new Map() } as Roster;
  for (let i = 0; i < live.length; i += 3) {
    roster.replicas.set(String(live[i]), { ...JSON.parse(String(live[i + 2])), lapsesAt: live[i + 1] });
  }
  return roster;
}
