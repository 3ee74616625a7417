// The page of a limiter: its heaviest subjects, one subject's usage, its plans, and its overrides and bans.
import type { JSX } from 'preact';
import type { LimiterInfo, SubjectControls, TopSubject, TopSubjects, Usage } from '../../../admin/schemas.js';
import { number, type Signed } from '../../../describe/format.js';
import {
  BANNED,
  coverageText,
  layersOf,
  noTopSubjectText,
  quotaTexts,
  type RuleRow,
  ruleRows,
  rulesText,
  sourceText,
  usageStatus,
} from '../../../describe/limiter.js';
import { settingsText } from '../../../describe/settings.js';
import type { Target } from '../../../describe/status.js';
import { assignPlan, ban, clearOverride, clearPlan, clearUsage, liftBan, override } from '../changes/limiter.js';
import { patchPlan } from '../changes/patch.js';
import type { Proposal } from '../changes/proposal.js';
import { useFleet, useResource, useSubjectPages } from '../data/hooks.js';
import { amendQuery, pathOf, pathTo, useRoute } from '../data/route.js';
import { Badge, Meter, Panel, Pending } from '../parts/basics.js';
import { Actions, type Deferred, Lookup } from '../parts/controls.js';
import { type Column, PagedTable, RemoteTable, Table } from '../parts/table.js';
import { Provenance, SubjectLink, Why } from '../parts/text.js';
import { clockTime } from '../time.js';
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
    deferred('Ban', (usage) => ban(target, usage)),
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
    {
      title: 'Subject',
      is: 'prose',
      cell: ({ subject, banned }) => (
        <>
          <SubjectLink {...target} subject={subject} />
          {banned && ' '}
          {banned && <Badge {...BANNED} />}
        </>
      ),
    },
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

const RULE_COLUMNS: Column<RuleRow>[] = [
  { title: 'Rule', is: 'tight', cell: ({ rule }) => <bdi>{rule}</bdi> },
  { title: 'Limit', is: 'prose', cell: ({ limitText }) => limitText },
  { title: 'Used', is: 'fact', cell: ({ used, capacity }) => <Meter used={used} of={capacity} /> },
  { title: 'Left', is: 'figure', cell: ({ left }) => (left === null ? '?' : number(left)) },
  { title: 'Restored in', is: 'figure', cell: ({ restoredIn = '–' }) => restoredIn },
];

function Control(props: { title: string; text?: string; signed: Signed; undo: Proposal }): JSX.Element {
  return (
    <div class="spread control">
      <div>
        <strong>{props.title}</strong> <bdi>{props.text}</bdi>
        <Provenance {...props.signed} />
      </div>
      <Actions changes={[props.undo]} />
    </div>
  );
}

function Controls({ target, controls }: { target: Target; controls: SubjectControls }): JSX.Element {
  const whole = { ...target, subject: controls.subject };
  const seen = { ...controls, now: useFleet().api.now() };
  const { ban: banned, assignment, baseOverride } = controls;
  return (
    <>
      {banned && <Control title="Ban" signed={banned} undo={liftBan(whole, seen)} />}
      {(['temporary', 'permanent'] as const).map((layer) => {
        const signed = layersOf(controls)[layer];
        if (!signed) return null;
        const title = signed === baseOverride ? 'Under it' : 'Override';
        const undo = clearOverride(whole, seen, layer);
        return <Control key={layer} title={title} text={settingsText(signed.limits)} signed={signed} undo={undo} />;
      })}
      {assignment && <Control title="Plan" text={assignment.plan} signed={assignment} undo={clearPlan(whole, seen)} />}
    </>
  );
}

function SubjectUsage({ target, info }: { target: Target; info: LimiterInfo }): JSX.Element {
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
          changes={[
            usage.stored && clearUsage(target),
            assignPlan(target, info, usage),
            override(target, info.rules, usage),
            ban(target, usage),
          ]}
        />
      </div>
      {verdict.why && (
        <div class="control">
          <Why {...verdict} />
        </div>
      )}
      <Controls target={target} controls={usage} />
      <Table
        columns={RULE_COLUMNS}
        items={ruleRows(usage)}
        keyOf={({ rule }) => rule}
        empty="Give a member to see its usage."
      />
      {usage.allowed !== null && <p class="muted control">{sourceText(usage)}</p>}
      {quotaTexts(usage, clockTime).map((text) => (
        <p key={text} class="muted control">
          {text}
        </p>
      ))}
    </div>
  );
}

function Plans({ info }: { info: LimiterInfo }): JSX.Element {
  const columns: Column<[string, LimiterInfo['rules']]>[] = [
    { title: 'Plan', is: 'tight', cell: ([plan]) => <bdi>{plan}</bdi> },
    { title: 'Allows', is: 'prose', cell: ([, rules]) => rulesText({ rules }) },
    { title: 'Actions', is: 'buttons', cell: ([plan]) => <Actions changes={[patchPlan(info, plan)]} /> },
  ];
  return (
    <Panel title="Plans">
      <PagedTable
        columns={columns}
        items={Object.entries(info.plans)}
        pageSize={10}
        keyOf={([plan]) => plan}
        empty=""
      />
    </Panel>
  );
}

const LISTS = {
  overrides: { title: 'Overrides and bans', empty: 'No subject has either.' },
  assignments: { title: 'Assigned plans', empty: 'No subject has an assigned plan.' },
};

function ControlList({ target, type }: { target: Target; type: keyof typeof LISTS }): JSX.Element {
  const pages = useSubjectPages<SubjectControls>(pathOf(target, '/overrides'), { type, limit: 10 });
  const columns: Column<SubjectControls>[] = [
    { title: 'Subject', is: 'lead', cell: ({ subject }) => <SubjectLink {...target} subject={subject} /> },
    { title: 'In force', is: 'prose', cell: (controls) => <Controls target={target} controls={controls} /> },
  ];
  return (
    <Panel title={LISTS[type].title}>
      <RemoteTable pages={pages} columns={columns} keyOf={({ subject }) => subject} empty={LISTS[type].empty} />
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
          <SubjectUsage target={target} info={info} />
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
      {(info) => {
        const hasPlans = Object.keys(info.plans).length > 0;
        return (
          <>
            {hasPlans && <Plans info={info} />}
            <ControlList target={limiter} type="overrides" />
            {hasPlans && <ControlList target={limiter} type="assignments" />}
          </>
        );
      }}
    </PolicyPage>
  );
}
