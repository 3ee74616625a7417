// The page of a limiter: its heaviest subjects, one subject's usage, and its overrides and bans.
import type { JSX } from 'preact';
import type { LimiterInfo, SubjectControls, TopSubject, TopSubjects, Usage } from '../../../admin/schemas.js';
import { number, span } from '../../../describe/format.js';
import { coverageText, LIMIT_SOURCES, noTopSubjectText, ruleText, usageStatus } from '../../../describe/limiter.js';
import { settingsText } from '../../../describe/settings.js';
import type { Target } from '../../../describe/status.js';
import { ban, clearOverride, clearUsage, liftBan, override } from '../changes/limiter.js';
import type { Proposal } from '../changes/proposal.js';
import { useResource, useSubjectPages } from '../data/hooks.js';
import { amendQuery, pathOf, pathTo, useRoute } from '../data/route.js';
import { Badge, Meter, Panel, Pending } from '../parts/basics.js';
import { Actions, type Deferred, Lookup } from '../parts/controls.js';
import { type Column, PagedTable, RemoteTable, Table } from '../parts/table.js';
import { Provenance, SubjectLink, Why } from '../parts/text.js';
import { PolicyPage } from './policy.js';

type Outcome = TopSubjects['by'];

const OUTCOMES: [Outcome, title: string][] = [
  ['refused', 'Refused'],
  ['shadowRefused', 'Would be refused'],
  ['allowed', 'Allowed'],
];

export const refusalsOf = ({ options }: LimiterInfo): Outcome => (options?.shadow ? 'shadowRefused' : 'refused');

/** Both dialogs start from what the subject has now, so they read its usage first. */
function changesOf(target: Target, { rules }: LimiterInfo): Deferred[] {
  const deferred = (verb: string, make: (usage: Usage) => Proposal): Deferred => ({
    target,
    verb,
    load: (api) => api.get<Usage>(pathTo(target, '/usage')).then(make),
  });
  return [
    deferred('Override', (usage) => override(target, rules, usage)),
    deferred('Ban', (usage) => ban(target, usage.ban)),
  ];
}

function TopSubjectsPanel({ target, info }: { target: Target; info: LimiterInfo }): JSX.Element {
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
            empty={noTopSubjectText(data)}
          />
          <p class="muted control">{coverageText(data)}</p>
        </>
      ) : (
        <Pending error={error} />
      )}
    </Panel>
  );
}

function columnsOf({ limits, used }: Usage): Column<[string, Usage['rules'][string]]>[] {
  return [
    { title: 'Rule', is: 'tight', cell: ([rule]) => <bdi>{rule}</bdi> },
    { title: 'Limit', is: 'fact', cell: ([rule]) => limits[rule] && ruleText(limits[rule]) },
    { title: 'Used', is: 'fact', cell: ([rule, { limit }]) => <Meter used={used[rule] ?? 0} of={limit} /> },
    { title: 'Left', is: 'figure', cell: ([, { remaining }]) => number(remaining) },
    {
      title: 'Restored in',
      is: 'figure',
      cell: ([, { resetAfterMs }]) => (resetAfterMs > 0 ? span(resetAfterMs) : '–'),
    },
  ];
}

function Controls({ target, controls }: { target: Target; controls: SubjectControls }): JSX.Element {
  const whole = { ...target, subject: controls.subject };
  return (
    <>
      {controls.ban && (
        <div class="spread control">
          <div>
            <strong>Ban</strong>
            <Provenance {...controls.ban} />
          </div>
          <Actions changes={[liftBan(whole)]} />
        </div>
      )}
      {controls.override && (
        <div class="spread control">
          <div>
            <strong>Override</strong> <bdi>{settingsText(controls.override.limits)}</bdi>
            <Provenance {...controls.override} />
          </div>
          <Actions changes={[clearOverride(whole)]} />
        </div>
      )}
    </>
  );
}

function SubjectUsage({ target, rules }: { target: Target; rules: LimiterInfo['rules'] }): JSX.Element {
  const { data: usage, error } = useResource<Usage>(pathTo(target, '/usage'));
  if (!usage) return <Pending error={error} />;
  const verdict = usageStatus(usage);
  return (
    <div>
      <div class="spread control">
        <div>
          <bdi class="name">{target.member ? `${target.subject} / member ${target.member}` : target.subject}</bdi>{' '}
          <Badge {...verdict} />
        </div>
        <Actions
          changes={[usage.stored && clearUsage(target), override(target, rules, usage), ban(target, usage.ban)]}
        />
      </div>
      {verdict.why && (
        <div class="control">
          <Why {...verdict} />
        </div>
      )}
      <Controls target={target} controls={usage} />
      <Table
        columns={columnsOf(usage)}
        items={Object.entries(usage.rules)}
        keyOf={([rule]) => rule}
        empty="Give a member to see its usage."
      />
      {usage.allowed !== null && <p class="muted control">{LIMIT_SOURCES[usage.limitsFrom]}</p>}
    </div>
  );
}

function Overrides({ target }: { target: Target }): JSX.Element {
  const pages = useSubjectPages<SubjectControls>(pathOf(target, '/overrides'), { limit: 10 });
  const columns: Column<SubjectControls>[] = [
    { title: 'Subject', is: 'lead', cell: ({ subject }) => <SubjectLink {...target} subject={subject} /> },
    { title: 'In force', is: 'prose', cell: (controls) => <Controls target={target} controls={controls} /> },
  ];
  return (
    <Panel title="Overrides and bans">
      <RemoteTable pages={pages} columns={columns} keyOf={({ subject }) => subject} empty="No subject has either." />
    </Panel>
  );
}

export function LimiterPage({ target }: { target: Target }): JSX.Element {
  const limiter = { kind: target.kind, name: target.name };
  const resource = useResource<LimiterInfo>(pathOf(limiter));
  const withMember = Object.values(resource.data?.rules ?? {}).some(({ perMember }) => perMember);
  const subjects = (info: LimiterInfo): JSX.Element => (
    <>
      {target.subject && (
        <Panel title="Subject usage">
          <SubjectUsage target={target} rules={info.rules} />
        </Panel>
      )}
      <TopSubjectsPanel target={limiter} info={info} />
    </>
  );
  return (
    <PolicyPage
      target={limiter}
      audited={target}
      resource={resource}
      controls={<Lookup target={target} withMember={withMember} />}
      subjects={subjects}
    >
      {() => <Overrides target={limiter} />}
    </PolicyPage>
  );
}
