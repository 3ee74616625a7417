import type { PolicyKind } from '../core/events.js';
import { REPLICA_TTL_MS } from '../fleet/heartbeat.js';
import type { Runtime } from '../fleet/runtime.js';
import { readEntry } from './catalog.js';
import type { Desk } from './desk.js';
import { sweepRange } from './ranges.js';
import { type Roster, readRoster } from './roster.js';
import type { ReplicaList } from './schemas.js';

const MAX_DIFFERENCES = 100;

interface PolicyRef {
  kind: PolicyKind;
  name: string;
}

/** By replica id. */
type Differences = Map<string, PolicyRef[]>;

/** Finding differences reads every policy, and they change only with the membership. */
const lastFound = new WeakMap<Runtime, { membership: string; differences: Promise<Differences> }>();

export async function listReplicas(desk: Desk): Promise<ReplicaList> {
  const roster = await readRoster(desk);
  const differences = await differencesIn(desk, roster);
  const items = [...roster.replicas].map(
    ([id, { label, startedAt, lapsesAt, revision, policies, ignoredPatches }]) => ({
      ...{ id, label, startedAt, lastSeenAt: lapsesAt - REPLICA_TTL_MS, revision, policies },
      ignoredPatches: ignoredPatches.map(parsePolicyId),
      differences: differences.get(id) ?? [],
    }),
  );
  items.sort((a, b) => a.label.localeCompare(b.label, 'en', { numeric: true }) || a.startedAt - b.startedAt);
  return { items, nextCursor: null, revision: roster.revision, now: roster.redisNow };
}

function parsePolicyId(id: string): PolicyRef {
  const [kind, name] = id.split(':') as [PolicyKind, string];
  return { kind, name: decodeURIComponent(name) };
}

function differencesIn(desk: Desk, roster: Roster): Promise<Differences> {
  const membership = [roster.membership, ...[...roster.replicas.keys()].sort()].join();
  const last = lastFound.get(desk.runtime);
  if (last?.membership === membership) return last.differences;
  const differences = findDifferences(desk, roster);
  lastFound.set(desk.runtime, { membership, differences });
  differences.catch(() => lastFound.delete(desk.runtime));
  return differences;
}

async function findDifferences(desk: Desk, roster: Roster): Promise<Differences> {
  const differences: Differences = new Map([...roster.replicas.keys()].map((id) => [id, []]));
  if (roster.replicas.size < 2) return differences;
  for await (const page of sweepRange(desk, desk.runtime.fleetKeys.names, '')) {
    const policies = page.filter((id) => !id.startsWith('pipeline:')).map(parsePolicyId);
    const entries = await Promise.all(policies.map(({ kind, name }) => readEntry(desk, kind, name, roster)));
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
