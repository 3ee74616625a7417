// The commands that show replicas, pipelines, the audit log and the server itself.
import type { Command } from 'commander';
import type { AuditRecord, Identity, Page, PipelineInfo, ReplicaList } from '../../admin/schemas.js';
import { deedOf, effectsOf, targetOf } from '../../describe/audit.js';
import { ago, number, span } from '../../describe/format.js';
import {
  configProblems,
  type DataLoss,
  LOSS_MEANING,
  recentLossAt,
  replicaStatus,
  restoredText,
  VANISHED_MEANING,
  vanishedText,
} from '../../describe/replicas.js';
import { call, Failure, list, send } from '../api.js';
import { type Flags, kindArgument, parseCount, reading } from '../input.js';
import { print, show } from '../output.js';
import { badge, lastSeen, titled } from '../policy.js';
import { joined, type Line, type Part, sections, styled, table, timestamp } from '../terminal.js';

interface AuditFlags extends Flags {
  limit: number;
  actor?: string;
  exact?: boolean;
}

/** Why the fleet may not be doing what Redis says. */
export function fleetNotices(fleet: Pick<ReplicaList, 'vanished'> & DataLoss, live: ReplicaList['items']): Line[] {
  const { vanished, now } = fleet;
  const lostAt = recentLossAt(fleet);
  const notices = configProblems(live);
  if (vanished.length > 0)
    notices.push(`${vanishedText(vanished.length)}: ${lastSeen(vanished, now)}. ${VANISHED_MEANING}`);
  if (lostAt !== undefined) {
    notices.push(`Redis lost data at ${timestamp(lostAt)}. ${LOSS_MEANING} \`switchgear import\` restores an export.`);
  }
  const restored = restoredText(fleet, timestamp);
  if (restored) notices.push(restored);
  return notices.map((notice) => styled('yellow', notice));
}

function replicaTable(fleet: ReplicaList): Part[] {
  const { items, revision: newest, now } = fleet;
  const rows = table(items, {
    REPLICA: ({ label }) => label,
    STATE: (replica) => badge(replicaStatus(replica, fleet)),
    UP: ({ startedAt }) => span(now - startedAt),
    SEEN: ({ lastSeenAt }) => ago(lastSeenAt, now),
    POLICIES: ({ policies }) => number(policies),
    REVISION: ({ revision }) => (revision < newest ? `${revision} of ${newest}` : `${revision}`),
    NOTES: ({ ignoredPatches, differences }) =>
      joined([
        ...ignoredPatches.map(({ kind, name }) => `ignores the patch of ${kind} ${name}`),
        ...differences.map(({ kind, name }) => `differs on ${kind} ${name}`),
      ]),
  });
  return sections(rows.length > 0 ? rows : ['No replica is live.'], fleetNotices(fleet, items));
}

function pipelineTable({ items }: Page<PipelineInfo>): Part[] {
  if (items.length === 0) return ['No named pipelines.'];
  return table(items, {
    PIPELINE: ({ name }) => name,
    REPLICAS: ({ replicas }) => number(replicas),
    RETRIES: ({ counters }) => number(counters.retries ?? 0),
    TIMEOUTS: ({ counters }) => number(counters.timeouts ?? 0),
    FALLBACKS: ({ counters }) => number(counters.fallbacks ?? 0),
    SHEDS: ({ counters }) => number(counters.sheds ?? 0),
  });
}

export function deedLine(record: AuditRecord): Line {
  const { verb, lasting, mishap } = deedOf(record);
  return joined([`${verb} ${record.kind} ${titled(targetOf(record))}${lasting}`, mishap && badge(mishap)], ' ');
}

function auditTable({ items }: Page<AuditRecord>): Part[] {
  if (items.length === 0) return ['No change is on record.'];
  return table(items, {
    TIME: ({ at }) => timestamp(at),
    WHO: ({ actor }) => actor,
    WHAT: deedLine,
    WHY: ({ reason }) => reason,
    'BEFORE AND AFTER': (record) => effectsOf(record, timestamp).join('; '),
  });
}

export function addFleet(program: Command): void {
  reading(program, 'replicas', 'who is live, on which revision, and who has vanished').action(async (flags: Flags) =>
    show(flags, await call<ReplicaList>('GET', '/v1/replicas'), replicaTable),
  );
  reading(program, 'pipelines', 'retries, timeouts, fallbacks and sheds').action(async (flags: Flags) =>
    show(flags, await list<PipelineInfo>('/v1/pipelines'), pipelineTable),
  );
  reading(program, 'audit', 'who did what and why, newest first')
    .addArgument(kindArgument('[kind]'))
    .argument('[name]', 'with kind: the records of policies whose names contain this')
    .option('--subject <subject>', 'the records of subjects that contain this, in either case')
    .option('--actor <name>', 'the changes made by names that contain this, in either case')
    .option('--exact', 'match the name, --subject and --actor whole, and in their own case')
    .option('-n, --limit <count>', 'the most records to show', parseCount, 20)
    .action(async (kind: string | undefined, name: string | undefined, flags: AuditFlags) => {
      if (kind && name === undefined)
        throw new Failure('USAGE', `Name the ${kind} too, or leave both out for every record`);
      const { subject, actor, limit } = flags;
      const partial = !flags.exact;
      show(flags, await list<AuditRecord>('/v1/audit', { kind, name, subject, actor, partial }, limit), auditTable);
    });
  reading(program, 'whoami', "the token's name and role").action(async (flags: Flags) =>
    show(flags, await call<Identity>('GET', '/v1/whoami'), ({ name, role, namespace }) => [
      `${name}, ${role} in namespace ${namespace}`,
    ]),
  );
  reading(program, 'health', 'check the server and its Redis').action(async (flags: Flags) => {
    await call('GET', '/healthz');
    show(flags, await call('GET', '/readyz'), () => ['The server is up, and Redis takes writes.']);
  });
  program
    .command('metrics')
    .description("the fleet's metrics, as Prometheus reads them")
    .action(async () => print((await (await send('GET', '/metrics')).text()).trimEnd().split('\n')));
  program
    .command('openapi')
    .description("the API's OpenAPI document")
    .action(async () => show({ json: true }, await call('GET', '/openapi.json'), () => []));
}
