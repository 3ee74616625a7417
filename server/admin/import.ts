// Restores an export in three steps: check the whole document, work out what each entry would do, and then write the
// changes. What the document does not name stays as it is.
import { isDeepStrictEqual } from 'node:util';
import { SwitchgearError } from '../../client/core/errors.js';
import { yieldIfDue } from '../../client/core/timers.js';
import { validate } from '../../client/core/validate.js';
import { policyId } from '../../client/fleet/keys.js';
import { audited } from './audit.js';
import { countReplicas, type Roster, readPolicy, readRoster, type SignedField, type StoredPolicy } from './catalog.js';
import type { AdminContext } from './context.js';
import { misfit, updateControlMark, writeControl } from './controls.js';
import { checkExport, isHold, KINDS, patchEntries, placeOf, readControlEntries, readHoldEntries } from './export.js';
import { finishCommand, sendCommand } from './holds.js';
import { followPatches, optionsOf, writePatch } from './patches.js';
import { patchError } from './policy.js';
import { type ExportEntry, type ImportedEntry, ImportOptions, type ImportResult } from './schemas.js';

/** A larger import gets one audit record for each policy, so that it cannot push the history out of the log. */
const MAX_SEPARATE_RECORDS = 1000;
/** Enough to hide the round trips, and few enough that other calls do not wait long behind them. */
const BATCH_SIZE = 200;

/** The items that belong to one policy. */
type Group<Item> = [Item, ...Item[]];

export async function importAll(context: AdminContext, document: unknown, options: unknown): Promise<ImportResult> {
  const now = context.runtime.now();
  const entries = await checkExport(document, now);
  const { dryRun = false, reason } = validate(ImportOptions, options);
  const items = await plan(context, entries, now);

  if (!dryRun) {
    const changes = items.filter(({ outcome }) => outcome === 'restored' || outcome === 'replaced');
    await restoreAll(context, changes, reason).catch((cause: Error) => {
      const message = `The import stopped partway (${cause.message}). Run it again to finish it`;
      throw new SwitchgearError('OUTCOME_UNKNOWN', message, { cause });
    });
  }
  const counts = { restored: 0, replaced: 0, unchanged: 0, ended: 0 };
  for (const { outcome } of items) counts[outcome]++;
  return { dryRun, counts, items, now };
}

/** What each entry would do. This writes nothing. */
async function plan(context: AdminContext, entries: ExportEntry[], now: number): Promise<ImportedEntry[]> {
  const isInForce = ({ expiresAt }: ExportEntry): boolean => expiresAt === null || expiresAt > now;
  const roster = await readRoster(context);
  const policies = new Map<string, { stored: StoredPolicy; afterImport: StoredPolicy }>();
  await inBatches(await groupByPolicy(entries.filter(isInForce), (entry) => entry), async (group) => {
    const stored = await readPolicyOf(context, group[0], roster);
    const patches = group.filter(({ type }) => type === 'patch');
    policies.set(stored.id, { stored, afterImport: { ...stored, patch: patchWith(stored, patches) } });
  });

  return inBatches(entries, async (entry): Promise<ImportedEntry> => {
    const policy = isInForce(entry) && policies.get(policyId(entry.kind, entry.name));
    if (!policy) return { entry, outcome: 'ended', replaced: null, warning: null };
    const warning = warningFor(entry, policy.afterImport);
    const present = await readInPlaceOf(context, entry, policy.stored);
    if (!present) return { entry, outcome: 'restored', replaced: null, warning };
    if (isSame(present, entry)) return { entry, outcome: 'unchanged', replaced: null, warning };
    return { entry, outcome: 'replaced', replaced: present, warning };
  });
}

/** On an empty Redis no policy is known yet, and an import must work all the same. */
async function readPolicyOf(context: AdminContext, { kind, name }: ExportEntry, roster: Roster): Promise<StoredPolicy> {
  const policy = await readPolicy(context, kind, name, roster);
  return policy ?? { id: policyId(kind, name), name, declarations: [], patch: [], patchText: '', counters: {} };
}

async function readInPlaceOf(
  context: AdminContext,
  entry: ExportEntry,
  policy: StoredPolicy,
): Promise<ExportEntry | undefined> {
  const { type, kind, name, subject = '' } = entry;
  if (isHold(entry)) return (await readHoldEntries(context, entry))[0];
  const stored = type === 'patch' ? patchEntries(kind, policy) : await readControlEntries(context, { name, subject });
  return stored.find((other) => placeOf(other) === placeOf(entry));
}

function isSame(one: ExportEntry, other: ExportEntry): boolean {
  // A hold stores an empty reason as none.
  const contentOf = ({ type, value, limits, plan, by, reason, at, expiresAt }: ExportEntry): unknown[] => {
    return [type, value, limits, plan, by, reason || null, at, expiresAt];
  };
  return isDeepStrictEqual(contentOf(one), contentOf(other));
}

/** An entry that does not fit is restored all the same: the code that it was made for may be deployed again. */
function warningFor({ type, kind, name, limits, plan }: ExportEntry, policy: StoredPolicy): string | null {
  const { declarations, patch } = policy;
  const named = `${kind} ${JSON.stringify(name)}`;
  if (countReplicas(declarations) === 0) return `No live replica declares ${named} yet`;
  if (type === 'patch') {
    const error = declarations.map(({ options }) => patchError(KINDS[kind], options, patch)).find(Boolean);
    return error ? `Replicas will ignore the patch of ${named}: ${error.message}` : null;
  }
  const error = misfit(policy, { limits, plan });
  return error ? `An ${type} does not fit ${named}: ${error.message}` : null;
}

async function restoreAll(context: AdminContext, changes: ImportedEntry[], reason?: string): Promise<void> {
  const patches = changes.filter(({ entry }) => entry.type === 'patch');
  const others = changes.filter(({ entry }) => entry.type !== 'patch');
  await inBatches(await groupByPolicy(patches, ({ entry }) => entry), (group) => restorePatch(context, group, reason));

  if (changes.length <= MAX_SEPARATE_RECORDS) {
    await inBatches(others, (change) => restoreOne(context, change, reason));
  } else {
    const groups = await groupByPolicy(others, ({ entry }) => entry);
    const single = groups.filter((group) => group.length === 1);
    await inBatches(single, ([change]) => restoreOne(context, change, reason));
    // One at a time, since each of these works in batches itself.
    for (const group of groups) if (group.length > 1) await restoreMany(context, group, reason);
  }
  if (patches.length > 0) await followPatches(context);
}

/** A patch is written whole, since half of it might not fit the declaration. */
async function restorePatch(context: AdminContext, changes: Group<ImportedEntry>, reason?: string): Promise<void> {
  const [{ entry: first }] = changes;
  const { type, kind, name } = first;
  const entries = changes.map(({ entry }) => entry);
  const before = optionsOf(replacedBy(changes).map(fieldOf));
  await audited(context, { action: 'import', kind, name, body: { reason, type }, before }, async (record) => {
    const roster = await readRoster(context);
    const read = (): Promise<StoredPolicy> => readPolicyOf(context, first, roster);
    await writePatch(context, await read(), (policy) => patchWith(policy, entries), read);
    record.after = optionsOf(entries.map(fieldOf));
  });
}

/** Restores a hold, override or ban, with an audit record of its own. */
async function restoreOne(context: AdminContext, { entry, replaced }: ImportedEntry, reason?: string): Promise<void> {
  const { type, kind, name, subject, allSubjects, by, expiresAt } = entry;
  const part = isHold(entry) ? 'hold' : type;
  const body = { reason, type, allSubjects, by, expiresAt };
  const before = { [part]: replaced && summarise(replaced) };
  await audited(context, { action: 'import', kind, name, subject, body, before }, async (record) => {
    await writeEntry(context, entry);
    record.after = { [part]: summarise(entry) };
  });
}

/** Restores one policy's holds, overrides and bans, with one audit record for them all. */
async function restoreMany(context: AdminContext, changes: Group<ImportedEntry>, reason?: string): Promise<void> {
  const { kind, name } = changes[0].entry;
  const body = { reason, entries: changes.length };
  const before = { entries: replacedBy(changes).length };
  await audited(context, { action: 'import', kind, name, body, before }, async (record) => {
    await inBatches(changes, ({ entry }) => writeEntry(context, entry));
    record.after = { entries: changes.length };
  });
}

async function writeEntry(context: AdminContext, entry: ExportEntry): Promise<void> {
  const { type, name, subject, allSubjects, limits, plan, at } = entry;
  const provenance = {
    by: entry.by ?? undefined,
    reason: entry.reason ?? undefined,
    expiresAt: entry.expiresAt ?? undefined,
  };
  if (type === 'trip' || type === 'bypass') {
    const target = { name, subject, allSubjects };
    await sendCommand(context, target, { action: type, since: at, ...provenance });
    await finishCommand(context, target);
  } else if (type !== 'patch') {
    const target = { name, subject: subject as string };
    await writeControl(context, target, { part: type, value: { limits, plan, at, ...provenance } });
    await updateControlMark(context, target, type);
  }
}

/** In the form that the audit records of the other actions have. */
function summarise(entry: ExportEntry): object {
  const { type, limits, plan, by, reason, at, expiresAt } = entry;
  return isHold(entry) ? { type, since: at, by, reason, expiresAt } : { limits, plan, at, by, reason, expiresAt };
}

function replacedBy(changes: ImportedEntry[]): ExportEntry[] {
  return changes.flatMap(({ replaced }) => replaced ?? []);
}

function fieldOf({ path = [], value = 0, by, reason, at, expiresAt }: ExportEntry): SignedField {
  return { path, value, by, reason, at, expiresAt };
}

/** The policy's patch with the entries in it. Its other fields stay. */
function patchWith({ patch }: StoredPolicy, entries: readonly ExportEntry[]): SignedField[] {
  const fields = entries.map(fieldOf);
  const kept = patch.filter((old) => !fields.some(({ path }) => isDeepStrictEqual(path, old.path)));
  return [...kept, ...fields];
}

async function groupByPolicy<Item>(items: Item[], entryOf: (item: Item) => ExportEntry): Promise<Group<Item>[]> {
  const groups = new Map<string, Group<Item>>();
  for (const item of items) {
    await yieldIfDue();
    const { kind, name } = entryOf(item);
    const id = policyId(kind, name);
    const group = groups.get(id);
    if (group) group.push(item);
    else groups.set(id, [item]);
  }
  return [...groups.values()];
}

/** Like `Promise.all` over `items.map(work)`, but a batch at a time. It rejects only when no work is still running. */
async function inBatches<Item, Result>(items: Item[], work: (item: Item) => Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  for (let start = 0; start < items.length; start += BATCH_SIZE) {
    const batch = items.slice(start, start + BATCH_SIZE).map(work);
    await Promise.allSettled(batch);
    results.push(...(await Promise.all(batch)));
    // Some work needs no answer from Redis, and would otherwise block the event loop.
    await yieldIfDue();
  }
  return results;
}
