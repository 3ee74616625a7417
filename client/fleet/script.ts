import { randomUUID } from 'node:crypto';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import type { FleetKeys } from './keys.js';

// The arguments and replies of the scripts in lua/fleet that keep a replica in the fleet.

/** How long a replica counts as live after a heartbeat. */
export const REPLICA_TTL_MS = 10_000;
/** How long a policy stays listed after the last replica that declared it has gone. */
export const POLICY_TTL_MS = 24 * 3_600_000;
/** With more policies than this, a replica that vanishes is not known by its policies. */
const MAX_MANIFEST_POLICIES = 1000;
/** Up to this size, replicas follow each change of the fleet at once. lua/fleet/membership.lua has the same number. */
export const SMALL_FLEET = 16;

/** What a replica tells operators about itself. */
export interface Profile {
  label: string;
  startedAt: number;
  /** The patch revision it runs. */
  revision: number;
  policies: number;
  /** Ids of the policies whose patch does not fit its declaration. */
  ignoredPatches: string[];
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

export class FleetScripts {
  constructor(
    private readonly store: Store,
    private readonly keys: FleetKeys,
    private readonly id: string,
  ) {}

  /** A client that declares nothing has no profile, and is not a replica. `policies` is given when it has changed. */
  async beat(
    profile: Profile | undefined,
    policies: string[] | undefined,
    seen: DataVersion | undefined,
  ): Promise<FleetStatus> {
    const { keys, id } = this;
    const manifest = policies && (policies.length <= MAX_MANIFEST_POLICIES ? policies.join(' ') : '');
    const [dataId, membership, revision, joined, patchCount, fleetSize, redisNow, changes] = (await this.store.call(
      scripts.fleetBeat,
      [
        ...[keys.meta, keys.replicas, keys.profiles, keys.patches, keys.names, keys.seen, keys.marks, keys.markExpiry],
        ...[keys.vanished, keys.vanishedProfiles, keys.manifests],
      ],
      { replicaTtlMs: REPLICA_TTL_MS, policyTtlMs: POLICY_TTL_MS },
      { id, profile: profile && JSON.stringify(profile), manifest, newDataId: randomUUID(), ...seen },
    )) as [string, number, number, number, number, number, number, number];
    return { dataId, changes, membership, revision, joined: joined === 1, patchCount, fleetSize, redisNow };
  }

  async register(policy: string, declaration: string, counts: Record<string, number>): Promise<void> {
    const { keys, id } = this;
    await this.store.call(
      scripts.fleetRegister,
      [keys.meta, keys.replicas, keys.names, keys.seen, keys.declarations(policy), keys.counters(policy)],
      { id, policyTtlMs: POLICY_TTL_MS },
      { policy, declaration, counts },
    );
  }

  /** Gives a count for each policy, in order. */
  async countReplicas(policies: readonly string[]): Promise<ReplicaCount[]> {
    const { keys, id } = this;
    const reply = await this.store.call(
      scripts.fleetCountReplicas,
      [keys.meta, keys.replicas, ...policies.map((policy) => keys.declarations(policy))],
      0,
      { id, policies },
    );
    return policies.map((_, i) => ({ replicas: reply[2 * i] as number, exact: reply[2 * i + 1] === 1 }));
  }

  /** Goes up with each change to a patch. */
  async readPatchRevision(): Promise<number> {
    const [meta] = await readHashes(this.store, [this.keys.meta]);
    return Number(meta?.get('revision') ?? 0);
  }

  /** Gives every patch as stored, by policy id. */
  async readPatches(): Promise<Map<string, string>> {
    const patches = new Map<string, string>();
    let cursor = '0';
    do {
      const page = (await this.store.call(scripts.fleetReadPatches, [this.keys.patches], 0, cursor)).map(String);
      cursor = page[0] as string;
      for (let i = 1; i < page.length; i += 2) patches.set(page[i] as string, page[i + 1] as string);
    } while (cursor !== '0');
    return patches;
  }

  async leave(): Promise<void> {
    const { meta, replicas, profiles, vanished, vanishedProfiles, manifests } = this.keys;
    await this.store.call(
      scripts.fleetLeave,
      [meta, replicas, profiles, vanished, vanishedProfiles, manifests],
      0,
      this.id,
    );
  }
}

// The arguments and reply of lua/fleet/read-hashes.lua.

/** Reads some of the fleet's hashes whole, in one call. There must be at least one key. */
export async function readHashes(store: Store, keys: readonly string[]): Promise<Map<string, string>[]> {
  const [text] = await store.call(scripts.fleetReadHashes, keys);
  return (JSON.parse(String(text)) as string[][]).map((fields) => {
    const hash = new Map<string, string>();
    for (let i = 0; i < fields.length; i += 2) hash.set(fields[i] as string, fields[i + 1] as string);
    return hash;
  });
}
