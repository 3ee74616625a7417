import type { ExportDocument, ExportEntry, ImportedEntry, ImportResult } from '../../admin/schemas.js';
import { timestamp } from '../duration.js';
import { sections, table } from '../table.js';
import { ascii, joined, Line, type Part, styled } from '../text.js';
import { ALL_SUBJECTS, assignments, count, signed, titled } from './common.js';

/** Of each outcome. */
const ROWS_SHOWN = 50;
const WARNINGS_SHOWN = 10;

/** One entry a line, so that the file is easy to search and edit. It is ASCII, since PowerShell's `>` garbles the rest. */
export function exportLines({ entries, ...head }: ExportDocument): string[] {
  const lines = entries.map(
    (entry, index) => `  ${ascii(JSON.stringify(entry))}${index < entries.length - 1 ? ',' : ''}`,
  );
  return [`${JSON.stringify(head).slice(0, -1)},"entries":[`, ...lines, ']}'];
}

function settingsOf({ path, value, limits }: ExportEntry): string {
  return assignments(path ? { [path.join('.')]: value } : (limits ?? {}));
}

function detail({ entry, outcome, replaced }: ImportedEntry, now: number): Part {
  if (outcome === 'ended') return `ended at ${timestamp(entry.expiresAt ?? now)}`;
  const old = replaced && joined([replaced.type, settingsOf(replaced), signed(replaced, now)], ' ');
  return Line.of(signed(entry, now), old && Line.of('; in place of ', old));
}

function summary({ dryRun, counts: { restored, replaced, unchanged, ended } }: ImportResult): Line {
  const changes = restored + replaced;
  const headline = changes === 0 ? 'Nothing to change' : `${dryRun ? 'Would restore' : 'Restored'} ${count(changes)}`;
  return Line.of(
    joined(
      [
        headline + (replaced > 0 ? `, replacing ${count(replaced)}` : ''),
        unchanged > 0 && `${count(unchanged)} already in force`,
        ended > 0 && `${count(ended)} already ended, so skipped`,
      ],
      '; ',
    ),
    '.',
    dryRun && ' This was a dry run: nothing was changed.',
  );
}

export function importView(result: ImportResult): Part[] {
  const { dryRun, items, counts, now } = result;
  const words: Record<string, Part> = {
    replaced: styled('yellow', dryRun ? 'would replace' : 'replaced'),
    restored: dryRun ? 'would restore' : 'restored',
    ended: 'skipped',
  };
  const shown = Object.keys(words).flatMap((wanted) =>
    items.filter(({ outcome }) => outcome === wanted).slice(0, ROWS_SHOWN),
  );
  const hidden = items.length - counts.unchanged - shown.length;
  const rows = table(shown, {
    RESULT: ({ outcome }) => words[outcome],
    ENTRY: ({ entry }) => {
      const target = titled(entry.name, entry.allSubjects ? ALL_SUBJECTS : entry.subject);
      return joined([entry.type, entry.kind, target, settingsOf(entry)], ' ');
    },
    SET: (item) => detail(item, now),
  });
  return sections(
    [...rows, ...(hidden > 0 ? [styled('dim', `and ${count(hidden)} more: --json lists them`)] : [])],
    [summary(result)],
  );
}

export function importWarnings({ items }: ImportResult): string[] {
  const warnings = [...new Set(items.flatMap(({ warning }) => warning ?? []))];
  const hidden = warnings.length - WARNINGS_SHOWN;
  const shown = hidden > 0 ? [...warnings.slice(0, WARNINGS_SHOWN), `${count(hidden)} more are in --json`] : warnings;
  return shown.map((warning) => `warning: ${warning}.`);
}
