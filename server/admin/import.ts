import { SwitchgearError } from '../../client/core/errors.js';
import { validate } from '../../client/core/validate.js';
import { applyFields } from '../../client/fleet/patch.js';
import { audited } from './audit.js';
import { applyCommand, concludeCommand } from './breaker-holds.js';
import { checkExport } from './check-export.js';
import type { AdminContext } from './context.js';
import { groupBy, patchWith, planImport, policyOf, readPolicy } from './import-plan.js';
import { inBatches } from './in-batches.js';
import { storePatch } from './patches.js';
import { readRoster } from './roster.js';
import { type ExportEntry, type ImportedEntry, ImportOptions, type ImportResult } from './schemas.js';
import { restoreControl } from './subjects.js';

/** A larger import gets one record for each policy, so that it cannot push the history out of the audit log. */
const MAX_SEPARATE_RECORDS = 1000;

/** Changes to one policy that share an audit record. */
type Step = [ImportedEntry, ...ImportedEntry[]];

/** Nothing is written until the whole document has been checked. What the document does not name stays as it is. */
export async function importAll(context: AdminContext, document: unknown, options: unknown): Promise<ImportResult> {
  const now = context.runtime.now();
  const entries = await checkExport(document, now);
  const { dryRun = false, reason } = validate(ImportOptions, options);
  const items = await planImport(context, entries, now);
  const changes = items.filter(({ outcome }) => outcome === 'restored' || outcome === 'replaced');
  if (!dryRun) await applyChanges(context, changes, reason);

  const counts = { restored: 0, replaced: 0, unchanged: 0, ended: 0 };
  for (const { outcome } of items) counts[outcome]++;
  return { dryRun, counts, items, now };
}

async function applyChanges(context: AdminContext, changes: ImportedEntry[], reason?: string): Promise<void> {
  // A patch is written whole, since half of it might not fit the declaration.
  const patches = await groupBy(
    changes.filter(({ entry }) => entry.type === 'patch'),
    ({ entry }) => policyOf(entry),
  );
  const others = changes.filter(({ entry }) => entry.type !== 'patch');
  const steps =
    changes.length > MAX_SEPARATE_RECORDS
      ? await groupBy(others, ({ entry }) => policyOf(entry))
      : others.map((change): Step => [change]);
  try {
    await inBatches(patches, (step) => applyStep(context, step, reason));
    await inBatches(
      steps.filter((step) => step.length === 1),
      (step) => applyStep(context, step, reason),
    );
    // Each of these is done in batches itself.
    for (const step of steps) if (step.length > 1) await applyStep(context, step, reason);
    // So that policies declared on this same client run the patches by the time the call returns.
    if (patches.length > 0) await context.runtime.heartbeat?.beat();
  } catch (cause) {
    const message = `The import stopped partway (${(cause as Error).message}). Run it again to finish it`;
    throw new SwitchgearError('OUTCOME_UNKNOWN', message, { cause });
  }
}

async function applyStep(context: AdminContext, step: Step, reason?: string): Promise<void> {
  const [{ entry: first }] = step;
  const { type, kind, name, subject, allSubjects, by, expiresAt } = first;
  const entries = step.map(({ entry }) => entry);
  const isMany = type !== 'patch' && step.length > 1;
  const request = isMany
    ? { entries: step.length }
    : type === 'patch'
      ? { type }
      : { type, allSubjects, by, expiresAt };
  await audited(context, {
    ...{ action: 'import', kind, name, subject: isMany ? undefined : subject, body: { reason, ...request } },
    before: step.flatMap(({ replaced }) => replaced ?? []),
    apply: () =>
      type === 'patch' ? restorePatch(context, first, entries) : inBatches(entries, (entry) => restore(context, entry)),
    conclude: async () => entries,
    summarise: (state) => (isMany ? { entries: state.length } : summarise(first, state)),
  });
}

/** In the form that the audit records of the other actions have. */
function summarise({ type }: ExportEntry, entries: ExportEntry[]): Record<string, unknown> {
  if (type === 'patch') {
    const fields = entries.map(({ path = [], value = 0, expiresAt }) => ({ path, value, expiresAt }));
    return { ...applyFields({}, fields) };
  }
  const [entry] = entries;
  const part = type === 'trip' || type === 'bypass' ? 'hold' : type;
  if (!entry) return { [part]: null };
  const { limits, by, reason, at, expiresAt } = entry;
  return { [part]: { ...(part === 'hold' ? { type: entry.type, since: at } : { limits, at }), by, reason, expiresAt } };
}

async function restorePatch(context: AdminContext, first: ExportEntry, entries: ExportEntry[]): Promise<void> {
  const roster = await readRoster(context);
  await storePatch(context, async () => {
    const policy = await readPolicy(context, first, roster);
    return [policy, patchWith(policy, entries)];
  });
}

/** A hold, an override or a ban. */
async function restore(context: AdminContext, entry: ExportEntry): Promise<void> {
  const { type, name, subject, allSubjects, limits, at } = entry;
  const signature = {
    by: entry.by ?? undefined,
    reason: entry.reason ?? undefined,
    expiresAt: entry.expiresAt ?? undefined,
  };
  if (type === 'override' || type === 'ban') {
    return restoreControl(
      context,
      { name, subject: subject as string },
      { part: type, value: { limits, at, ...signature } },
    );
  }
  const target = { name, subject, allSubjects };
  const command = { action: type as 'trip' | 'bypass', since: at, ...signature };
  await applyCommand(context, target, command);
  await concludeCommand(context, target);
}
