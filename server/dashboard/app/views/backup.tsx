// The page that exports what operators have set, and imports it again.
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { ExportDocument, ImportedEntry, ImportResult } from '../../../admin/schemas.js';
import {
  byImportance,
  conflictText,
  entryText,
  exportDateText,
  importSummary,
  outcomeBadge,
} from '../../../describe/backup.js';
import { count } from '../../../describe/format.js';
import { invalid } from '../changes/fields.js';
import { readReason } from '../changes/proposal.js';
import { type ApiError, BULK_TIMEOUT_MS, mayHaveRun, type Query, withQuery } from '../data/api.js';
import { useFleet } from '../data/hooks.js';
import { Badge, ChangeFailure, Heading, Panel } from '../parts/basics.js';
import { type Column, PagedTable } from '../parts/table.js';
import { Label, TargetLink } from '../parts/text.js';
import { clockTime } from '../time.js';

/** Unlike `file.text()`, a FileReader follows a byte order mark, so it reads the UTF-16 that PowerShell writes. */
function readText(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });
}

function saveJson(fileName: string, value: object): void {
  const href = URL.createObjectURL(new Blob([`${JSON.stringify(value, null, 2)}\n`], { type: 'application/json' }));
  Object.assign(document.createElement('a'), { href, download: fileName }).click();
  URL.revokeObjectURL(href);
}

/** The server checks the entries. */
function parseExport(text: string): object {
  try {
    return Object(JSON.parse(text));
  } catch (error) {
    throw invalid(`The file is not JSON: ${(error as Error).message}`);
  }
}

function ExportPanel(): JSX.Element {
  const { api, identity } = useFleet();
  const [outcome, setOutcome] = useState('');
  async function save(): Promise<void> {
    setOutcome('Reading…');
    try {
      const document = await api.send<ExportDocument>('GET', 'export', undefined, BULK_TIMEOUT_MS);
      saveJson(`switchgear-${identity.namespace}-${new Date().toISOString().slice(0, 10)}.json`, document);
      setOutcome(`Exported ${count(document.entries.length, 'entry', 'entries')}.`);
    } catch (error) {
      setOutcome(`Nothing was exported. ${(error as Error).message}`);
    }
  }
  return (
    <Panel title="Export">
      <div class="spread control">
        <p>
          Save every hold, patch, override, ban and assigned plan as a JSON file.{' '}
          <strong aria-live="polite">{outcome}</strong>
        </p>
        <button type="button" onClick={save}>
          Export
        </button>
      </div>
    </Panel>
  );
}

function Entries({ result: { items, dryRun } }: { result: ImportResult }): JSX.Element {
  const columns: Column<ImportedEntry>[] = [
    { title: 'Target', is: 'lead', cell: ({ entry }) => <TargetLink {...entry} /> },
    { title: 'Outcome', is: 'tight', cell: ({ outcome }) => <Badge {...outcomeBadge(outcome, dryRun)} /> },
    {
      title: 'Entry',
      is: 'prose',
      cell: (item) => (
        <>
          <p>{entryText(item.entry)}</p>
          {item.entry.reason && <q>{item.entry.reason}</q>}
          <p class="muted">{conflictText(item, clockTime)}</p>
          {item.warning && <p class="aside warn">{item.warning}</p>}
        </>
      ),
    },
    { title: 'Set by', is: 'fact', cell: ({ entry }) => <Label text={entry.by ?? 'An operator'} /> },
    {
      title: 'Ends',
      is: 'fact',
      cell: ({ entry }) => (entry.expiresAt === null ? 'Never' : clockTime(entry.expiresAt)),
    },
  ];
  return (
    <PagedTable
      columns={columns}
      items={byImportance(items)}
      keyOf={(item) => items.indexOf(item)}
      empty="The file has no entries."
    />
  );
}

/** A file, and the server's latest answer about it. */
interface Upload {
  document: object;
  replace: boolean;
  /** Absent once an import has stopped partway, since its preview is no longer true. */
  result?: ImportResult;
}

/** Choosing a file makes a dry run. Only after that can it be imported. */
function ImportPanel(): JSX.Element {
  const { api, identity } = useFleet();
  const [upload, setUpload] = useState<Upload>();
  const [error, setError] = useState<ApiError>();
  const [busy, setBusy] = useState(false);

  async function send({ document, replace }: Upload, query: Query): Promise<void> {
    const path = withQuery('import', { ...query, replace: replace ? 'true' : undefined });
    setUpload({ document, replace, result: await api.send<ImportResult>('POST', path, document, BULK_TIMEOUT_MS) });
  }

  const preview = (next: Upload): Promise<void> => send(next, { dryRun: 'true' });

  async function attempt(step: () => Promise<void>): Promise<void> {
    if (busy) return;
    setBusy(true);
    setError(undefined);
    await step().catch(setError);
    setBusy(false);
  }

  function choose(input: HTMLInputElement): void {
    const file = input.files?.[0];
    setUpload(undefined);
    if (file) void attempt(async () => preview({ document: parseExport(await readText(file)), replace: false }));
  }

  function submit(event: Event): void {
    event.preventDefault();
    const input = new FormData(event.currentTarget as HTMLFormElement);
    if (!upload?.result) return;
    const { document, replace, result } = upload;
    void attempt(async () =>
      // What the preview did not show is never replaced.
      send(upload, { reason: readReason(input), previewedAt: result.now }).catch((failure: ApiError) => {
        if (mayHaveRun(failure)) setUpload({ document, replace });
        throw failure;
      }),
    );
  }

  const result = upload?.result;
  const { dryRun, counts } = result ?? {};
  return (
    <Panel title="Import">
      <div class="spread control">
        <p>Restore an export, with its original end times. You see what would change before anything does.</p>
        <input
          type="file"
          aria-label="File to import"
          disabled={busy || identity.role !== 'operator'}
          // Cleared first, so that a file can be corrected and chosen again.
          onClick={({ currentTarget }) => Object.assign(currentTarget, { value: '' })}
          onChange={({ currentTarget }) => choose(currentTarget)}
        />
      </div>
      {(result || busy) && (
        <div class="spread control">
          <p>
            <strong role="alert">{result && !busy ? importSummary(result) : 'Working…'}</strong>{' '}
            {result && exportDateText(result, clockTime)}
          </p>
          {dryRun && counts && counts.restored + counts.replaced > 0 && (
            <form class="lookup" onSubmit={submit}>
              <input name="reason" aria-label="Reason" placeholder="Reason" maxLength={1000} />
              <button type="submit" class="primary" aria-disabled={busy}>
                Import
              </button>
            </form>
          )}
        </div>
      )}
      {upload && counts && (counts.kept > 0 || (dryRun && upload.replace)) && (
        <p class="control">
          <button
            type="button"
            aria-disabled={busy}
            onClick={() => attempt(() => preview({ ...upload, replace: !(dryRun && upload.replace) }))}
          >
            {dryRun && upload.replace ? 'Keep what is newer' : 'Preview replacing what is newer'}
          </button>
        </p>
      )}
      {error && (
        <div class="control">
          <ChangeFailure error={error} />
        </div>
      )}
      {upload && !result && !busy && (
        <p class="control">
          <button type="button" onClick={() => attempt(() => preview(upload))}>
            See what is left to import
          </button>
        </p>
      )}
      {result && <Entries result={result} />}
    </Panel>
  );
}

export function BackupPage(): JSX.Element {
  return (
    <>
      <Heading title="Backup">
        <p class="muted">What operators have set is kept only in Redis. A file brings it back after a loss.</p>
      </Heading>
      <ExportPanel />
      <ImportPanel />
    </>
  );
}
