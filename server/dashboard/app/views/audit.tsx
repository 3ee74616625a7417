// The audit log: its own page, and the panel on each policy's page.
import type { JSX } from 'preact';
import type { AuditRecord } from '../../../admin/schemas.js';
import { deedOf, effectsOf, targetOf } from '../../../describe/audit.js';
import { KINDS, type Target } from '../../../describe/status.js';
import { type Query, withQuery } from '../data/api.js';
import { usePages } from '../data/hooks.js';
import { useRoute } from '../data/route.js';
import { Badge, Heading, Panel } from '../parts/basics.js';
import { typedInto } from '../parts/controls.js';
import { type Column, RemoteTable } from '../parts/table.js';
import { Label, Reason, TargetLink, When } from '../parts/text.js';
import { clockTime } from '../time.js';

const FILTERS = [
  ['name', 'Policy'],
  ['subject', 'Subject'],
  ['actor', 'Who'],
] as const;

export function Deed({ record }: { record: AuditRecord }): JSX.Element {
  const { verb, lasting, mishap } = deedOf(record);
  return (
    <>
      {verb} <TargetLink {...targetOf(record)} />
      {lasting} {mishap && <Badge {...mishap} />}
    </>
  );
}

function Effect({ record }: { record: AuditRecord }): JSX.Element {
  return (
    <>
      {effectsOf(record, clockTime).map((line) => (
        <p key={line}>
          <bdi>{line.replace(' -> ', ' → ')}</bdi>
        </p>
      ))}
    </>
  );
}

const COLUMNS: Column<AuditRecord>[] = [
  { title: 'When', is: 'tight', cell: ({ at }) => <When at={at} /> },
  { title: 'Who', is: 'fact', cell: ({ actor }) => <Label text={actor} /> },
  { title: 'What', is: 'prose', cell: (record) => <Deed record={record} /> },
  { title: 'Why', is: 'prose', cell: ({ reason }) => <Reason text={reason} /> },
  { title: 'Before and after', is: 'prose', cell: (record) => <Effect record={record} /> },
];

function AuditTable({ filters, limit }: { filters: Query; limit: number }): JSX.Element {
  const pages = usePages<AuditRecord>('audit', { ...filters, limit });
  const empty = Object.values(filters).some(Boolean) ? 'No such change is on record.' : 'No change is on record.';
  return <RemoteTable pages={pages} columns={COLUMNS} keyOf={({ id }) => id} empty={empty} />;
}

export function AuditPanel({ target: { kind, name, subject } }: { target: Target }): JSX.Element {
  const filters = { kind, name, subject };
  return (
    <Panel title="Changes" aside={<a href={withQuery('#/audit', { ...filters, exact: 'true' })}>Audit log</a>}>
      <AuditTable key={subject} filters={filters} limit={10} />
    </Panel>
  );
}

export function AuditPage(): JSX.Element {
  const { query } = useRoute();
  const { kind, name, subject, actor, exact } = query;
  // A link from a policy's page means that policy alone. What is typed may be any part of a name.
  const isFiltered = kind || name || subject || actor;
  const filters = { kind, name, subject, actor, partial: isFiltered && !exact ? 'true' : undefined };
  const shown = JSON.stringify(filters);

  function submit(event: Event): void {
    event.preventDefault();
    const form = new FormData(event.currentTarget as HTMLFormElement);
    const typed = Object.fromEntries(FILTERS.map(([filter]) => [filter, typedInto(form, filter, query[filter])]));
    location.hash = withQuery('#/audit', { ...typed, kind: form.get('kind') as string });
  }

  return (
    <>
      <Heading title="Audit">
        <p class="muted">Newest first, in your time zone</p>
        <form class="lookup filters" onSubmit={submit}>
          <select
            key={kind}
            name="kind"
            aria-label="Kind"
            onChange={(event) => event.currentTarget.form?.requestSubmit()}
          >
            <option value="">any kind</option>
            {KINDS.map((known) => (
              <option key={known} selected={known === kind}>
                {known}
              </option>
            ))}
          </select>
          {FILTERS.map(([filter, label]) => (
            <input
              key={`${filter}:${query[filter]}`}
              name={filter}
              aria-label={label}
              placeholder={label}
              defaultValue={query[filter] ?? ''}
              autocapitalize="off"
            />
          ))}
          <button type="submit">Filter</button>
        </form>
      </Heading>
      <div class="panel">
        <AuditTable key={shown} filters={filters} limit={50} />
      </div>
    </>
  );
}
