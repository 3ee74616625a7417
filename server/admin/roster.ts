import type { Profile } from '../../client/fleet/script.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import type { AdminContext } from './context.js';

const MAX_VANISHED = 1000;

export interface LiveReplica extends Profile {
  id: string;
  lapsesAt: number;
}

/** The fleet at one moment. */
export interface Roster {
  /** Redis's own time, which heartbeats keep even under an injected clock. */
  redisNow: number;
  revision: number;
  /** Changes whenever a replica comes, goes or declares a policy. */
  membership: number;
  dataId: string;
  dataLostAt: number | null;
  /** The live replicas, by id. */
  replicas: Map<string, LiveReplica>;
}

export async function readRoster({ runtime, store }: AdminContext): Promise<Roster> {
  const { meta, replicas, profiles } = runtime.fleetKeys;
  const [redisNow, revision, membership, dataId, lostAt, ...live] = await store.call(scripts.fleetReadReplicas, [
    meta,
    replicas,
    profiles,
  ]);
  const roster = { redisNow, revision, membership, dataId, dataLostAt: lostAt || null, replicas: new Map() } as Roster;
  for (let i = 0; i < live.length; i += 3) {
    const id = String(live[i]);
    roster.replicas.set(id, { ...JSON.parse(String(live[i + 2])), id, lapsesAt: live[i + 1] });
  }
  return roster;
}

export interface Vanished extends Profile {
  lapsesAt: number;
  /** `undefined` if they are not known. */
  policyIds: string[] | undefined;
}

/** The replicas whose heartbeats have lapsed lately, by id. Some may be live again. */
export async function readVanished({ runtime, store }: AdminContext): Promise<Map<string, Vanished>> {
  const { replicas, profiles, vanished, vanishedProfiles, manifests } = runtime.fleetKeys;
  const keys = [replicas, profiles, vanished, vanishedProfiles, manifests];
  const reply = await store.call(scripts.fleetReadVanished, keys, 0, MAX_VANISHED);
  const found = new Map<string, Vanished>();
  for (let i = 0; i < reply.length; i += 4) {
    const [id, lapsesAt, profile, manifest] = reply.slice(i, i + 4) as [string, number, string, string];
    found.set(id, { ...JSON.parse(profile), lapsesAt, policyIds: manifest ? manifest.split(' ') : undefined });
  }
  return found;
}
