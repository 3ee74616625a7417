// Reads a breaker's circuits: its own, one subject's, and which subjects are open or held. The indexes say where to
// look, and only a circuit's record says what is so.
import { reindex } from '../../client/breaker/open-index.js';
import {
  type AllSubjectsRecord,
  type CircuitRecord,
  describeTrip,
  statusOf,
  underAllSubjects,
  withBreakerHold,
} from '../../client/breaker/record.js';
import * as script from '../../client/breaker/script.js';
import { recordAt } from '../../client/breaker/state-machine.js';
import type { BreakerStatus } from '../../client/breaker/types.js';
import { validate } from '../../client/core/validate.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { findPolicy, type StoredPolicy } from './catalog.js';
import type { AdminContext } from './context.js';
import { type RangeQuery, rangeOf, readMarkedSubjects, readSubjectRange, subjectsPrefix } from './indexes.js';
import {
  type BreakerDetail,
  type BreakerSubject,
  DEFAULT_PAGE_SIZE,
  type HeldSubject,
  ListQuery,
  type Page,
} from './schemas.js';

/** A breaker's own circuit, or one subject's. */
export interface CircuitTarget {
  name: string;
  subject?: string | undefined;
}

interface CircuitReading extends Pick<BreakerDetail, 'stored' | 'outage' | 'history'> {
  status: BreakerStatus;
  /** What the circuit's own record says, without the breaker's hold. */
  ownStatus: BreakerStatus;
}

/** A subject that an index lists. */
interface ListedSubject {
  subject: string;
  isListedAsOpen: boolean;
  isListedAsHeld: boolean;
}

/** Writes nothing. Without `all`, a subject is shown as its own record has it. */
export async function readCircuit(
  { runtime, store }: AdminContext,
  { name, subject }: CircuitTarget,
  { historyLength = 0, all }: { historyLength?: number; all?: AllSubjectsRecord } = {},
): Promise<CircuitReading> {
  const { now, record, history } = await script.read(store, runtime.keys.of('breaker', name, subject), historyLength);
  const own = record && recordAt(record, now);
  const status = statusOf(name, subject, subject === undefined ? own : underAllSubjects(own, all, now));
  return {
    status,
    ownStatus: statusOf(name, subject, own),
    stored: own !== undefined,
    outage: own && status.state !== 'closed' ? outageOf(own) : null,
    history: history.map(({ at, from, to, cause, replica = null, error = null, reason = null, by = null, outage }) => {
      const ended = to === 'closed' &&
        outage && { outage: { ...describeTrip(outage), failedProbes: outage.failedProbes } };
      return { at, from, to, cause, replica, error, reason, by, ...ended };
    }),
  };
}

function outageOf({ state, lastTrip, outage }: CircuitRecord): BreakerDetail['outage'] {
  if (state === 'closed' || lastTrip === undefined) return null;
  if (outage) return { ...describeTrip(outage), failedProbes: outage.failedProbes };
  // A probe never begins an outage, so a record that has only a failed probe does not show the start.
  return lastTrip.cause.startsWith('probe-') ? null : { ...describeTrip(lastTrip), failedProbes: 0 };
}

/**
 * Whether a breaker is wholly back in service after a timed trip, although its own record says half-open. Only a call
 * without a subject would probe that circuit, so if every call has a subject, nothing ever closes it.
 */
export function isTripOver({ subject, state, lastTrip }: BreakerStatus, { counters }: StoredPolicy): boolean {
  const { subjectCalls = 0, successes = 0, failures = 0, ignored = 0 } = counters;
  const isBySubject = subjectCalls > 0 && subjectCalls >= successes + failures + ignored;
  return isBySubject && subject === null && state === 'half-open' && lastTrip?.cause === 'trip';
}

/** What applies to all of a breaker's subjects. A hold that has ended is left out. */
export async function readAllSubjects({ runtime, store }: AdminContext, name: string): Promise<AllSubjectsRecord> {
  const [all, { now, record }] = await Promise.all([
    script.readAllSubjects(store, script.allSubjectsKey(runtime, name)),
    script.read(store, runtime.keys.of('breaker', name)),
  ]);
  return withBreakerHold(all, record && recordAt(record, now).hold, now);
}

/** One page of the subjects that are listed as open or as held, in the order of their encoded names. */
export async function readListedSubjects(
  context: AdminContext,
  name: string,
  query: RangeQuery,
): Promise<{ subjects: ListedSubject[]; nextCursor: string | null }> {
  const { limit = DEFAULT_PAGE_SIZE } = query;
  const [openKey] = script.indexKeys(context.runtime, name);
  const [openPage, heldPage] = await Promise.all([
    readSubjectRange(context, openKey, '', query),
    readMarkedSubjects(context, { kind: 'breaker', name, what: 'hold' }, query),
  ]);
  const open = new Set(openPage.members);
  const held = new Set(heldPage.members);
  const either = [...new Set([...open, ...held])].sort();
  const hasMore = either.length > limit || openPage.nextCursor !== null || heldPage.nextCursor !== null;
  const { members, nextCursor } = rangeOf(either.slice(0, limit), hasMore);
  const subjects = members.map((member) => ({
    subject: decodeURIComponent(member),
    isListedAsOpen: open.has(member),
    isListedAsHeld: held.has(member),
  }));
  return { subjects, nextCursor };
}

export async function listSubjects(
  context: AdminContext,
  name: string,
  query: ListQuery,
): Promise<Page<BreakerSubject>> {
  validate(ListQuery, query);
  await findPolicy(context, 'breaker', name);
  const [{ subjects, nextCursor }, all] = await Promise.all([
    readListedSubjects(context, name, query),
    readAllSubjects(context, name),
  ]);
  const reads = subjects.map(async ({ subject, isListedAsOpen }) => {
    const { status, ownStatus, outage } = await readCircuit(context, { name, subject }, { all });
    const isOpen = ownStatus.state !== 'closed';
    if (isOpen !== isListedAsOpen) await repairIndex(context, name, subject);
    const { state, since, lastTrip, hold } = status;
    return isOpen || ownStatus.hold ? [{ subject, state, since, lastTrip, outage, hold }] : [];
  });
  return { items: (await Promise.all(reads)).flat(), nextCursor, now: context.runtime.now() };
}

export async function listHolds(context: AdminContext, name: string, query: ListQuery): Promise<Page<HeldSubject>> {
  validate(ListQuery, query);
  await findPolicy(context, 'breaker', name);
  const { members, nextCursor } = await readMarkedSubjects(context, { kind: 'breaker', name, what: 'hold' }, query);
  const reads = members.map(decodeURIComponent).map(async (subject) => {
    const { state, hold } = (await readCircuit(context, { name, subject })).status;
    return hold ? [{ subject, state, hold }] : [];
  });
  return { items: (await Promise.all(reads)).flat(), nextCursor, now: context.runtime.now() };
}

/**
 * How many subjects are not closed, how many are held, and how many are both. The counts come from the indexes. Up to
 * `sampleSize` open subjects, picked at random, are checked against their records, so that a wrong entry does not last.
 */
export async function countSubjects(
  context: AdminContext,
  name: string,
  sampleSize: number,
): Promise<{ open: number; held: number; tripped: number }> {
  const { runtime, store } = context;
  const [, openExpiryKey] = script.indexKeys(runtime, name);
  const keys = [openExpiryKey, runtime.fleetKeys.marks, runtime.fleetKeys.markExpiry];
  const prefix = subjectsPrefix({ kind: 'breaker', name, what: 'hold' });
  const reply = await store.call(scripts.breakerCount, keys, 0, { prefix, sampleSize, sampleAt: Math.random() });
  const [open, held, tripped, ...sample] = reply as [number, number, number, ...string[]];

  let closed = 0;
  const checks = sample.map(decodeURIComponent).map(async (subject) => {
    // If a subject's node is down, the index is the best that is known.
    const circuit = await readCircuit(context, { name, subject }).catch(() => undefined);
    if (circuit?.ownStatus.state !== 'closed') return;
    closed++;
    await repairIndex(context, name, subject);
  });
  await Promise.all(checks);
  return { open: open - closed, held, tripped };
}

/** A read corrects an entry that it finds wrong, but does not fail for it: Redis may be refusing writes. */
async function repairIndex(context: AdminContext, name: string, subject: string): Promise<void> {
  await reindex(context, name, subject).catch((err) => {
    context.runtime.events.log('debug', { err, name }, 'An entry in the index of open circuits was not corrected');
  });
}
