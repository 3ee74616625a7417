import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { ImportedEntry, ImportResult } from '../../../admin/schemas.js';
import { type ApiError, BULK_TIMEOUT_MS, type Query, withQuery } from '../data/api.js';
import { readText } from '../data/files.js';
import { useFleet } from '../data/hooks.js';
import { byImportance, entryText, outcomeBadge, parseExport, summaryOf } from '../model/backup.js';
import { readReason } from '../model/draft.js';
import { clockTime } from '../model/format.js';
import { Badge, Failure, Panel } from '../parts/basics.js';
import { type Column, PagedTable } from '../parts/table.js';
import { Label, TargetLink } from '../parts/text.js';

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
          {replaced && (
            <p class="muted">
              In place of {entryText(replaced)}, by {replaced.by ?? 'an operator'}
            </p>
          )}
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
export function ImportPanel(): JSX.Element {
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
          <strong role="alert">{read && !busy ? summaryOf(read.result) : 'Working…'}</strong>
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
          <Failure error={error} />
        </div>
      )}
      {read && <Entries result={read.result} />}
    </Panel>
  );
}
