import type { JSX } from 'preact';
import type { LimiterInfo, TopSubject, TopSubjects, Usage } from '../../../admin/schemas.js';
import { useResource } from '../data/hooks.js';
import { amendQuery, pathOf, pathTo, type Target, useRoute } from '../data/route.js';
import type { Change } from '../model/changes/change.js';
import { ban } from '../model/changes/limiter.js';
import { override } from '../model/changes/override.js';
import { count, number } from '../model/format.js';
import { Actions, type Deferred } from '../parts/actions.js';
import { Panel, Pending } from '../parts/basics.js';
import { type Column, PagedTable } from '../parts/table.js';
import { SubjectLink } from '../parts/text.js';

type Outcome = TopSubjects['by'];

const OUTCOMES: [Outcome, title: string][] = [
  ['refused', 'Refused'],
  ['shadowRefused', 'Would be limited'],
  ['allowed', 'Allowed'],
];

const NOBODY: Record<Outcome, string> = {
  refused: 'No refused call was counted.',
  shadowRefused: 'No call over the limit was counted.',
  allowed: 'No allowed call was counted.',
};

export const refusalsOf = ({ options }: LimiterInfo): Outcome => (options?.shadow ? 'shadowRefused' : 'refused');

/** Both dialogs start from what the subject has now, so they read its usage first. */
function changesOf(target: Target, { rules }: LimiterInfo): Deferred[] {
  const deferred = (verb: string, make: (usage: Usage) => Change): Deferred => ({
    ...{ target, verb },
    load: (api) => api.get<Usage>(pathTo(target, '/usage')).then(make),
  });
  return [
    deferred('Override', (usage) => override(target, rules, usage)),
    deferred('Ban', (usage) => ban(target, usage.ban)),
  ];
}

function coverageOf({ replicas, reporting }: TopSubjects): string {
  const partial =
    reporting < replicas ? ` Only ${number(reporting)} of ${count(replicas, 'replica')} count subjects.` : '';
  return `Calls in the last five minutes. A count may be too low, and is never too high.${partial}`;
}

export function TopSubjectsPanel({ target, info }: { target: Target; info: LimiterInfo }): JSX.Element {
  const { query } = useRoute();
  const outcomes = OUTCOMES.filter(
    ([outcome]) => outcome !== 'shadowRefused' || info.options?.shadow || info.counters[outcome],
  );
  const by = outcomes.find(([outcome]) => outcome === query.by)?.[0] ?? refusalsOf(info);
  const { data, error } = useResource<TopSubjects>(pathOf(target, '/top'), { by });
  const columns: Column<TopSubject>[] = [
    { title: 'Subject', is: 'prose', cell: ({ subject }) => <SubjectLink {...target} subject={subject} /> },
    ...outcomes.map(
      ([outcome, title]): Column<TopSubject> => ({ title, is: 'figure', cell: (row) => number(row[outcome]) }),
    ),
    {
      title: 'Actions',
      is: 'buttons',
      cell: ({ subject }) => <Actions changes={changesOf({ ...target, subject }, info)} />,
    },
  ];
  const order = (
    <select aria-label="Order by" value={by} onChange={(event) => amendQuery({ by: event.currentTarget.value })}>
      {outcomes.map(([outcome, title]) => (
        <option key={outcome} value={outcome}>
          {title} first
        </option>
      ))}
    </select>
  );
  return (
    <Panel title="Top subjects" aside={order}>
      {data ? (
        <>
          <PagedTable
            key={by}
            columns={columns}
            items={data.items}
            pageSize={5}
            keyOf={({ subject }) => subject}
            empty={data.reporting > 0 ? NOBODY[by] : 'No live replica counts subjects.'}
          />
          <p class="muted control">{coverageOf(data)}</p>
        </>
      ) : (
        <Pending error={error} />
      )}
    </Panel>
  );
}
