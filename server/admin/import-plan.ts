// Works out what an import would do. It writes nothing.
import { isDeepStrictEqual } from 'node:util';
import { ConfigError } from '../../client/core/errors.js';
import { yieldIfDue } from '../../client/core/timers.js';
import { policyId } from '../../client/fleet/keys.js';
import { readHold } from './breaker-holds.js';
import { type Entry, liveReplicas, readEntry, type SignedField } from './catalog.js';
import { KINDS, targetOf } from './check-export.js';
import type { AdminContext } from './context.js';
import { holdEntry, patchEntries, readControlEntries } from './export.js';
import { inBatches } from './in-batches.js';
import { limiters } from './limiters.js';
import { everyRunning, misfit } from './policy.js';
import { type Roster, readRoster } from './roster.js';
import type { ExportEntry, ImportedEntry } from './schemas.js';
import { checkLimits } from './subjects.js';

type PolicyRef = Pick<ExportEntry, 'kind' | 'name'>;

/** The items that share a key, in the order in which each key first appears. */
export async function groupBy<Item>(
  items: readonly Item[],
  keyOf: (item: Item) => string,
): Promise<[Item, ...Item[]][]> {
  const groups = new Map<string, [Item, ...Item[]]>();
  for (const item of items) {
    await yieldIfDue();
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()];
}

export const policyOf = ({ kind, name }: PolicyRef): string => policyId(kind, name);

/** On an empty Redis no policy is known yet, and an import must work all the same. */
export async function readPolicy(context: AdminContext, policy: PolicyRef, roster: Roster): Promise<Entry> {
  const { kind, name } = policy;
  const unknown = { id: policyOf(policy), name, declarations: [], patch: [], patchText: '', counters: {} };
  return (await readEntry(context, kind, name, roster)) ?? unknown;
}

/** The policy's patch with the entries in it. Its other fields stay. */
export function patchWith({ patch }: Entry, entries: readonly ExportEntry[]): SignedField[] {
  const fields = entries.map(({ path = [], value = 0, by, reason, at, expiresAt }) => {
    return { path, value, by, reason, at, expiresAt };
  });
  return [...patch.filter((old) => !fields.some(({ path }) => isDeepStrictEqual(path, old.path))), ...fields];
}

export async function planImport(context: AdminContext, entries: ExportEntry[], now: number): Promise<ImportedEntry[]> {
  const isRunning = ({ expiresAt }: ExportEntry): boolean => expiresAt === null || expiresAt > now;
  const roster = await readRoster(context);
  const groups = await groupBy(entries.filter(isRunning), policyOf);
  const policies = new Map(
    await inBatches(groups, async (group) => {
      const policy = await readPolicy(context, group[0], roster);
      const patches = group.filter(({ type }) => type === 'patch');
      return [policy.id, { policy, patched: { ...policy, patch: patchWith(policy, patches) } }] as const;
    }),
  );

  return inBatches(entries, async (entry): Promise<ImportedEntry> => {
    const found = isRunning(entry) && policies.get(policyOf(entry));
    if (!found) return { entry, outcome: 'ended', replaced: null, warning: null };
    const warning = warningFor(entry, found.patched);
    const stored = await readStored(context, entry, found.policy);
    if (stored && isSame(stored, entry)) return { entry, outcome: 'unchanged', replaced: null, warning };
    return { entry, outcome: stored ? 'replaced' : 'restored', replaced: stored ?? null, warning };
  });
}

/** What is now in the entry's place. */
async function readStored(context: AdminContext, entry: ExportEntry, policy: Entry): Promise<ExportEntry | undefined> {
  const { type, kind, name, subject = '' } = entry;
  if (type === 'trip' || type === 'bypass') {
    const hold = await readHold(context, entry);
    return hold ? holdEntry(entry, hold) : undefined;
  }
  const stored = type === 'patch' ? patchEntries(kind, policy) : await readControlEntries(context, name, subject);
  return stored.find((other) => targetOf(other) === targetOf(entry));
}

function isSame(one: ExportEntry, other: ExportEntry): boolean {
  // A hold stores an empty reason as none.
  const contentOf = ({ type, value, limits, by, reason, at, expiresAt }: ExportEntry): unknown[] => {
    return [type, value, limits, by, reason || null, at, expiresAt];
  };
  return isDeepStrictEqual(contentOf(one), contentOf(other));
}

/** An entry that does not fit is restored all the same: the code that it was made for may be on its way back. */
function warningFor({ type, kind, name, limits }: ExportEntry, policy: Entry): string | null {
  const named = `${kind} ${JSON.stringify(name)}`;
  if (liveReplicas(policy) === 0) return `No live replica declares ${named} yet`;
  if (type === 'patch') {
    const problem = policy.declarations.map(({ options }) => misfit(KINDS[kind], options, policy.patch)).find(Boolean);
    return problem ? `Replicas will ignore the patch of ${named}: ${problem.message}` : null;
  }
  if (!limits) return null;
  try {
    checkLimits(
      limits,
      everyRunning(limiters, policy).map(({ settings }) => settings),
    );
    return null;
  } catch (error) {
    if (error instanceof ConfigError) return `An override does not fit ${named}: ${error.message}`;
    throw error;
  }
}
