import type { PolicyKind } from '../../client/core/events.js';
import type { Runtime } from '../../client/fleet/runtime.js';
import { REPLICA_TTL_MS } from '../../client/fleet/script.js';
import { readEntry } from './catalog.js';
import type { AdminContext } from './context.js';
import { sweepRange } from './ranges.js';
import { type Roster, readRoster, readVanished, type Vanished } from './roster.js';
import type { ReplicaList, VanishedReplica } from './schemas.js';

const MAX_DIFFERENCES = 100;

interface PolicyRef {
  kind: PolicyKind;
  name: string;
}

/** By replica id. */
type Differences = Map<string, PolicyRef[]>;

/** Finding differences reads every policy, and they change only with the membership. */
const lastFound = new WeakMap<Runtime, { membership: string; differences: Promise<Differences> }>();

export async function listReplicas(context: AdminContext): Promise<ReplicaList> {
  const [roster, lapsed] = await Promise.all([readRoster(context), readVanished(context)]);
  const differences = await differencesIn(context, roster);
  const items = [...roster.replicas].map(
    ([id, { label, startedAt, lapsesAt, revision, policies, ignoredPatches }]) => ({
      ...{ id, label, startedAt, lastSeenAt: lapsesAt - REPLICA_TTL_MS, revision, policies },
      ignoredPatches: ignoredPatches.map(parsePolicyId),
      differences: differences.get(id) ?? [],
    }),
  );
  items.sort((a, b) => a.label.localeCompare(b.label, 'en', { numeric: true }) || a.startedAt - b.startedAt);
  const vanished = [...lapsed].filter(([id]) => !roster.replicas.has(id)).map(describeVanished);
  vanished.sort((a, b) => b.lastSeenAt - a.lastSeenAt);
  const { revision, dataId, dataLostAt, redisNow } = roster;
  return { items, nextCursor: null, revision, vanished, dataId, dataLostAt, now: redisNow };
}

function describeVanished([id, { label, startedAt, lapsesAt, policyIds }]: [string, Vanished]): VanishedReplica {
  const declared = policyIds?.filter(isShared).map(parsePolicyId) ?? null;
  return { id, label, startedAt, lastSeenAt: lapsesAt - REPLICA_TTL_MS, declared };
}

function isShared(policyId: string): boolean {
  return !policyId.startsWith('pipeline:');
}

function parsePolicyId(id: string): PolicyRef {
  const [kind, name] = id.split(':') as [PolicyKind, string];
  return { kind, name: decodeURIComponent(name) };
}

function differencesIn(context: AdminContext, roster: Roster): Promise<Differences> {
  const membership = [roster.membership, ...[...roster.replicas.keys()].sort()].join();
  const last = lastFound.get(context.runtime);
  if (last?.membership === membership) return last.differences;
  const differences = findDifferences(context, roster);
  lastFound.set(context.runtime, { membership, differences });
  differences.catch(() => lastFound.delete(context.runtime));
  return differences;
}

async function findDifferences(context: AdminContext, roster: Roster): Promise<Differences> {
  const differences: Differences = new Map([...roster.replicas.keys()].map((id) => [id, []]));
  if (roster.replicas.size < 2) return differences;
  for await (const page of sweepRange(context, context.runtime.fleetKeys.names, '')) {
    const policies = page.filter(isShared).map(parsePolicyId);
    const entries = await Promise.all(policies.map(({ kind, name }) => readEntry(context, kind, name, roster)));
    for (const [index, policy] of policies.entries()) {
      const declarations = entries[index]?.declarations ?? [];
      if (declarations.length < 2) continue;
      for (const { id } of declarations.flatMap(({ replicas }) => replicas)) {
        const found = differences.get(id);
        if (found && found.length < MAX_DIFFERENCES) found.push(policy);
      }
    }
  }
  return differences;
}
