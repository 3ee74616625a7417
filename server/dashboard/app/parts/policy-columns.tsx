import type { JSX } from 'preact';
import type { BreakerInfo } from '../../../../client/admin/schemas.js';
import type { Row } from '../data/catalog.js';
import { bypass, reset, trip } from '../model/changes.js';
import { rate } from '../model/format.js';
import { ruleText, tripText } from '../model/rules.js';
import { SERIES } from '../model/series.js';
import type { Kind, Status } from '../model/status.js';
import { Actions, Badge, Meter, Reason, TargetLink } from './basics.js';
import { Sparkline } from './chart.js';
import type { Column } from './table.js';

export function BreakerActions({
  name,
  subject,
  counters,
}: Pick<BreakerInfo, 'name' | 'subject' | 'counters'>): JSX.Element {
  const target = { kind: 'breaker', name, subject } as const;
  const caveat =
    subject === null && counters.subjectCalls
      ? ' Its subjects have circuits of their own, which this leaves alone.'
      : '';
  const changes = [trip, bypass, reset].map((make) => make(target));
  return <Actions changes={changes.map((change) => ({ ...change, consequence: change.consequence + caveat }))} />;
}

export function Why({ why, next, reason }: Status): JSX.Element {
  return (
    <>
      {why && (
        <p>
          {why}
          {reason && ': '}
          <Reason text={reason} />
        </p>
      )}
      {next && <p class="muted">{next}</p>}
    </>
  );
}

const identity: Column<Row>[] = [
  {
    title: 'Name',
    is: 'lead',
    cell: ({ kind, info }) => (
      <>
        <TargetLink kind={kind} name={info.name} />
        {info.patch && <span class="tag">patched</span>}
        {info.declarations.length > 1 && <span class="tag">declarations differ</span>}
      </>
    ),
  },
  { title: 'State', is: 'tight', cell: ({ status }) => <Badge {...status} /> },
];

function traffic(kind: Kind): Column<Row>[] {
  const figures = SERIES[kind].filter(({ rare }) => !rare);
  return [
    { title: 'Last minute', is: 'trend', cell: (row) => <Sparkline row={row} /> },
    ...figures.map(
      ({ label, counter }): Column<Row> => ({
        title: `${label}/s`,
        is: 'figure',
        cell(row) {
          const perSecond = row.traffic.rate(counter);
          return <span class={perSecond ? undefined : 'muted'}>{rate(perSecond)}</span>;
        },
      }),
    ),
  ];
}

export const COLUMNS: { [K in Kind]: Column<Row<K>>[] } = {
  breaker: [
    ...identity,
    { title: 'Why', is: 'prose', cell: ({ status }) => <Why {...status} /> },
    ...traffic('breaker'),
    { title: 'Actions', is: 'buttons', cell: ({ info }) => <BreakerActions {...info} /> },
  ],
  bulkhead: [
    ...identity,
    { title: 'Permits', is: 'fact', cell: ({ info }) => <Meter used={info.active} of={info.maxConcurrent} /> },
    { title: 'Queue', is: 'fact', cell: ({ info }) => <Meter used={info.queued} of={info.maxQueue} /> },
    ...traffic('bulkhead'),
  ],
  limiter: [
    ...identity,
    { title: 'Rules', is: 'prose', cell: ({ info }) => Object.values(info.rules).map(ruleText).join('; ') },
    ...traffic('limiter'),
  ],
};

/** One line a policy, for the overview, whose cards give the causes and the buttons. */
export const BRIEF_COLUMNS: typeof COLUMNS = {
  ...COLUMNS,
  breaker: [...identity, { title: 'Opens at', is: 'prose', cell: ({ info }) => tripText(info) }, ...traffic('breaker')],
};
