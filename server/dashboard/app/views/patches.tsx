// The page that lists every patched option.
import type { JSX } from 'preact';
import { type Patched, patchedOf } from '../../../describe/patches.js';
import { valueText } from '../../../describe/settings.js';
import { patch, unpatch } from '../changes/patch.js';
import { useFleet } from '../data/hooks.js';
import { useRoute } from '../data/route.js';
import { Badge, Heading, Pending } from '../parts/basics.js';
import { Actions, Filter, filtered } from '../parts/controls.js';
import { type Column, MainTable } from '../parts/table.js';
import { Provenance, TargetLink } from '../parts/text.js';

export function PatchActions({ patched }: { patched: Patched }): JSX.Element {
  const { kind, info, field, running } = patched;
  return <Actions changes={[running && patch(kind, info, field), unpatch({ kind, name: info.name }, patched)]} />;
}

const COLUMNS: Column<Patched>[] = [
  {
    title: 'Policy',
    is: 'lead',
    cell: ({ kind, info }) => (
      <>
        <TargetLink kind={kind} name={info.name} /> <span class="muted">{kind}</span>
      </>
    ),
  },
  { title: 'Option', is: 'fact', cell: ({ field }) => <bdi>{field}</bdi> },
  {
    title: 'Declared',
    is: 'figure',
    cell: ({ declared, running }) => (declared ? valueText(declared) : running ? 'default' : '–'),
  },
  { title: 'Patched', is: 'figure', cell: (patched) => <strong>{valueText(patched)}</strong> },
  { title: 'Set by', is: 'prose', cell: ({ signed }) => signed && <Provenance {...signed} /> },
  {
    title: 'State',
    is: 'prose',
    cell: ({ status }) => (
      <>
        <Badge {...status} />
        {status.why && <p class="muted">{status.why}</p>}
      </>
    ),
  },
  { title: 'Actions', is: 'buttons', cell: (patched) => <PatchActions patched={patched} /> },
];

export function PatchesPage(): JSX.Element {
  const { rows, complete } = useFleet();
  const { filter = '' } = useRoute().query;
  const patched = rows.flatMap(({ kind, info }) => patchedOf(kind, info));
  const matches = filtered(patched, filter, ({ info, field, signed, status }) => [
    info.name,
    field,
    signed?.by ?? '',
    status.label,
  ]);
  return (
    <>
      <Heading title="Patches">
        <p class="muted">Options that an operator has changed. They outlive restarts and deploys.</p>
        <Filter label="Filter by policy, option or person" />
      </Heading>
      <div class="panel">
        {matches.length > 0 || complete ? (
          <MainTable
            columns={COLUMNS}
            items={matches}
            keyOf={({ kind, info, field }) => JSON.stringify([kind, info.name, field])}
            empty={
              patched.length > 0 ? 'No patch matches.' : 'No patch is in force: every policy runs as it is declared.'
            }
          />
        ) : (
          <Pending />
        )}
      </div>
    </>
  );
}
