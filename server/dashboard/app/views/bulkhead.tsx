// The page of a bulkhead, or of one of its subjects.
import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import type { BulkheadDetail, BusySubject, BusySubjects, PermitInfo } from '../../../admin/schemas.js';
import { boundsText } from '../../../describe/bulkhead.js';
import { number, span } from '../../../describe/format.js';
import type { Target } from '../../../describe/status.js';
import type { Proposal } from '../changes/proposal.js';
import { levelsOf } from '../data/catalog.js';
import { useFleet, useResource } from '../data/hooks.js';
import { pathOf, pathTo } from '../data/route.js';
import { Traffic } from '../data/traffic.js';
import { Facts, Meter, Panel, Pending } from '../parts/basics.js';
import { CapChart } from '../parts/chart.js';
import { Actions, type Deferred, Lookup } from '../parts/controls.js';
import { type Column, PagedTable } from '../parts/table.js';
import { Label, SubjectLink } from '../parts/text.js';
import { PolicyPage } from './policy.js';

const revoke = (target: Target, { id, replica, acquiredAt }: PermitInfo, now: number): Proposal => ({
  target,
  verb: 'Revoke',
  link: `permit ${id} of`,
  done: `Revoked permit ${id} of`,
  danger: true,
  method: 'DELETE',
  route: `/permits/${encodeURIComponent(id)}`,
  consequence:
    `${replica} has held it for ${span(now - acquiredAt)}. Its place is freed now. ` +
    'The call has its signal aborted, but runs on if it ignores that.',
});

const revokeOldest = (target: Target): Deferred => ({
  target,
  verb: 'Revoke oldest',
  link: 'permit of',
  async load(api) {
    const { permits, now } = await api.get<BulkheadDetail>(pathTo(target));
    return permits[0] && revoke(target, permits[0], now);
  },
});

function BusiestSubjects({ target }: { target: Target }): JSX.Element {
  const { data, error } = useResource<BusySubjects>(pathOf(target, '/subjects'));
  const columns: Column<BusySubject>[] = [
    { title: 'Subject', is: 'prose', cell: ({ subject }) => <SubjectLink {...target} subject={subject} /> },
    { title: 'Held', is: 'figure', cell: ({ active }) => number(active) },
    { title: 'Waiting', is: 'figure', cell: ({ queued }) => number(queued) },
    { title: 'Oldest permit', is: 'figure', cell: ({ oldestPermitAgeMs: age }) => (age === null ? '–' : span(age)) },
    {
      title: 'Actions',
      is: 'buttons',
      cell: ({ subject, active }) => <Actions changes={[active > 0 && revokeOldest({ ...target, subject })]} />,
    },
  ];
  return (
    <Panel
      title="Busiest subjects"
      aside={data?.subjectsComplete === false && <span class="muted">There may be more</span>}
    >
      {data ? (
        <PagedTable
          columns={columns}
          items={data.items}
          pageSize={10}
          keyOf={({ subject }) => subject}
          empty="No subject is busy."
        />
      ) : (
        <Pending error={error} />
      )}
    </Panel>
  );
}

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
