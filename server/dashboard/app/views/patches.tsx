import type { JSX } from 'preact';
import type { PatchedField } from '../../../../client/admin/schemas.js';
import { useFleet } from '../data/hooks.js';
import type { Target } from '../data/route.js';
import { unpatch } from '../model/changes.js';
import { type Setting, settingsOf, valueText } from '../model/format.js';
import type { Kind, Policies } from '../model/status.js';
import { Actions, Heading, Pending, TargetLink } from '../parts/basics.js';
import { Provenance } from '../parts/provenance.js';
import { type Column, PagedTable } from '../parts/table.js';

export interface Patched extends Setting {
  target: Target;
  signed: PatchedField | undefined;
  /** What the commonest declaration says, unless it leaves the option to its default. */
  declared: Setting | undefined;
}

export function patchedOf(kind: Kind, { name, patch, declarations }: Policies[Kind]): Patched[] {
  return settingsOf(patch?.options).map((setting) => {
    const same = ({ field }: { field: string }): boolean => field === setting.field;
    const declared = settingsOf(declarations[0]?.options).find(same);
    return { ...setting, target: { kind, name }, signed: patch?.fields.find(same), declared };
  });
}

const COLUMNS: Column<Patched>[] = [
  {
    title: 'Policy',
    is: 'lead',
    cell: ({ target }) => (
      <>
        <TargetLink {...target} /> <span class="muted">{target.kind}</span>
      </>
    ),
  },
  { title: 'Option', is: 'fact', cell: ({ field }) => <bdi>{field}</bdi> },
  { title: 'Declared', is: 'figure', cell: ({ declared }) => (declared ? valueText(declared) : 'default') },
  { title: 'In force', is: 'figure', cell: (patched) => <strong>{valueText(patched)}</strong> },
  { title: 'Set by', is: 'prose', cell: ({ signed }) => signed && <Provenance {...signed} /> },
  { title: 'Actions', is: 'buttons', cell: (patched) => <Actions changes={[unpatch(patched.target, patched)]} /> },
];

export function PatchesPage(): JSX.Element {
  const { rows, complete } = useFleet();
  const patched = rows.flatMap(({ kind, info }) => patchedOf(kind, info));
  return (
    <>
      <Heading title="Patches in force">
        <p class="muted">Options that an operator has changed. They outlive restarts and deploys.</p>
      </Heading>
      <div class="panel">
        {patched.length > 0 || complete ? (
          <PagedTable
            columns={COLUMNS}
            items={patched}
            keyOf={({ target, field }) => JSON.stringify([target, field])}
            empty="No patch is in force: every policy runs as it is declared."
          />
        ) : (
          <Pending />
        )}
      </div>
    </>
  );
}
