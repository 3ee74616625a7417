import type { JSX } from 'preact';
import type { LimiterInfo, SubjectControls, Usage } from '../../../../client/admin/schemas.js';
import { usePages, useResource } from '../data/hooks.js';
import { pathOf, type Target } from '../data/route.js';
import { ban, clearOverride, clearUsage, liftBan, override } from '../model/changes.js';
import { number, settingsText, span } from '../model/format.js';
import type { Status } from '../model/status.js';
import { Actions, Badge, Empty, Meter, Panel, Pending, TargetLink } from '../parts/basics.js';
import { Lookup } from '../parts/lookup.js';
import { Provenance } from '../parts/provenance.js';
import { type Column, RemoteTable, Table } from '../parts/table.js';
import { PolicyPage } from './policy.js';

const RULES: Column<[string, Usage['rules'][string]]>[] = [
  { title: 'Rule', is: 'lead', cell: ([rule]) => <bdi>{rule}</bdi> },
  { title: 'Used', is: 'fact', cell: ([, { limit, remaining }]) => <Meter used={limit - remaining} of={limit} /> },
  { title: 'Left', is: 'figure', cell: ([, { remaining }]) => number(remaining) },
  { title: 'Restored in', is: 'figure', cell: ([, { resetAfterMs }]) => (resetAfterMs > 0 ? span(resetAfterMs) : '–') },
];

function verdictOf({ allowed, reason, retryAfterMs, ban: banned }: Usage): Status {
  if (banned) return { tone: 'bad', label: 'Banned' };
  if (allowed === null) return { tone: 'idle', label: 'No rule applies' };
  if (allowed) return { tone: 'ok', label: 'Allowed' };
  const wait = retryAfterMs === null ? '' : ` for ${span(retryAfterMs)}`;
  return { tone: 'warn', label: `${reason === 'blocked' ? 'Locked out' : 'Limited'}${wait}` };
}

function Controls({ target, controls }: { target: Target; controls: SubjectControls }): JSX.Element {
  const whole = { ...target, subject: controls.subject, member: undefined };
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
  const { subject, member } = target;
  const { data, error } = useResource<Usage>(pathOf(target, '/usage'), { subject, member });
  if (!data) return <Pending error={error} />;
  const whole = { ...target, member: undefined };
  return (
    <div>
      <div class="spread control">
        <p>
          <bdi class="name">{subject}</bdi> <Badge {...verdictOf(data)} />
        </p>
        <Actions changes={[clearUsage(target), override(whole, rules, data.override), ban(whole)]} />
      </div>
      <Controls target={target} controls={data} />
      <Table
        columns={RULES}
        items={Object.entries(data.rules)}
        keyOf={([rule]) => rule}
        empty="Give a member to see its usage."
      />
      <p class="muted control">A plan that the application passes with each call is not known here.</p>
    </div>
  );
}

function Overrides({ target }: { target: Target }): JSX.Element {
  const pages = usePages<SubjectControls>(pathOf(target, '/overrides'), { limit: 10 });
  const columns: Column<SubjectControls>[] = [
    { title: 'Subject', is: 'lead', cell: ({ subject }) => <TargetLink {...target} subject={subject} /> },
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
  return (
    <PolicyPage target={limiter} resource={resource}>
      {({ rules }) => (
        <>
          <Panel
            title="Subject usage"
            aside={<Lookup target={target} withMember={Object.values(rules).some(({ perMember }) => perMember)} />}
          >
            {target.subject ? (
              <SubjectUsage target={target} rules={rules} />
            ) : (
              <Empty>
                Look up a user, tenant or address to see what it has left, or to ban it. Looking spends nothing.
              </Empty>
            )}
          </Panel>
          <Overrides target={limiter} />
        </>
      )}
    </PolicyPage>
  );
}
