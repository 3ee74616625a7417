import type { JSX } from 'preact';
import type { Declaration } from '../../../admin/schemas.js';
import { useFleet } from '../data/hooks.js';
import { settingsOf, valueText } from '../model/format.js';
import { patchedOf, patchStatus } from '../model/patches.js';
import { vanishedFrom } from '../model/replicas.js';
import type { Kind, Policies } from '../model/status.js';
import { patchUptake } from '../model/uptake.js';
import { Badge, Empty, Panel } from '../parts/basics.js';
import { Provenance } from '../parts/provenance.js';
import { ReplicaChip } from '../parts/replica-chip.js';
import { PatchActions } from './patches.js';

export function OptionsPanel({ kind, info }: { kind: Kind; info: Policies[Kind] }): JSX.Element {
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

export function Declarations({ kind, info }: { kind: Kind; info: Policies[Kind] }): JSX.Element {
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
      {live === 0 && <Empty>No live replica declares it.</Empty>}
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
