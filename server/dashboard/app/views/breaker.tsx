import type { JSX } from 'preact';
import type { BreakerDetail, HeldSubject, Transition } from '../../../../client/admin/schemas.js';
import { usePages, useResource } from '../data/hooks.js';
import { pathOf, type Target } from '../data/route.js';
import { reset } from '../model/changes.js';
import { number } from '../model/format.js';
import { causeText, type Status } from '../model/status.js';
import { Actions, Ago, Badge, Facts, Panel, Reason, TargetLink } from '../parts/basics.js';
import { Lookup } from '../parts/lookup.js';
import { BreakerActions } from '../parts/policy-columns.js';
import { Provenance } from '../parts/provenance.js';
import { type Column, PagedTable, RemoteTable } from '../parts/table.js';
import { PolicyPage } from './policy.js';

const STATES: Record<Transition['to'] | HeldSubject['hold']['type'], Status> = {
  open: { tone: 'bad', label: 'Open' },
  'half-open': { tone: 'warn', label: 'Half-open' },
  closed: { tone: 'ok', label: 'Closed' },
  trip: { tone: 'bad', label: 'Held open' },
  bypass: { tone: 'warn', label: 'Bypassed' },
};

const HISTORY: Column<Transition>[] = [
  { title: 'When', is: 'tight', cell: ({ at }) => <Ago at={at} /> },
  { title: 'Became', is: 'tight', cell: ({ to }) => <Badge {...STATES[to]} /> },
  {
    title: 'Cause',
    is: 'prose',
    cell: (change) => (
      <>
        {causeText(change)}
        {change.reason && ': '}
        <Reason text={change.reason} />
      </>
    ),
  },
];

function Counts({
  info: { consecutiveFailures, window, probes, since, options },
}: {
  info: BreakerDetail;
}): JSX.Element {
  const windowed = Object.hasOwn(Object(options?.trip), 'windowMs');
  const inWindow = `${number(window.failures)} failed and ${number(window.slow)} slow of ${number(window.calls)}`;
  return (
    <Facts
      items={[
        ['In this state since', since === null ? 'No calls lately' : <Ago key="since" at={since} />],
        windowed ? ['In the window', inWindow] : ['Failures in a row', number(consecutiveFailures)],
        ['Trial calls', `${probes.active} running, ${probes.successes} succeeded`],
      ]}
    />
  );
}

function HeldSubjects({ target }: { target: Target }): JSX.Element | null {
  const pages = usePages<HeldSubject>(pathOf(target, '/holds'), { limit: 10 });
  if (!pages.data?.items.length && !pages.previous && !pages.next) return null;
  const columns: Column<HeldSubject>[] = [
    { title: 'Subject', is: 'lead', cell: ({ subject }) => <TargetLink {...target} subject={subject} /> },
    { title: 'Hold', is: 'tight', cell: ({ hold }) => <Badge {...STATES[hold.type]} /> },
    { title: 'Set by', is: 'prose', cell: ({ hold }) => <Provenance {...hold} at={hold.since} /> },
    { title: 'Actions', is: 'buttons', cell: ({ subject }) => <Actions changes={[reset({ ...target, subject })]} /> },
  ];
  return (
    <Panel title="Held subjects">
      <RemoteTable pages={pages} columns={columns} keyOf={({ subject }) => subject} empty="" />
    </Panel>
  );
}

export function BreakerPage({ target }: { target: Target }): JSX.Element {
  const resource = useResource<BreakerDetail>(pathOf(target), { subject: target.subject });
  return (
    <PolicyPage
      target={target}
      resource={resource}
      controls={<Lookup target={target} />}
      actions={(info) => <BreakerActions {...info} />}
    >
      {(info) => (
        <>
          <Panel title="History">
            <Counts info={info} />
            <PagedTable
              columns={HISTORY}
              items={info.history}
              pageSize={8}
              keyOf={(change) => info.history.indexOf(change)}
              empty="No change of state is on record."
            />
          </Panel>
          {!target.subject && <HeldSubjects target={target} />}
        </>
      )}
    </PolicyPage>
  );
}
