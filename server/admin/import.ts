// Restores an export in three steps: check the whole document, work out what each entry would do, and then write the
// changes. What the document does not name stays as it is, and so does what is newer than its entry.
import { isDeepStrictEqual } from 'node:util';
import { SwitchgearError } from '../../client/core/errors.js';
import { yieldIfDue } from '../../client/core/timers.js';
import { validate } from '../../client/core/validate.js';
import { policyId } from '../../client/fleet/keys.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { audited } from './audit.js';
import { countReplicas, type Roster, readPolicy, readRoster, type SignedField, type StoredPolicy } from './catalog.js';
import type { AdminContext } from './context.js';
import { misfit, updateControlMark, writeControl } from './controls.js';
import {
  ADMIN_KINDS,
  checkExport,
  isHold,
  patchEntries,
  placeOf,
  readControlEntries,
  readHoldEntries,
} from './export.js';
import { finishCommand, sendCommand } from './holds.js';
import { followPatches, optionsOf, writePatch } from './patches.js';
import { patchError } from './policy.js';
import {
  type ExportDocument,
  type ExportEntry,
  type ImportedEntry,
  ImportOptions,
  type ImportResult,
} from './schemas.js';

/** A larger import gets one audit record for each policy, so that it cannot push the history out of the log. */
const MAX_SEPARATE_RECORDS = 1000;
/** Enough to hide the round trips, and few enough that other calls do not wait long behind them. */
const BATCH_SIZE = 200;

/** The items that belong to one policy. */
type Group<Item> = [Item, ...Item[]];

export async function importAll(context: AdminContext, document: unknown, given: unknown): Promise<ImportResult> {
  const now = context.runtime.now();
  const entries = await checkExport(document, now);
  const { exportedAt } = document as ExportDocument;
  const options = validate(ImportOptions, given);
  const { dryRun = false, reason } = options;
  // A heartbeat notices any loss of data so far, so that it is not taken for a loss during the import.
  if (!dryRun) await context.runtime.heartbeat?.beat();
  const roster = await readRoster(context);
  const items = await previewImport(context, roster, entries, { ...options, exportedAt }, now);

  if (!dryRun) {
    try {
      await restoreAll(context, items.filter(isChange), reason);
      await noteImport(context, roster, exportedAt);
    } catch (cause) {
      const message = `The import stopped partway (${(cause as Error).message}). Run it again to finish it`;
      throw new SwitchgearError('OUTCOME_UNKNOWN', message, { cause });
    }
  }
  const counts = { restored: 0, replaced: 0, kept: 0, unchanged: 0, ended: 0 };
  for (const { outcome } of items) counts[outcome]++;
  return { dryRun, exportedAt: exportedAt ?? null, counts, items, now };
}

const isChange = ({ outcome }: ImportedEntry): boolean => outcome === 'restored' || outcome === 'replaced';

/** What each entry would do. This writes nothing. */
async function previewImport(
  context: AdminContext,
  roster: Roster,
  entries: ExportEntry[],
  options: ImportOptions & { exportedAt: number | undefined },
  now: number,
): Promise<ImportedEntry[]> {
  const items = entries.map((entry): ImportedEntry => {
    const hasEnded = entry.expiresAt !== null && entry.expiresAt <= now;
    return { entry, outcome: hasEnded ? 'ended' : 'restored', replaced: null, kept: null, warning: null };
  });
  const groups = await groupByPolicy(items.filter(isChange));
  const policies = await inBatches(groups, ([{ entry }]) => readPolicyOf(context, entry, roster));
  const pairs = groups.flatMap((group, index) =>
    group.map((item) => ({ item, policy: policies[index] as StoredPolicy })),
  );
  await inBatches(pairs, async ({ item, policy }) => {
    const present = await readInPlaceOf(context, item.entry, policy);
    if (!present) {
      const hidden = await readHiddenBy(context, item.entry, options.exportedAt);
      if (hidden && mustStay(hidden, item.entry, options)) keep(item, hidden);
    } else if (isSame(present, item.entry)) item.outcome = 'unchanged';
    else if (mustStay(present, item.entry, options)) keep(item, present);
    else Object.assign(item, { outcome: 'replaced', replaced: present });
  });

  for (const [index, group] of groups.entries()) {
    const stored = policies[index] as StoredPolicy;
    const patches = group.filter((item) => item.entry.type === 'patch' && isChange(item));
    const afterImport = { ...stored, patch: patchWith(stored, patches) };
    for (const item of group) {
      await yieldIfDue();
      if (item.outcome !== 'kept') item.warning = warningFor(item.entry, afterImport);
    }
  }
  return items;
}

/** A temporary override would hide a permanent one. That matters if the permanent one was set after the export. */
async function readHiddenBy(
  context: AdminContext,
  entry: ExportEntry,
  exportedAt = entry.at,
): Promise<ExportEntry | undefined> {
  if (entry.type !== 'override' || entry.expiresAt === null) return undefined;
  const permanent = await readPresent(context, { ...entry, expiresAt: null });
  return permanent && permanent.at > exportedAt ? permanent : undefined;
}

/** An entry that was edited in the file has the time and the author of the one in force, and replaces it. */
function mustStay(
  present: ExportEntry,
  entry: ExportEntry,
  { replace, previewedAt = Infinity }: ImportOptions,
): boolean {
  const isNewer = present.at > entry.at || (present.at === entry.at && present.by !== entry.by);
  return present.at > previewedAt || (isNewer && !replace);
}

/** `present` is absent if someone removed what the entry was to replace. */
function keep(item: ImportedEntry, present: ExportEntry | undefined): void {
  Object.assign(item, { outcome: 'kept', replaced: null, kept: present ?? null, warning: null });
}

async function noteImport({ runtime, store }: AdminContext, { dataId }: Roster, exportedAt?: number): Promise<void> {
  const [isWhole] = await store.call(scripts.fleetNoteImport, [runtime.fleetKeys.meta], 0, { dataId, exportedAt });
  if (!isWhole) throw new Error('Redis lost data while it ran');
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
  if (entry.type !== 'patch') return readPresent(context, entry);
  return patchEntries(entry.kind, policy).find((other) => placeOf(other) === placeOf(entry));
}

/** What is in force in the place of any entry but a patch. */
async function readPresent(context: AdminContext, entry: ExportEntry): Promise<ExportEntry | undefined> {
  const { name, subject = '' } = entry;
  if (isHold(entry)) return (await readHoldEntries(context, entry))[0];
  return (await readControlEntries(context, { name, subject })).find((other) => placeOf(other) === placeOf(entry));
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
    const error = declarations.map(({ options }) => patchError(ADMIN_KINDS[kind], options, patch)).find(Boolean);
    return error ? `Replicas will ignore the patch of ${named}: ${error.message}` : null;
  }
  const error = misfit(policy, { limits, plan });
  return error ? `An ${type} does not fit ${named}: ${error.message}` : null;
}

async function restoreAll(context: AdminContext, changes: ImportedEntry[], reason?: string): Promise<void> {
  const patches = changes.filter(({ entry }) => entry.type === 'patch');
  const others = changes.filter(({ entry }) => entry.type !== 'patch');
  await inBatches(await groupByPolicy(patches), (group) => restorePatch(context, group, reason));

  if (changes.length <= MAX_SEPARATE_RECORDS) {
    await inBatches(others, (change) => restoreOne(context, change, reason));
  } else {
    const groups = await groupByPolicy(others);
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
  const before = optionsOf(replacedBy(changes).map(fieldOf));
  await audited(context, { action: 'import', kind, name, body: { reason, type }, before }, async (record) => {
    const roster = await readRoster(context);
    const read = (): Promise<StoredPolicy> => readPolicyOf(context, first, roster);
    const newFields = (policy: StoredPolicy): SignedField[] => {
      const stored = new Map(patchEntries(kind, policy).map((entry) => [placeOf(entry), entry]));
      for (const change of changes) {
        const present = stored.get(placeOf(change.entry));
        if (present && !(change.replaced && isSame(present, change.replaced))) keep(change, present);
      }
      return patchWith(policy, changes.filter(isChange));
    };
    await writePatch(context, await read(), newFields, read);
    record.before = optionsOf(replacedBy(changes).map(fieldOf));
    record.after = optionsOf(changes.filter(isChange).map(({ entry }) => fieldOf(entry)));
  });
}

/** Restores any entry but a patch, with an audit record of its own. */
async function restoreOne(context: AdminContext, change: ImportedEntry, reason?: string): Promise<void> {
  const { entry, replaced } = change;
  const { type, kind, name, subject, allSubjects, by, expiresAt } = entry;
  const part = isHold(entry) ? 'hold' : type;
  const body = { reason, type, allSubjects, by, expiresAt };
  const before = { [part]: replaced && summarise(replaced) };
  await audited(context, { action: 'import', kind, name, subject, body, before }, async (record) => {
    await writeEntry(context, change);
    record.after = { [part]: summarise(entry) };
  }).catch((error) => keepAfterConflict(context, change, error));
}

/** Restores one policy's entries, apart from its patch, with one audit record for them all. */
async function restoreMany(context: AdminContext, changes: Group<ImportedEntry>, reason?: string): Promise<void> {
  const { kind, name } = changes[0].entry;
  const body = { reason, entries: changes.length };
  const before = { entries: replacedBy(changes).length };
  await audited(context, { action: 'import', kind, name, body, before }, async (record) => {
    await inBatches(changes, (change) =>
      writeEntry(context, change).catch((error) => keepAfterConflict(context, change, error)),
    );
    record.before = { entries: replacedBy(changes).length };
    record.after = { entries: changes.filter(isChange).length };
  });
}

/** A conflict means that someone changed the entry's place while the import ran. Their change stands. */
async function keepAfterConflict(context: AdminContext, change: ImportedEntry, error: unknown): Promise<void> {
  if (!(error instanceof SwitchgearError && error.code === 'CONFLICT')) throw error;
  keep(change, await readPresent(context, change.entry));
}

/** Throws `CONFLICT` unless the entry's place still has what `previewImport` found there. */
async function writeEntry(context: AdminContext, { entry, replaced }: ImportedEntry): Promise<void> {
  const { type, name, subject, allSubjects, limits, plan, at } = entry;
  const provenance = {
    by: entry.by ?? undefined,
    reason: entry.reason ?? undefined,
    expiresAt: entry.expiresAt ?? undefined,
  };
  if (type === 'trip' || type === 'bypass') {
    const target = { name, subject, allSubjects };
    const expectedHold = replaced && { type: replaced.type as typeof type, since: replaced.at };
    await sendCommand(context, target, { action: type, since: at, expectedHold, ...provenance });
    await finishCommand(context, target);
  } else if (type !== 'patch') {
    const target = { name, subject: subject as string };
    await writeControl(context, target, { part: type, value: { limits, plan, at, ...provenance }, expected: replaced });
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
function patchWith({ patch }: StoredPolicy, changes: readonly ImportedEntry[]): SignedField[] {
  const fields = changes.map(({ entry }) => fieldOf(entry));
  const kept = patch.filter((old) => !fields.some(({ path }) => isDeepStrictEqual(path, old.path)));
  return [...kept, ...fields];
}

async function groupByPolicy(items: ImportedEntry[]): Promise<Group<ImportedEntry>[]> {
  const groups = new Map<string, Group<ImportedEntry>>();
  for (const item of items) {
    await yieldIfDue();
    const { kind, name } = item.entry;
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
