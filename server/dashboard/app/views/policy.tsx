// What the pages of all three kinds of policy are made of.
import type { ComponentChildren, JSX } from 'preact';
import type { Declaration } from '../../../admin/schemas.js';
import { patchedOf, patchStatus } from '../../../describe/patches.js';
import { NO_REPLICA, statusOf } from '../../../describe/policy.js';
import { patchUptake, vanishedFrom } from '../../../describe/replicas.js';
import { settingsOf, valueText } from '../../../describe/settings.js';
import type { InfoByKind, Kind, Target } from '../../../describe/status.js';
import { patch } from '../changes/patch.js';
import type { Proposal } from '../changes/proposal.js';
import { type Resource, useFleet } from '../data/hooks.js';
import { linkTo } from '../data/route.js';
import { Badge, Empty, Panel, Pending, ReplicaChip } from '../parts/basics.js';
import { TrafficChart } from '../parts/chart.js';
import { Actions } from '../parts/controls.js';
import { Provenance, TargetLink, TargetName, Why } from '../parts/text.js';
import { clockTime } from '../time.js';
import { AuditPanel } from './audit.js';
import { PatchActions } from './patches.js';

function OptionsPanel({ kind, info }: { kind: Kind; info: InfoByKind[Kind] }): JSX.Element {
  const patched = patchedOf(kind, info);
  const status = patchStatus(info);
  const others = settingsOf(info.options).filter(
    ({ field }) => !patched.some((one) => one.running && one.field === field),
  );
  return (
    <Panel title="Options" aside={status.why && <Badge {...status} label={`Patch ${status.label.toLowerCase()}`} />}>
      {status.why && <Empty>{status.why}</Empty>}
      <ul class="feed options">
        {patched.map((one) => (
          <li key={one.field} class="patched">
            <p class="spread">
              <bdi>{one.field}</bdi>
              <span>
                {one.declared && <span class="muted">{valueText(one.declared)} →</span>}{' '}
                {one.running ? <strong>{valueText(one)}</strong> : <s>{valueText(one)}</s>}
              </span>
            </p>
            <div class="spread">
              <div>{one.signed && <Provenance {...one.signed} />}</div>
              <PatchActions patched={one} />
            </div>
            {one.notReached && <p class="muted">{one.notReached}</p>}
          </li>
        ))}
        {others.map((setting) => (
          <li key={setting.field} class="spread">
            <bdi class="muted">{setting.field}</bdi>
            {valueText(setting)}
          </li>
        ))}
      </ul>
      {!info.options && <Empty>No declaration is known.</Empty>}
    </Panel>
  );
}

/** The options on which a declaration disagrees with any other. */
function differences({ options }: Declaration, all: Declaration[]): string {
  const textsOf = (given: object): Map<string, string> =>
    new Map(settingsOf(given).map((setting) => [setting.field, valueText(setting)]));
  const [own, every] = [textsOf(options), all.map((other) => textsOf(other.options))];
  return [...new Set(every.flatMap((texts) => [...texts.keys()]))]
    .filter((field) => every.some((texts) => texts.get(field) !== own.get(field)))
    .map((field) => `${field} ${own.get(field) ?? 'default'}`)
    .join(', ');
}

function Declarations({ kind, info }: { kind: Kind; info: InfoByKind[Kind] }): JSX.Element {
  const { name, declarations, replicas: live } = info;
  const { replicas: list } = useFleet();
  const vanished = vanishedFrom(list, { kind, name });
  const differ = declarations.length > 1;
  const chip = (label: string, { patchIgnored }: Declaration): JSX.Element => {
    const replica = list?.items.find((one) => one.label === label);
    const { tone = 'idle', text = '' } = list && replica ? patchUptake(replica, list, patchIgnored) : {};
    return <ReplicaChip label={label} tone={tone} text={tone === 'ok' ? '' : text} />;
  };
  return (
    <Panel title="Replicas" aside={live > 0 && differ && <span class="tag">declarations differ</span>}>
      {live === 0 && <Empty>{NO_REPLICA}.</Empty>}
      <ul class="feed">
        {live > 0 &&
          declarations.map((declaration) => (
            <li key={JSON.stringify(declaration.options)}>
              {differ && <p class="declared">{differences(declaration, declarations)}</p>}
              <p class="chips">{declaration.replicas.map((label) => chip(label, declaration))}</p>
            </li>
          ))}
        {vanished.length > 0 && (
          <li>
            <p class="chips">
              {vanished.map(({ id, label }) => (
                <ReplicaChip key={id} label={label} tone="bad" text="vanished" />
              ))}
            </p>
          </li>
        )}
      </ul>
    </Panel>
  );
}

interface PolicyPageProps<Info> {
  target: Target;
  resource: Resource<Info>;
  /** Beside the name. */
  controls?: ComponentChildren;
  /** Whose changes are listed. Default: the target's. */
  audited?: Target;
  /** Offered at the top, beside Patch. */
  changes?(info: Info): Proposal[];
  /** Comes first, since it says whom the trouble is about. */
  subjects?(info: Info): ComponentChildren;
  children(info: Info): ComponentChildren;
}

function Missing({ target, resource: { error } }: Pick<PolicyPageProps<unknown>, 'target' | 'resource'>): JSX.Element {
  if (error?.code !== 'NOT_FOUND') return <Pending error={error} />;
  return (
    <Empty>
      There is no {target.kind} of this name.{' '}
      <span class="chips">
        {error.suggestions.length > 0 && 'Close names:'}
        {error.suggestions.map((name) => (
          <TargetLink key={name} kind={target.kind} name={name} />
        ))}
      </span>
    </Empty>
  );
}

/** What the pages of all three kinds share: status, traffic, options, replicas and changes. */
export function PolicyPage<Info extends InfoByKind[Kind]>(props: PolicyPageProps<Info>): JSX.Element {
  const { target, resource } = props;
  const { kind, name, subject } = target;
  const row = useFleet().catalogs[kind].find(name);
  const { data: info, error } = resource;
  const status = info && statusOf(info, clockTime, subject ? undefined : row?.rates.latest);
  return (
    <>
      <div class="heading">
        <a class="muted crumb" href={subject ? linkTo({ kind, name }) : `#/${kind}s`}>
          ← {subject ? `The whole ${kind}` : `All ${kind}s`}
        </a>
        <h1>
          <TargetName {...target} />
        </h1>
        {status && <Badge {...status} />}
        {props.controls}
        {info && (
          <Actions changes={[...(props.changes?.(info) ?? []), !subject && info.options && patch(kind, info)]} />
        )}
      </div>
      {info && error && <p class="problem">This is out of date. {error.message}</p>}
      {status && (status.why || status.next) && (
        <div class={`panel verdict why ${status.tone}`}>
          <Why {...status} />
        </div>
      )}
      {info ? (
        <div class="columns">
          <div class="stack">
            {props.subjects?.(info)}
            <Panel title={subject ? 'Traffic of all subjects' : 'Traffic'}>
              <TrafficChart kind={kind} name={name} view="recent" />
              <TrafficChart kind={kind} name={name} view="day" />
            </Panel>
            {props.children(info)}
            <AuditPanel target={props.audited ?? target} />
          </div>
          <div class="stack">
            <OptionsPanel kind={kind} info={info} />
            <Declarations kind={kind} info={info} />
          </div>
        </div>
      ) : (
        <div class="panel">
          <Missing target={target} resource={resource} />
        </div>
      )}
    </>
  );
}
