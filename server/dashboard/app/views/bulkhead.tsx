// The page of a bulkhead, or of one of its subjects.
import type { JSX } from 'preact';
import type { BulkheadDetail, BusySubject, BusySubjects, PermitInfo, TenantLoad } from '../../../admin/schemas.js';
import {
  boundsText,
  capSourceText,
  isBySubject,
  knownLimit,
  NO_BUSY_SUBJECT,
  occupancyText,
  TENANTS_LEFT_OUT,
  tenantText,
  unknownCapText,
} from '../../../describe/bulkhead.js';
import { number, span } from '../../../describe/format.js';
import type { Target } from '../../../describe/status.js';
import type { Proposal } from '../changes/proposal.js';
import { withQuery } from '../data/api.js';
import { useResource } from '../data/hooks.js';
import { amendQuery, pathOf, pathTo, useRoute } from '../data/route.js';
import { Empty, Facts, Meter, Panel, Pending } from '../parts/basics.js';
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
  const by = useRoute().query.by === 'oldest' ? 'oldest' : 'calls';
  const { data, error } = useResource<BusySubjects>(withQuery(pathOf(target, '/subjects'), { by }));
  const columns: Column<BusySubject>[] = [
    { title: 'Subject', is: 'prose', cell: ({ subject }) => <SubjectLink {...target} subject={subject} /> },
    {
      title: 'Held',
      is: 'fact',
      cell: (item) => (
        <>
          <Meter used={item.active} of={knownLimit(item)} /> <span class="muted">{capSourceText(item)}</span>
        </>
      ),
    },
    { title: 'Waiting', is: 'figure', cell: ({ queued }) => number(queued) },
    { title: 'Oldest permit', is: 'figure', cell: ({ oldestPermitAgeMs: age }) => (age === null ? '–' : span(age)) },
    {
      title: 'Actions',
      is: 'buttons',
      cell: ({ subject, active }) => <Actions changes={[active > 0 && revokeOldest({ ...target, subject })]} />,
    },
  ];
  const order = (
    <select aria-label="Order by" value={by} onChange={(event) => amendQuery({ by: event.currentTarget.value })}>
      <option value="calls">Most calls first</option>
      <option value="oldest">Oldest permit first</option>
    </select>
  );
  return (
    <Panel title="Busiest subjects" aside={order}>
      {data && (data.busySubjects > data.items.length || !data.subjectsComplete) && (
        <p class="control muted">
          The first {number(data.items.length)} of {data.subjectsComplete ? '' : 'at least '}
          {number(data.busySubjects)} busy subjects.
        </p>
      )}
      {data ? (
        <PagedTable
          key={by}
          columns={columns}
          items={data.items}
          pageSize={10}
          keyOf={({ subject }) => subject}
          empty={NO_BUSY_SUBJECT}
        />
      ) : (
        <Pending error={error} />
      )}
    </Panel>
  );
}

function Tenants({ info: { tenants, tenantsComplete } }: { info: BulkheadDetail }): JSX.Element {
  const columns: Column<TenantLoad>[] = [
    { title: 'Tenant', is: 'lead', cell: ({ tenant }) => <Label text={tenantText(tenant)} /> },
    { title: 'Held', is: 'figure', cell: ({ active }) => number(active) },
    { title: 'Waiting', is: 'figure', cell: ({ queued }) => number(queued) },
  ];
  return (
    <Panel title="Tenants" aside={<span class="muted">{tenantsComplete ? 'Busiest first' : TENANTS_LEFT_OUT}</span>}>
      <PagedTable
        columns={columns}
        items={tenants}
        pageSize={10}
        keyOf={({ tenant }) => tenant ?? ''}
        empty="No call holds a permit or waits for one."
      />
    </Panel>
  );
}

function Permits({ target, info }: { target: Target; info: BulkheadDetail }): JSX.Element {
  const { active, queued, maxQueue, permits, now } = info;
  if (isBySubject(info)) {
    return (
      <Panel title="Permits">
        <Empty>{occupancyText(info)}. Each subject has its own cap and queue.</Empty>
      </Panel>
    );
  }
  const tenant: Column<PermitInfo> = { title: 'Tenant', cell: (permit) => <Label text={tenantText(permit.tenant)} /> };
  const columns: Column<PermitInfo>[] = [
    { title: 'Holder', is: 'lead', cell: ({ replica }) => <Label text={replica} /> },
    ...(info.options?.order === 'fair' ? [tenant] : []),
    { title: 'Permit', cell: ({ id }) => <code>{id}</code> },
    { title: 'Held for', is: 'figure', cell: ({ acquiredAt }) => span(now - acquiredAt) },
    { title: 'Lease left', is: 'figure', cell: ({ leaseExpiresAt }) => span(leaseExpiresAt - now) },
    { title: 'Actions', is: 'buttons', cell: (permit) => <Actions changes={[revoke(target, permit, now)]} /> },
  ];
  const source = capSourceText(info);
  const order = permits.length < active ? `The oldest ${number(permits.length)}` : 'Oldest first';
  return (
    <Panel title="Permits" aside={<span class="muted">{order}</span>}>
      <Facts
        items={[
          [source ? `Held (${source})` : 'Held', <Meter key="held" used={active} of={knownLimit(info)} />],
          ['Waiting', <Meter key="waiting" used={queued} of={maxQueue} />],
        ]}
      />
      {target.subject && knownLimit(info) === null && <p class="control muted">{unknownCapText(info)}.</p>}
      <PagedTable columns={columns} items={permits} pageSize={10} keyOf={({ id }) => id} empty="No permit is held." />
    </Panel>
  );
}

function AdaptiveCap({ info }: { info: BulkheadDetail }): JSX.Element {
  const { name, subject, busySubjects } = info;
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
      <CapChart key={`${name}:${subject}`} info={info} />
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
          {info.options?.order === 'fair' && !isBySubject(info) && <Tenants info={info} />}
          <Permits target={target} info={info} />
        </>
      )}
    </PolicyPage>
  );
}
