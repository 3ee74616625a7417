import type { JSX } from 'preact';
import type { LimiterInfo, SubjectControls, Usage } from '../../../admin/schemas.js';
import { useResource } from '../data/hooks.js';
import { pathTo, type Target } from '../data/route.js';
import { ban, clearOverride, clearUsage, liftBan } from '../model/changes/limiter.js';
import { override } from '../model/changes/override.js';
import { number, settingsText, span } from '../model/format.js';
import { ruleText } from '../model/rules.js';
import { SOURCES, verdictOf } from '../model/usage.js';
import { Actions } from '../parts/actions.js';
import { Badge, Meter, Pending } from '../parts/basics.js';
import { Provenance } from '../parts/provenance.js';
import { type Column, Table } from '../parts/table.js';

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

export function Controls({ target, controls }: { target: Target; controls: SubjectControls }): JSX.Element {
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

export function SubjectUsage({ target, rules }: { target: Target; rules: LimiterInfo['rules'] }): JSX.Element {
  const { data: usage, error } = useResource<Usage>(pathTo(target, '/usage'));
  if (!usage) return <Pending error={error} />;
  const verdict = verdictOf(usage);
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
      {verdict.why && <p class="muted control">{verdict.why}</p>}
      <Controls target={target} controls={usage} />
      <Table
        columns={columnsOf(usage)}
        items={Object.entries(usage.rules)}
        keyOf={([rule]) => rule}
        empty="Give a member to see its usage."
      />
      {usage.allowed !== null && <p class="muted control">{SOURCES[usage.limitsFrom]}</p>}
    </div>
  );
}
