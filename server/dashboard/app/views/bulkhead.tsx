import type { JSX } from 'preact';
import type { BulkheadDetail, PermitInfo } from '../../../../client/admin/schemas.js';
import { useResource } from '../data/hooks.js';
import { pathOf, type Target } from '../data/route.js';
import { revoke } from '../model/changes.js';
import { number, span } from '../model/format.js';
import { Actions, Facts, Meter, Panel } from '../parts/basics.js';
import { Lookup } from '../parts/lookup.js';
import { type Column, PagedTable } from '../parts/table.js';
import { PolicyPage } from './policy.js';

function Permits({ target, info }: { target: Target; info: BulkheadDetail }): JSX.Element {
  const { active, queued, maxConcurrent, maxQueue, permits, now } = info;
  const columns: Column<PermitInfo>[] = [
    { title: 'Holder', is: 'lead', cell: ({ replica }) => <bdi>{replica}</bdi> },
    { title: 'Permit', cell: ({ id }) => <code>{id}</code> },
    { title: 'Held for', is: 'figure', cell: ({ acquiredAt }) => span(now - acquiredAt) },
    { title: 'Lease left', is: 'figure', cell: ({ leaseExpiresAt }) => span(leaseExpiresAt - now) },
    { title: 'Actions', is: 'buttons', cell: (permit) => <Actions changes={[revoke(target, permit)]} /> },
  ];
  const order = permits.length < active ? `The oldest ${number(permits.length)}` : 'Oldest first';
  return (
    <Panel title="Permits" aside={<span class="muted">{order}</span>}>
      <Facts
        items={[
          ['Held', <Meter key="held" used={active} of={maxConcurrent} />],
          ['Waiting', <Meter key="waiting" used={queued} of={maxQueue} />],
        ]}
      />
      <PagedTable columns={columns} items={permits} pageSize={10} keyOf={({ id }) => id} empty="No permit is held." />
    </Panel>
  );
}

export function BulkheadPage({ target }: { target: Target }): JSX.Element {
  const resource = useResource<BulkheadDetail>(pathOf(target), { subject: target.subject });
  return (
    <PolicyPage target={target} resource={resource} controls={<Lookup target={target} />}>
      {(info) => <Permits target={target} info={info} />}
    </PolicyPage>
  );
}
