import type { JSX } from 'preact';
import type { AuditRecord } from '../../../../client/admin/schemas.js';
import { usePages } from '../data/hooks.js';
import type { Target } from '../data/route.js';
import { period, settingsOf, settingsText, valueText } from '../model/format.js';
import type { Status } from '../model/status.js';
import { Ago, Badge, Heading, Panel, Reason, TargetLink } from '../parts/basics.js';
import { type Column, RemoteTable } from '../parts/table.js';

const DEEDS: Record<AuditRecord['action'], string> = {
  trip: 'tripped',
  bypass: 'bypassed',
  reset: 'reset',
  patch: 'patched',
  'clear-patch': 'cleared the patch of',
  override: 'overrode',
  'clear-override': 'removed the override of',
  ban: 'banned',
  'clear-ban': 'lifted the ban on',
  'clear-usage': 'forgot the usage of',
  revoke: 'revoked a permit of',
};

const MISHAPS: Partial<Record<AuditRecord['outcome'], Status>> = {
  failed: { tone: 'bad', label: 'Failed' },
  unknown: { tone: 'warn', label: 'Outcome unknown' },
  pending: { tone: 'warn', label: 'Pending' },
};

/** The record's other columns already give these. */
const PROVENANCE = /^(hold|ban|override)\.(by|reason|since|expiresAt)$|^override\.at$|^permit\.(?!replica)/;

export function Deed({ record }: { record: AuditRecord }): JSX.Element {
  const { action, kind, name, subject, request, outcome } = record;
  const mishap = MISHAPS[outcome];
  return (
    <>
      {DEEDS[action] ?? action} <TargetLink kind={kind} name={name} subject={subject} />
      {typeof request.forMs === 'number' && ` for ${period(request.forMs)}`} {mishap && <Badge {...mishap} />}
    </>
  );
}

function valuesOf(state: object | null): Map<string, string> {
  const settings = settingsOf(state).filter(({ field, value }) => value !== null && !PROVENANCE.test(field));
  return new Map(settings.map((one) => (one.field === 'ban.at' ? ['ban', 'set'] : [one.field, valueText(one)])));
}

function Effect({ record: { before, after, request, error } }: { record: AuditRecord }): JSX.Element {
  if (!after) return <p>{error ?? settingsText(request)}</p>;
  const [was, is] = [valuesOf(before), valuesOf(after)];
  const changed = [...new Set([...was.keys(), ...is.keys()])].filter((field) => was.get(field) !== is.get(field));
  return (
    <>
      {changed.map((field) => (
        <p key={field}>
          <bdi class="muted">{field}</bdi> {was.get(field) ?? 'none'} → {is.get(field) ?? 'none'}
        </p>
      ))}
    </>
  );
}

const COLUMNS: Column<AuditRecord>[] = [
  { title: 'When', is: 'tight', cell: ({ at }) => <Ago at={at} /> },
  { title: 'Who', cell: ({ actor }) => <bdi>{actor}</bdi> },
  { title: 'What', is: 'prose', cell: (record) => <Deed record={record} /> },
  { title: 'Why', is: 'prose', cell: ({ reason }) => <Reason text={reason} /> },
  { title: 'Before and after', is: 'prose', cell: (record) => <Effect record={record} /> },
];

function AuditTable({ target, limit }: { target?: Target; limit: number }): JSX.Element {
  const pages = usePages<AuditRecord>('audit', { kind: target?.kind, name: target?.name, limit });
  return <RemoteTable pages={pages} columns={COLUMNS} keyOf={({ id }) => id} empty="Nobody has changed anything." />;
}

export function AuditPanel({ target }: { target: Target }): JSX.Element {
  return (
    <Panel title="Changes">
      <AuditTable target={target} limit={10} />
    </Panel>
  );
}

export function AuditPage(): JSX.Element {
  return (
    <>
      <Heading title="Audit">
        <p class="muted">Every change by an operator, newest first</p>
      </Heading>
      <div class="panel">
        <AuditTable limit={50} />
      </div>
    </>
  );
}
