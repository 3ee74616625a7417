// Lists the fleet's replicas: the live ones, with where their declarations differ, and those that have vanished.
import type { PolicyKind } from '../../client/core/events.js';
import type { Runtime } from '../../client/fleet/runtime.js';
import { type Profile, REPLICA_TTL_MS } from '../../client/fleet/script.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { type Roster, readPolicy, readRoster } from './catalog.js';
import type { AdminContext } from './context.js';
import { readAllPages } from './indexes.js';
import type { ReplicaInfo, ReplicaList, VanishedReplica } from './schemas.js';
import { isSilent } from './silence.js';

const MAX_DIFFERENCES = 100;
const MAX_VANISHED = 1000;

interface PolicyRef {
  kind: PolicyKind;
  name: string;
}

/** By replica id: the policies that another replica declares differently. */
type Differences = Map<string, PolicyRef[]>;

/** Finding differences reads every policy, and they change only with the membership. */
const differenceCache = new WeakMap<Runtime, { membership: string; differences: Promise<Differences> }>();

export async function listReplicas(context: AdminContext): Promise<ReplicaList> {
  const [roster, lapsed] = await Promise.all([readRoster(context), readLapsed(context)]);
  const differences = await cachedDifferences(context, roster);
  const items = [...roster.replicas.values()].map(
    ({ id, label, startedAt, lapsesAt, revision, policies, ignoredPatches, configProblem }): ReplicaInfo => ({
      id,
      label,
      startedAt,
      lastSeenAt: lapsesAt - REPLICA_TTL_MS,
      revision,
      policies,
      ignoredPatches: sharedPolicies(ignoredPatches),
      ...(configProblem !== undefined && { configProblem }),
      differences: differences.get(id) ?? [],
    }),
  );
  items.sort((a, b) => a.label.localeCompare(b.label, 'en', { numeric: true }) || a.startedAt - b.startedAt);
  const vanished = lapsed.filter(({ id }) => !roster.replicas.has(id));
  vanished.sort((a, b) => b.lastSeenAt - a.lastSeenAt);
  const { revision, dataId, dataLostAt, restoredFrom, redisNow } = roster;
  const restarted = findRestarted([...items, ...vanished], redisNow);
  const isCurrent = ({ id }: Run): boolean => !restarted.has(id);
  return {
    items: items.filter(isCurrent),
    nextCursor: null,
    revision,
    vanished: vanished.filter(isCurrent),
    dataId,
    dataLostAt,
    restoredFrom,
    now: redisNow,
  };
}

/** One process, from its start to its last heartbeat. */
type Run = Pick<ReplicaInfo, 'id' | 'label' | 'startedAt' | 'lastSeenAt'>;

/**
 * The ids of the processes that fell silent and were then followed by another under the same label. A label that two
 * processes have used at once names no single replica, so nothing is concluded from it.
 */
function findRestarted(runs: Run[], now: number): Set<string> {
  const byLabel = new Map<string, Run[]>();
  for (const run of runs) byLabel.set(run.label, [...(byLabel.get(run.label) ?? []), run]);
  const restarted = new Set<string>();
  for (const sameLabel of byLabel.values()) {
    sameLabel.sort((a, b) => a.startedAt - b.startedAt);
    const earlier = sameLabel.slice(0, -1);
    if (earlier.some((run, index) => run.lastSeenAt > (sameLabel[index + 1] as Run).startedAt)) continue;
    for (const run of earlier) if (isSilent(run, now)) restarted.add(run.id);
  }
  return restarted;
}

/** The replicas whose heartbeats have lapsed lately. Some may be live again. */
async function readLapsed({ runtime, store }: AdminContext): Promise<VanishedReplica[]> {
  const { replicas, profiles, vanished, vanishedProfiles, manifests } = runtime.fleetKeys;
  const keys = [replicas, profiles, vanished, vanishedProfiles, manifests];
  const reply = await store.call(scripts.fleetReadVanished, keys, 0, MAX_VANISHED);
  // A replica that has lapsed twice is in the reply twice.
  const byId = new Map<string, VanishedReplica>();
  for (let i = 0; i < reply.length; i += 4) {
    const [id, lapsedAt, profile, manifest] = reply.slice(i, i + 4) as [string, number, string, string];
    const { label, startedAt }: Profile = JSON.parse(profile);
    const declared = manifest ? sharedPolicies(manifest.split(' ')) : null;
    byId.set(id, { id, label, startedAt, lastSeenAt: lapsedAt - REPLICA_TTL_MS, declared });
  }
  return [...byId.values()];
}

/** Parses policy ids, and leaves out pipelines, which have no shared state. */
function sharedPolicies(ids: string[]): PolicyRef[] {
  return ids.flatMap((id) => {
    const [kind, name] = id.split(':') as [PolicyKind | 'pipeline', string];
    return kind === 'pipeline' ? [] : { kind, name: decodeURIComponent(name) };
  });
}

function cachedDifferences(context: AdminContext, roster: Roster): Promise<Differences> {
  const membership = [roster.membership, ...[...roster.replicas.keys()].sort()].join();
  const cached = differenceCache.get(context.runtime);
  if (cached?.membership === membership) return cached.differences;
  const differences = findDifferences(context, roster);
  differenceCache.set(context.runtime, { membership, differences });
  differences.catch(() => differenceCache.delete(context.runtime));
  return differences;
}

async function findDifferences(context: AdminContext, roster: Roster): Promise<Differences> {
  const differences: Differences = new Map([...roster.replicas.keys()].map((id) => [id, []]));
  if (roster.replicas.size < 2) return differences;
  for await (const ids of readAllPages(context, context.runtime.fleetKeys.names)) {
    const refs = sharedPolicies(ids);
    const policies = await Promise.all(refs.map(({ kind, name }) => readPolicy(context, kind, name, roster)));
    for (const [index, ref] of refs.entries()) {
      const declarations = policies[index]?.declarations ?? [];
      if (declarations.length < 2) continue;
      for (const { id } of declarations.flatMap(({ replicas }) => replicas)) {
        const found = differences.get(id);
        if (found && found.length < MAX_DIFFERENCES) found.push(ref);
      }
    }
  }
  return differences;
}
