import type { AdminEvent, AuditRecord, Page, PipelineInfo, ReplicaList } from '../../../client/admin/schemas.js';
import { exactly, roughly, timestamp } from '../duration.js';
import { table } from '../table.js';
import { joined, Line, type Part, quoted, styled } from '../text.js';
import { causeOf, stateOf } from './breakers.js';
import { ago, assignments, count, titled } from './common.js';

const NOTICES = {
  config: 'a patch changed',
  fleet: 'replicas came, went or declared more',
  degraded: 'Redis is down: the server sees no events until it is back',
  ready: 'watching',
};

export function replicaTable({ items, revision: newest, now }: ReplicaList): Line[] {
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

function changeOf({ action, kind, name, subject, request, outcome, error }: AuditRecord): Line {
  const { forMs, options, limits, reason: _, ...rest } = request;
  const settings = assignments({ ...Object(options), ...Object(limits), ...rest });
  const result = outcome !== 'applied' && styled('red', `(${error ? `${outcome}: ${error}` : outcome})`);
  return joined(
    [action, kind, titled(name, subject), settings, typeof forMs === 'number' && `for ${exactly(forMs)}`, result],
    ' ',
  );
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
  if (event.type !== 'audit') return NOTICES[event.type];
  const { actor, reason } = event.record;
  return Line.of(`${actor}: `, changeOf(event.record), reason && ` ${quoted(reason)}`);
}

export function eventLine(event: AdminEvent): Line {
  return Line.of(styled('dim', timestamp(event.now)), '  ', happening(event));
}
