// An export's entries and an import's result, in words.
import type { ExportEntry, ImportedEntry, ImportResult } from '../admin/schemas.js';
import { ago, author, count, joinPresent, number, type TimeFormat } from './format.js';
import { settingsText } from './settings.js';
import type { Status } from './status.js';

type Outcome = ImportedEntry['outcome'];

const OUTCOMES: Record<Outcome, [tone: Status['tone'], planned: string, done: string]> = {
  replaced: ['warn', 'Will replace', 'Replaced'],
  kept: ['warn', 'Will skip', 'Skipped'],
  restored: ['ok', 'Will restore', 'Restored'],
  unchanged: ['idle', 'Already set', 'Already set'],
  ended: ['idle', 'Has ended', 'Has ended'],
};

export function outcomeBadge(outcome: Outcome, dryRun: boolean): Status {
  const [tone, planned, done] = OUTCOMES[outcome];
  return { tone, label: dryRun ? planned : done };
}

/** Those that meet something else come first. */
export function byImportance(items: ImportedEntry[]): ImportedEntry[] {
  const order = Object.keys(OUTCOMES);
  return items.toSorted((a, b) => order.indexOf(a.outcome) - order.indexOf(b.outcome));
}

export function entryText({ type, plan, path, value, limits }: ExportEntry): string {
  return joinPresent([type, plan, settingsText(path ? { [path.join('.')]: value } : limits)], ' ');
}

/** What the entry met in its place, if that was something else. */
export function conflictText({ outcome, replaced, kept }: ImportedEntry, time: TimeFormat): string | undefined {
  const other = replaced ?? kept;
  if (!other)
    return outcome === 'kept' ? 'What it was to replace went while the import ran: import again to set it' : undefined;
  const signed = joinPresent(
    [`${entryText(other)}, set by ${author(other.by)} at ${time(other.at)}`, other.reason],
    ': ',
  );
  return replaced ? `In place of ${signed}` : `Keeps the newer ${signed}`;
}

export function exportDateText({ exportedAt, now }: ImportResult, time: TimeFormat): string {
  if (exportedAt === null) return 'The file does not say when it was exported.';
  return `Exported at ${time(exportedAt)}, ${ago(exportedAt, now)}.`;
}

export function importSummary({
  dryRun,
  counts: { restored, replaced, kept, unchanged, ended },
}: ImportResult): string {
  const changes = count(restored + replaced, 'entry', 'entries');
  const result = dryRun ? `Nothing has been changed yet. An import will set ${changes}.` : `The import set ${changes}.`;
  const sentences = [
    restored + replaced === 0 ? 'Nothing to change.' : result,
    replaced > 0 && `Of those, ${number(replaced)} ${dryRun ? 'will replace' : 'replaced'} something else.`,
    kept > 0 && `${count(kept, 'entry', 'entries')} ${dryRun ? 'will give' : 'gave'} way to something newer.`,
    unchanged + ended > 0 && `Skipped: ${number(unchanged)} already set, and ${number(ended)} ended.`,
  ];
  return joinPresent(sentences, ' ');
}
