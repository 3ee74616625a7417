// The keys, arguments and replies of the scripts in lua/fleet that keep a replica in the fleet.
import { randomUUID } from 'node:crypto';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import type { FleetKeys } from './keys.js';

/** How long a replica counts as live after a heartbeat. */
export const REPLICA_TTL_MS = 10_000;
/** How long a policy stays listed after the last replica that declared it has gone. */
export const POLICY_TTL_MS = 24 * 3_600_000;
/** With more policies than this, a replica that vanishes is not known by its policies. */
const MAX_MANIFEST_POLICIES = 1000;
/** Up to this size, replicas follow each change of the fleet at once. lua/fleet/membership.lua has the same number. */
export const SMALL_FLEET = 16;

/** How one client reaches the fleet's keys. */
export interface FleetLink {
  readonly store: Store;
  readonly keys: FleetKeys;
  /** The client's id. */
  readonly id: string;
}

/** What a replica tells operators about itself. */
export interface Profile {
  label: string;
  startedAt: number;
  /** The patch revision it runs. */
  revision: number;
  policies: number;
  /** Ids of the policies whose patch does not fit its declaration. */
  ignoredPatches: string[];
  /** Why it could not load its new policies. */
  configProblem?: string | undefined;
}

/** How far Redis's data has come. If it is later found short of that, data was lost. */
export interface DataVersion {
  /** Changes only when Redis has lost data. */
  dataId: string;
  /** How many changes operators have made. */
  changes: number;
}

/** What a heartbeat learns. */
export interface FleetStatus extends DataVersion {
  /** Changes whenever a replica joins, leaves or declares a policy. */
  membership: number;
  /** Changes whenever an operator changes a patch. */
  revision: number;
  /** Redis did not have this replica until now. */
  joined: boolean;
  patchCount: number;
  fleetSize: number;
  redisNow: number;
}

/** How many replicas declare a policy. */
export interface ReplicaCount {
  replicas: number;
  /** If false, the count may include replicas that have gone. Ask again later. */
  exact: boolean;
}

type HeartbeatReply = [
  dataId: string,
  membership: number,
  revision: number,
  joined: number,
  patchCount: number,
  fleetSize: number,
  redisNow: number,
  changes: number,
];

/** `policies` is the list of this replica's policy ids, and is given only when it has changed. */
export async function sendHeartbeat(
  { store, keys, id }: FleetLink,
  profile: Profile | undefined,
  policies: string[] | undefined,
  seen: DataVersion | undefined,
): Promise<FleetStatus> {
  const manifest = policies && (policies.length <= MAX_MANIFEST_POLICIES ? policies.join(' ') : '');
  const reply = await store.call(
    scripts.fleetBeat,
    [
      keys.meta,
      keys.replicas,
      keys.profiles,
      keys.patches,
      keys.names,
      keys.seen,
      keys.marks,
      keys.markExpiry,
      keys.vanished,
      keys.vanishedProfiles,
      keys.manifests,
    ],
    { replicaTtlMs: REPLICA_TTL_MS, policyTtlMs: POLICY_TTL_MS },
    { id, profile: profile && JSON.stringify(profile), manifest, newDataId: randomUUID(), ...seen },
  );
  const [dataId, membership, revision, joined, patchCount, fleetSize, redisNow, changes] = reply as HeartbeatReply;
  return { dataId, changes, membership, revision, joined: joined === 1, patchCount, fleetSize, redisNow };
}

/** Records this replica's declaration of a policy, or withdraws it, and adds its counts to the fleet's. */
export async function registerPolicy(
  { store, keys, id }: FleetLink,
  policy: string,
  declaration: string | undefined,
  counts: Record<string, number>,
): Promise<void> {
  // Without these keys nothing is kept over time, so an idle policy stores no traffic.
  const traffic = Object.keys(counts).length > 0 && !policy.startsWith('pipeline:') ? keys.traffic(policy) : [];
  await store.call(
    scripts.fleetRegister,
    [keys.meta, keys.replicas, keys.names, keys.seen, keys.declarations(policy), keys.counters(policy), ...traffic],
    { id, policyTtlMs: POLICY_TTL_MS },
    { policy, declaration, counts },
  );
}

/** Gives a count for each policy, in order. */
export async function countReplicas({ store, keys, id }: FleetLink, policies: string[]): Promise<ReplicaCount[]> {
  const declarations = policies.map((policy) => keys.declarations(policy));
  const scriptKeys = [keys.meta, keys.replicas, ...declarations];
  const reply = await store.call(scripts.fleetCountReplicas, scriptKeys, 0, { id, policies });
  return policies.map((_, i) => ({ replicas: reply[2 * i] as number, exact: reply[2 * i + 1] === 1 }));
}

export async function leaveFleet({ store, keys, id }: FleetLink): Promise<void> {
  const scriptKeys = [keys.meta, keys.replicas, keys.profiles, keys.vanished, keys.vanishedProfiles, keys.manifests];
  await store.call(scripts.fleetLeave, scriptKeys, 0, id);
}

/** The revision goes up with each change to a patch. */
export async function readPatchRevision({ store, keys }: FleetLink): Promise<number> {
  const [meta] = await readHashes(store, [keys.meta]);
  return Number(meta?.get('revision') ?? 0);
}

/** Gives every patch as stored, by policy id. */
export async function readPatches({ store, keys }: FleetLink): Promise<Map<string, string>> {
  const patches = new Map<string, string>();
  let cursor = '0';
  do {
    const [next, ...pairs] = await store.call(scripts.fleetReadPatches, [keys.patches], 0, cursor);
    for (const [policy, patch] of toMap(pairs)) patches.set(policy, patch);
    cursor = String(next);
  } while (cursor !== '0');
  return patches;
}

/** Gives up to `count` marks, in lexical order. `min` and `max` are as ZRANGEBYLEX takes them. */
export async function readMarks(
  { store, keys }: FleetLink,
  min: string,
  max: string,
  count: number,
): Promise<string[]> {
  return (await store.call(scripts.fleetReadRange, [keys.marks], 0, { min, max, count })) as string[];
}

/** Reads some of the fleet's hashes whole, in one call. There must be at least one key. */
export async function readHashes(store: Store, keys: readonly string[]): Promise<Map<string, string>[]> {
  const [text] = await store.call(scripts.fleetReadHashes, keys);
  const hashes: string[][] = JSON.parse(String(text));
  return hashes.map(toMap);
}

/** Reads fields and values in turn. Lua encodes an empty list as `{}`, which has no length and gives an empty map. */
function toMap(pairs: readonly unknown[]): Map<string, string> {
  const map = new Map<string, string>();
  for (let i = 0; i < pairs.length; i += 2) map.set(String(pairs[i]), String(pairs[i + 1]));
  return map;
}
