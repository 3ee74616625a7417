import type { AdminEvent, AuditRecord, Hold, Page, PipelineInfo, ReplicaList } from '../../admin/schemas.js';
import { exactly, roughly, timestamp } from '../duration.js';
import { sections, table } from '../table.js';
import { joined, Line, type Part, quoted, styled } from '../text.js';
import { causeOf, stateOf } from './breakers.js';
import { ALL_SUBJECTS, ago, assignments, count, counted, some, titled } from './common.js';

/** How long a loss of data stays news. */
const DATA_LOSS_SHOWN_MS = 86_400_000;

const NOTICES = {
  config: 'a patch changed',
  fleet: 'replicas came, went or declared more',
  ready: 'watching',
};

/** Why the fleet may not be doing what Redis says. */
export function fleetNotices({
  vanished,
  dataLostAt,
  now,
}: Pick<ReplicaList, 'vanished' | 'dataLostAt' | 'now'>): Line[] {
  const labels = vanished.map(({ label, lastSeenAt }) => `${label} (last seen ${ago(lastSeenAt, now)})`);
  const notices = [
    vanished.length > 0 &&
      `${counted(vanished.length, 'replica')} vanished, and may still run cut off from Redis: ${some(labels)}.`,
    dataLostAt !== null &&
      now - dataLostAt < DATA_LOSS_SHOWN_MS &&
      `Redis lost data at ${timestamp(dataLostAt)}. Holds, patches, overrides and bans from before then may be gone. ` +
        '`switchgear import` restores an export.',
  ];
  return notices.filter(Boolean).map((notice) => styled('yellow', notice));
}

export function replicaTable(fleet: ReplicaList): Part[] {
  return sections(liveReplicas(fleet), fleetNotices(fleet));
}

function liveReplicas({ items, revision: newest, now }: ReplicaList): Line[] {
  return table(
    items,
    {
      REPLICA: ({ label }) => label,
      UP: ({ startedAt }) => roughly(now - startedAt),
      SEEN: ({ lastSeenAt }) => ago(lastSeenAt, now),
      POLICIES: ({ policies }) => count(policies),
      REVISION: ({ revision }) =>
        revision < newest ? styled('yellow', `${revision}, behind ${newest}`) : `${revision}`,
      NOTES: ({ ignoredPatches, differences }) =>
        joined([
          ...ignoredPatches.map(({ kind, name }) => `ignores the patch of ${kind} ${name}`),
          ...differences.map(({ kind, name }) => `differs on ${kind} ${name}`),
        ]),
    },
    'No replica is live.',
  );
}

export function pipelineTable({ items }: Page<PipelineInfo>): Line[] {
  const counters = ['retries', 'timeouts', 'fallbacks', 'sheds'].map((name) => [
    name.toUpperCase(),
    (item: PipelineInfo) => count(item.counters[name]),
  ]);
  const spec: Record<string, (item: PipelineInfo) => Part> = {
    PIPELINE: ({ name }) => name,
    REPLICAS: ({ replicas }) => count(replicas),
    ...Object.fromEntries(counters),
  };
  return table(items, spec, 'No named pipelines.');
}

function settingsOf({ action, request, after }: AuditRecord): Part {
  const { forMs, options, limits, reason: _, allSubjects: __, expectedHold: ___, ...rest } = request;
  if (action !== 'import') {
    const settings = assignments({ ...Object(options), ...Object(limits), ...rest });
    return joined([settings, typeof forMs === 'number' && `for ${exactly(forMs)}`], ' ');
  }
  const { type, by, expiresAt, entries } = request as {
    type: string;
    by?: string;
    expiresAt?: number;
    entries?: number;
  };
  if (entries) return `${count(entries)} entries`;
  if (type === 'patch') return `patch ${assignments(after ?? {})}`;
  return joined([type, by && `by ${by}`, expiresAt ? `until ${timestamp(expiresAt)}` : null], ' ');
}

/** The hold that a change took away. A subject cannot take away the hold on all subjects. */
function replacedHold({ action, before, outcome }: AuditRecord): Part {
  const hold = before?.hold as Hold | null | undefined;
  if (!hold || hold.allSubjects || outcome !== 'applied') return null;
  return `(${action === 'reset' ? 'cleared' : 'replaced'} the ${hold.type}${hold.by ? ` by ${hold.by}` : ''})`;
}

function changeOf(record: AuditRecord): Line {
  const { action, kind, name, subject, request, outcome, error } = record;
  const result = outcome !== 'applied' && styled('red', `(${error ? `${outcome}: ${error}` : outcome})`);
  const target = titled(name, request.allSubjects ? ALL_SUBJECTS : subject);
  return joined([action, kind, target, settingsOf(record), replacedHold(record), result], ' ');
}

export function auditTable({ items }: Page<AuditRecord>): Line[] {
  return table(
    items,
    { TIME: ({ at }) => timestamp(at), WHO: ({ actor }) => actor, CHANGE: changeOf, REASON: ({ reason }) => reason },
    'No changes on record.',
  );
}

function happening(event: AdminEvent): Part {
  if (event.type === 'stateChange') {
    const { name, subject, from, to, cause } = event;
    return Line.of(`${titled(name, subject)}: ${from} -> `, stateOf({ state: to, hold: null }), ` (${causeOf(cause)})`);
  }
  if (event.type === 'degraded') return `Redis is down (${event.reason}): the server sees no events until it is back`;
  if (event.type !== 'audit') return NOTICES[event.type];
  const { actor, reason } = event.record;
  return Line.of(`${actor}: `, changeOf(event.record), reason && ` ${quoted(reason)}`);
}

export function eventLine(event: AdminEvent): Line {
  return Line.of(styled('dim', timestamp(event.now)), '  ', happening(event));
}
