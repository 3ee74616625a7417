// An export's entries and an import's result, in words.
import type { ExportEntry, ImportedEntry, ImportResult } from '../admin/schemas.js';
import { author, count, joinPresent, number } from './format.js';
import { settingsText } from './settings.js';
import type { Status } from './status.js';

type Outcome = ImportedEntry['outcome'];

const OUTCOMES: Record<Outcome, [tone: Status['tone'], planned: string, done: string]> = {
  replaced: ['warn', 'Will replace', 'Replaced'],
  restored: ['ok', 'Will restore', 'Restored'],
  unchanged: ['idle', 'Already set', 'Already set'],
  ended: ['idle', 'Has ended', 'Has ended'],
};

export function outcomeBadge(outcome: Outcome, dryRun: boolean): Status {
  const [tone, planned, done] = OUTCOMES[outcome];
  return { tone, label: dryRun ? planned : done };
}

/** Those that overwrite something come first. */
export function byImportance(items: ImportedEntry[]): ImportedEntry[] {
  const order = Object.keys(OUTCOMES);
  return items.toSorted((a, b) => order.indexOf(a.outcome) - order.indexOf(b.outcome));
}

export function entryText({ type, path, value, limits }: ExportEntry): string {
  return joinPresent([type, settingsText(path ? { [path.join('.')]: value } : limits)], ' ');
}

export const replacedText = (entry: ExportEntry): string => `In place of ${entryText(entry)}, by ${author(entry.by)}`;

export function importSummary({ dryRun, counts: { restored, replaced, unchanged, ended } }: ImportResult): string {
  const changes = count(restored + replaced, 'entry', 'entries');
  const result = dryRun ? `Nothing has been changed yet. An import will set ${changes}.` : `The import set ${changes}.`;
  const sentences = [
    restored + replaced === 0 ? 'Nothing to change.' : result,
    replaced > 0 && `Of those, ${number(replaced)} ${dryRun ? 'will replace' : 'replaced'} something else.`,
    unchanged + ended > 0 && `Skipped: ${number(unchanged)} already set, and ${number(ended)} ended.`,
  ];
  return joinPresent(sentences, ' ');
}
