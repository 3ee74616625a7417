// Reads the fleet's log of outages, which client/breaker/outages.ts writes.
import { type LoggedOutage, outageGroup, outageId, outageKeys } from '../../client/breaker/outages.js';
import { type CircuitOutage, describeTrip, statusOf } from '../../client/breaker/record.js';
import * as script from '../../client/breaker/script.js';
import { recordAt } from '../../client/breaker/state-machine.js';
import { ConfigError } from '../../client/core/errors.js';
import { checkName, checkSubject, validate } from '../../client/core/validate.js';
import { encode } from '../../client/redis/keys.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { findPolicy, readPolicy, readRoster } from './catalog.js';
import { isTripOver } from './circuits.js';
import type { AdminContext } from './context.js';
import { badCursor } from './indexes.js';
import { DEFAULT_PAGE_SIZE, type Outage, OutageQuery, type Page } from './schemas.js';

/** How far back a circuit's history is searched for the end of an outage. */
const CHANGES_SEARCHED = 10;

export async function listOutages(context: AdminContext, query: OutageQuery): Promise<Page<Outage>> {
  const { runtime, store } = context;
  const { name, subject, cursor, limit = DEFAULT_PAGE_SIZE } = validate(OutageQuery, query);
  if (cursor !== undefined && !/^\d{14}:\d{14}:[\w.%:-]+$/.test(cursor)) throw badCursor();
  if (subject !== undefined && name === undefined) throw new ConfigError('name', 'is required with subject');
  const suffix = subject === undefined ? undefined : `:${encode(checkSubject(subject))}`;

  const reads = groupsOf(name, subject).map(async (group) => {
    const args = { group, after: cursor ?? '', count: limit + 1, suffix };
    const reply = await store.call(scripts.breakerReadOutages, outageKeys(runtime), 0, args);
    return reply.map((text): LoggedOutage => JSON.parse(String(text)));
  });
  const found = (await Promise.all(reads)).flat().map((logged) => ({ id: outageId(logged, logged), logged }));
  // A mistyped name must not look like a breaker that has had no outage.
  if (found.length === 0 && name !== undefined) await findPolicy(context, 'breaker', name);
  const page = found.sort((a, b) => (a.id < b.id ? -1 : 1)).slice(0, limit);
  return {
    items: await Promise.all(page.map(({ logged }) => describeOutage(context, logged))),
    nextCursor: found.length > limit ? (page.at(-1)?.id ?? null) : null,
    now: runtime.now(),
  };
}

function groupsOf(name: string | undefined, subject: string | undefined): string[] {
  if (name === undefined) return ['all'];
  const ofSubjects = outageGroup(checkName(name), true);
  return subject === undefined ? [outageGroup(name, false), ofSubjects] : [ofSubjects];
}

async function describeOutage(context: AdminContext, logged: LoggedOutage): Promise<Outage> {
  const { name, subject = null, at, by = null, refused, shadowRefused } = logged;
  const progress = logged.endedAt === undefined ? await readProgress(context, logged) : { ...logged, ongoing: false };
  const { ongoing, failedProbes, endedAt = null, endCause = null } = progress;
  const until = ongoing ? context.runtime.now() : endedAt;
  const durationMs = until === null ? null : Math.max(0, Math.round(until - at));
  const counts = { failedProbes, refused, shadowRefused };
  return { name, subject, ...describeTrip(logged), by, ongoing, endedAt, endCause, durationMs, ...counts };
}

/**
 * The log has no end for this outage, so its circuit is asked. Time alone may have ended it, or the replica that ended
 * it may have died before it could say so.
 */
async function readProgress(
  context: AdminContext,
  logged: LoggedOutage,
): Promise<Pick<LoggedOutage, 'failedProbes' | 'endedAt' | 'endCause'> & { ongoing: boolean }> {
  const { runtime, store } = context;
  const { name, subject } = logged;
  const key = runtime.keys.of('breaker', name, subject);
  const { now, record, history } = await script.read(store, key, CHANGES_SEARCHED);
  const isThis = (outage: CircuitOutage | undefined): outage is CircuitOutage =>
    outage?.at === logged.at && outage.revision === logged.revision;

  if (record && record.state !== 'closed' && isThis(record.outage)) {
    const { failedProbes } = record.outage;
    const present = recordAt(record, now);
    const ended = { ongoing: false, failedProbes, endedAt: present.since };
    if (present.state === 'closed') return { ...ended, endCause: 'open-elapsed' };
    const policy = subject === undefined && (await readPolicy(context, 'breaker', name, readRoster(context)));
    const isOver = policy && isTripOver(statusOf(name, subject, present), policy);
    return isOver ? { ...ended, endCause: 'hold-expired' } : { ongoing: true, failedProbes };
  }
  const end = history.find(({ to, outage }) => to === 'closed' && isThis(outage));
  return { ongoing: false, failedProbes: (end?.outage ?? logged).failedProbes, endedAt: end?.at, endCause: end?.cause };
}
