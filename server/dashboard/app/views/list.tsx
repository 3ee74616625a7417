// The list of the policies of one kind, and its columns, which the overview uses too.
import type { JSX } from 'preact';
import { tripText } from '../../../describe/breaker.js';
import { isBySubject } from '../../../describe/bulkhead.js';
import { count, number, rate } from '../../../describe/format.js';
import { TRAFFIC_COUNTERS } from '../../../describe/history.js';
import { rulesText } from '../../../describe/limiter.js';
import type { Kind } from '../../../describe/status.js';
import { breakerChanges } from '../changes/breaker.js';
import type { Row } from '../data/catalog.js';
import { useFleet } from '../data/hooks.js';
import { useRoute } from '../data/route.js';
import { Badge, Heading, Meter, Pending } from '../parts/basics.js';
import { Sparkline } from '../parts/chart.js';
import { Actions, Filter, filtered } from '../parts/controls.js';
import { type Column, MainTable } from '../parts/table.js';
import { TargetLink, Why } from '../parts/text.js';

const identity: Column<Row>[] = [
  {
    title: 'Name',
    is: 'lead',
    cell: ({ kind, info }) => (
      <>
        <TargetLink kind={kind} name={info.name} />
        {info.options?.adaptive === true && <span class="tag">adaptive</span>}
        {info.patch && <span class="tag">patched</span>}
        {info.declarations.length > 1 && <span class="tag">declarations differ</span>}
      </>
    ),
  },
  { title: 'State', is: 'tight', cell: ({ status }) => <Badge {...status} /> },
];

function traffic(kind: Kind): Column<Row>[] {
  const figures = TRAFFIC_COUNTERS[kind].filter(({ rare }) => !rare);
  return [
    { title: 'Last minute', is: 'trend', cell: (row) => <Sparkline row={row} /> },
    ...figures.map(
      ({ label, counter }): Column<Row> => ({
        title: `${label}/s`,
        is: 'figure',
        cell(row) {
          const perSecond = row.rates.rate(counter);
          const shadowed = counter === 'refused' && row.rates.rate('shadowRefused');
          return (
            <>
              <span class={perSecond ? undefined : 'muted'}>{rate(perSecond)}</span>
              {shadowed ? <span class="would"> {rate(shadowed)} would be</span> : null}
            </>
          );
        },
      }),
    ),
  ];
}

const COLUMNS: { [K in Kind]: Column<Row<K>>[] } = {
  breaker: [
    ...identity,
    { title: 'Why', is: 'prose', cell: ({ status }) => <Why {...status} /> },
    ...traffic('breaker'),
    { title: 'Actions', is: 'buttons', cell: ({ info }) => <Actions changes={breakerChanges(info)} /> },
  ],
  bulkhead: [
    ...identity,
    {
      title: 'Permits',
      is: 'fact',
      cell: ({ info }) =>
        isBySubject(info) ? (
          `${number(info.subjectCalls.active)} by subjects`
        ) : (
          <Meter used={info.active} of={info.limit} />
        ),
    },
    {
      title: 'Queue',
      is: 'fact',
      cell: ({ info }) =>
        isBySubject(info) ? (
          `${number(info.subjectCalls.queued)} waiting`
        ) : (
          <Meter used={info.queued} of={info.maxQueue} />
        ),
    },
    {
      title: 'Busy subjects',
      is: 'figure',
      cell: ({ info }) => (info.busySubjects ? number(info.busySubjects) : <span class="muted">–</span>),
    },
    ...traffic('bulkhead'),
  ],
  limiter: [...identity, { title: 'Rules', is: 'prose', cell: ({ info }) => rulesText(info) }, ...traffic('limiter')],
};

/** One line a policy, for the overview, whose cards give the causes and the buttons. */
export const BRIEF_COLUMNS: typeof COLUMNS = {
  ...COLUMNS,
  breaker: [...identity, { title: 'Opens at', is: 'prose', cell: ({ info }) => tripText(info) }, ...traffic('breaker')],
};

export function ListPage<K extends Kind>({ kind }: { kind: K }): JSX.Element {
  const { rows, complete } = useFleet().catalogs[kind];
  const { filter = '' } = useRoute().query;
  const matches = filtered(rows, filter, ({ info, status }) => [info.name, status.label]);
  const none =
    rows.length > 0 ? `No ${kind} matches.` : `No ${kind}s yet. One appears as soon as a replica calls gear.${kind}().`;
  return (
    <>
      <Heading title={`${kind.charAt(0).toUpperCase()}${kind.slice(1)}s`}>
        <p class="muted">
          {rows.length > 0 && `${count(rows.length, kind)}${complete ? '' : ' read so far'}, trouble first`}
        </p>
        <Filter label="Filter by name or state" />
      </Heading>
      <div class="panel">
        {matches.length > 0 || complete ? (
          <MainTable columns={COLUMNS[kind]} items={matches} keyOf={({ info }) => info.name} empty={none} />
        ) : (
          <Pending />
        )}
      </div>
    </>
  );
}
