// The page that exports what operators have set, and imports it again.
import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { ExportDocument, ImportedEntry, ImportResult } from '../../../admin/schemas.js';
import { byImportance, entryText, importSummary, outcomeBadge, replacedText } from '../../../describe/backup.js';
import { count } from '../../../describe/format.js';
import { invalid } from '../changes/fields.js';
import { readReason } from '../changes/proposal.js';
import { type ApiError, BULK_TIMEOUT_MS, type Query, withQuery } from '../data/api.js';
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
          Save every hold, patch, override and ban as a JSON file. <strong aria-live="polite">{outcome}</strong>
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
      cell: ({ entry, replaced, warning }) => (
        <>
          <p>{entryText(entry)}</p>
          {replaced && <p class="muted">{replacedText(replaced)}</p>}
          {warning && <p class="aside warn">{warning}</p>}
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

/** Choosing a file makes a dry run. Only after that can it be imported. */
function ImportPanel(): JSX.Element {
  const { api, identity } = useFleet();
  const [read, setRead] = useState<{ document: object; result: ImportResult }>();
  const [error, setError] = useState<ApiError>();
  const [busy, setBusy] = useState(false);

  async function send(document: object, query: Query): Promise<void> {
    setRead({ document, result: await api.send('POST', withQuery('import', query), document, BULK_TIMEOUT_MS) });
  }

  async function attempt(step: () => Promise<void>): Promise<void> {
    if (busy) return;
    setBusy(true);
    setError(undefined);
    await step().catch(setError);
    setBusy(false);
  }

  function choose(input: HTMLInputElement): void {
    const file = input.files?.[0];
    setRead(undefined);
    if (file) void attempt(async () => send(parseExport(await readText(file)), { dryRun: 'true' }));
  }

  function submit(event: Event): void {
    event.preventDefault();
    const input = new FormData(event.currentTarget as HTMLFormElement);
    if (read) void attempt(async () => send(read.document, { reason: readReason(input) }));
  }

  const { dryRun, counts } = read?.result ?? {};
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
      {(read || busy) && (
        <div class="spread control">
          <strong role="alert">{read && !busy ? importSummary(read.result) : 'Working…'}</strong>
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
      {error && (
        <div class="control">
          <ChangeFailure error={error} />
        </div>
      )}
      {read && <Entries result={read.result} />}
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
