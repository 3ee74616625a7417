import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import type { BulkheadDetail, PermitInfo } from '../../../admin/schemas.js';
import { levelsOf } from '../data/catalog.js';
import { useFleet, useResource } from '../data/hooks.js';
import { pathTo, type Target } from '../data/route.js';
import { Traffic } from '../data/traffic.js';
import { boundsText } from '../model/bulkhead-status.js';
import { revoke } from '../model/changes/bulkhead.js';
import { number, span } from '../model/format.js';
import { Actions } from '../parts/actions.js';
import { Facts, Meter, Panel } from '../parts/basics.js';
import { CapChart } from '../parts/chart.js';
import { Lookup } from '../parts/lookup.js';
import { type Column, PagedTable } from '../parts/table.js';
import { Label } from '../parts/text.js';
import { BusiestSubjects } from './bulkhead-subjects.js';
import { PolicyPage } from './policy.js';

function Permits({ target, info }: { target: Target; info: BulkheadDetail }): JSX.Element {
  const { active, queued, maxQueue, permits, now } = info;
  const columns: Column<PermitInfo>[] = [
    { title: 'Holder', is: 'lead', cell: ({ replica }) => <Label text={replica} /> },
    { title: 'Permit', cell: ({ id }) => <code>{id}</code> },
    { title: 'Held for', is: 'figure', cell: ({ acquiredAt }) => span(now - acquiredAt) },
    { title: 'Lease left', is: 'figure', cell: ({ leaseExpiresAt }) => span(leaseExpiresAt - now) },
    { title: 'Actions', is: 'buttons', cell: (permit) => <Actions changes={[revoke(target, permit, now)]} /> },
  ];
  const order = permits.length < active ? `The oldest ${number(permits.length)}` : 'Oldest first';
  return (
    <Panel title="Permits" aside={<span class="muted">{order}</span>}>
      <Facts
        items={[
          [
            target.subject && !info.options?.adaptive ? 'Held, of the usual cap' : 'Held',
            <Meter key="held" used={active} of={info.limit} />,
          ],
          ['Waiting', <Meter key="waiting" used={queued} of={maxQueue} />],
        ]}
      />
      <PagedTable columns={columns} items={permits} pageSize={10} keyOf={({ id }) => id} empty="No permit is held." />
    </Panel>
  );
}

/** The catalog has a policy's own cap since the page was opened. A subject's is read only while it is on screen. */
function AdaptiveCap({ info }: { info: BulkheadDetail }): JSX.Element {
  const { name, subject, busySubjects, now } = info;
  const row = useFleet().catalogs.bulkhead.find(name);
  const own = useMemo(() => new Traffic(), [name, subject]);
  own.add(now, {}, levelsOf(info));
  const whose = !subject && busySubjects > 0 && 'Of calls without a subject, ';
  return (
    <Panel
      title="Adaptive cap"
      aside={
        <span class="muted">
          {whose}
          {boundsText(info)}
        </span>
      }
    >
      <CapChart traffic={row && !subject ? row.traffic : own} />
    </Panel>
  );
}

export function BulkheadPage({ target }: { target: Target }): JSX.Element {
  const resource = useResource<BulkheadDetail>(pathTo(target));
  const subjects = ({ busySubjects, subjectsComplete }: BulkheadDetail): JSX.Element | false =>
    !target.subject && (busySubjects > 0 || !subjectsComplete) && <BusiestSubjects target={target} />;
  return (
    <PolicyPage target={target} resource={resource} controls={<Lookup target={target} />} subjects={subjects}>
      {(info) => (
        <>
          {info.options?.adaptive && <AdaptiveCap info={info} />}
          <Permits target={target} info={info} />
        </>
      )}
    </PolicyPage>
  );
}
