// The commands that export what operators have set, and import it again.
import { createReadStream } from 'node:fs';
import type { Command } from 'commander';
import type { ExportDocument, ImportedEntry, ImportResult } from '../../admin/schemas.js';
import {
  byImportance,
  conflictText,
  entryText,
  exportDateText,
  importSummary,
  outcomeBadge,
} from '../../describe/backup.js';
import { joinPresent, number, signedText } from '../../describe/format.js';
import { MAX_EXPORT_BYTES, readExport } from '../../read-export.js';
import { call, Failure } from '../api.js';
import { changing, type Flags, reading } from '../input.js';
import { print, say, show } from '../output.js';
import { badge, titled } from '../policy.js';
import { ascii, type Part, sections, styled, table, timestamp } from '../terminal.js';

/** Each entry takes a few calls to Redis, and there may be hundreds of thousands. */
const TIMEOUT_MS = 600_000;

const ROWS_SHOWN = 100;

const WARNINGS_SHOWN = 10;

/** One entry a line, so that the file is easy to search and edit. It is ASCII, since PowerShell's `>` garbles the rest. */
function exportLines({ entries, ...head }: ExportDocument): string[] {
  const lines = entries.map(
    (entry, index) => `  ${ascii(JSON.stringify(entry))}${index < entries.length - 1 ? ',' : ''}`,
  );
  return [`${JSON.stringify(head).slice(0, -1)},"entries":[`, ...lines, ']}'];
}

function entryDetail(item: ImportedEntry, now: number): string {
  const { entry, outcome } = item;
  if (outcome === 'ended') return `ended at ${timestamp(entry.expiresAt ?? now)}`;
  return joinPresent([signedText(entry, now), conflictText(item, timestamp)], '. ');
}

function importView(result: ImportResult): Part[] {
  const { dryRun, items, now } = result;
  const notable = byImportance(items).filter(({ outcome }) => outcome !== 'unchanged');
  const rows = table(notable.slice(0, ROWS_SHOWN), {
    OUTCOME: ({ outcome }) => badge(outcomeBadge(outcome, dryRun)),
    TARGET: ({ entry }) => `${entry.kind} ${titled(entry)}`,
    ENTRY: ({ entry }) => entryText(entry),
    SET: (item) => entryDetail(item, now),
  });
  const hidden = notable.length - ROWS_SHOWN;
  if (hidden > 0) rows.push(styled('dim', `and ${number(hidden)} more: --json lists them`));
  const hint = result.counts.kept > 0 ? ['Add --replace to overwrite what is newer.'] : [];
  return sections([exportDateText(result, timestamp)], rows, [importSummary(result), ...hint]);
}

function importWarnings({ items }: ImportResult): string[] {
  const warnings = [...new Set(items.flatMap(({ warning }) => warning ?? []))];
  const hidden = warnings.length - WARNINGS_SHOWN;
  const shown = hidden > 0 ? [...warnings.slice(0, WARNINGS_SHOWN), `${number(hidden)} more are in --json`] : warnings;
  return shown.map((warning) => `warning: ${warning}.`);
}

async function readDocument(file: string): Promise<object> {
  try {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of file === '-' ? process.stdin : createReadStream(file)) {
      size += chunk.length;
      if (size > MAX_EXPORT_BYTES) throw new Error(`It is over ${MAX_EXPORT_BYTES / 2 ** 20} MB: split its entries`);
      chunks.push(chunk);
    }
    return Object(readExport(Buffer.concat(chunks)));
  } catch (error) {
    const source = file === '-' ? 'standard input' : file;
    throw new Failure('USAGE', `Cannot read ${source}. ${(error as Error).message}`, 'Nothing was changed.');
  }
}

export function addBackup(program: Command): void {
  reading(program, 'export', 'print every hold, patch, override, ban and assigned plan, as JSON').action(async () =>
    print(exportLines(await call<ExportDocument>('GET', '/v1/export', { timeoutMs: TIMEOUT_MS }))),
  );
  changing(program, 'import <file>', 'restore an export, with its end times; - reads standard input')
    .option('--dry-run', 'change nothing, and show what it would do')
    .option('--replace', "also overwrite what is newer than the file, colleagues' changes included")
    .action(async (file: string, flags: Flags & { dryRun?: boolean; replace?: boolean }) => {
      const query = { dryRun: flags.dryRun, replace: flags.replace, reason: flags.reason };
      const request = { query, body: await readDocument(file), timeoutMs: TIMEOUT_MS };
      const result = await call<ImportResult>('POST', '/v1/import', request).catch((error) => {
        if (error instanceof Failure && error.code === 'INVALID_CONFIG') {
          throw new Failure(error.code, error.message, 'Nothing was changed.', error.details);
        }
        throw error;
      });
      show(flags, result, importView);
      say(...importWarnings(result));
    });
}
