// Finds and counts a breaker's subjects. The indexes say where to look, and the records say what is so.

import { reindex } from '../../client/breaker/open-index.js';
import { count, indexKeys } from '../../client/breaker/script.js';
import { validate } from '../../client/core/validate.js';
import { policyId } from '../../client/fleet/keys.js';
import * as circuits from './breaker-calls.js';
import { findEntry } from './catalog.js';
import type { AdminContext } from './context.js';
import { indexedSubjects } from './override-index.js';
import { type RangeQuery, readRange } from './ranges.js';
import { type BreakerSubject, DEFAULT_PAGE_SIZE, type HeldSubject, type Page, PageQuery } from './schemas.js';

interface Candidate {
  subject: string;
  /** The override index has it as held. */
  isMarked: boolean;
  /** The index of open circuits has it. */
  isIndexed: boolean;
}

/** A page of the subjects that either index lists, in the order of their encoded names. */
export async function candidateSubjects(
  context: AdminContext,
  name: string,
  query: RangeQuery,
): Promise<{ subjects: Candidate[]; nextCursor: string | null }> {
  const { runtime } = context;
  const { limit = DEFAULT_PAGE_SIZE } = query;
  const [open, held] = await Promise.all([
    readRange(context, indexKeys(runtime, name)[0], '', query),
    readRange(context, runtime.fleetKeys.marks, `${policyId('breaker', name)}:hold:`, query),
  ]);
  const [indexed, marked] = [new Set(open.entries), new Set(held.entries)];
  const both = [...new Set([...indexed, ...marked])].sort();
  const page = both.slice(0, limit);
  const hasMore = both.length > limit || open.nextCursor !== null || held.nextCursor !== null;
  return {
    subjects: page.map((entry) => {
      return { subject: decodeURIComponent(entry), isMarked: marked.has(entry), isIndexed: indexed.has(entry) };
    }),
    nextCursor: hasMore ? `:${page.at(-1)}` : null,
  };
}

/** A read corrects an entry that it finds wrong, but does not fail for it: Redis may be refusing writes. */
async function repair(context: AdminContext, name: string, subject: string): Promise<void> {
  await reindex(context, name, subject).catch((err) => {
    context.runtime.events.log('debug', { err, name }, 'An entry in the index of open circuits was not corrected');
  });
}

export async function listSubjects(
  context: AdminContext,
  name: string,
  query: PageQuery,
): Promise<Page<BreakerSubject>> {
  validate(PageQuery, query);
  await findEntry(context, 'breaker', name);
  const [{ subjects, nextCursor }, all] = await Promise.all([
    candidateSubjects(context, name, query),
    circuits.inspectAll(context, name),
  ]);
  const found = subjects.map(async ({ subject, isIndexed }) => {
    const { status, own, outage } = await circuits.inspect(context, { name, subject }, 0, all);
    const isOpen = own.state !== 'closed';
    if (isOpen !== isIndexed) await repair(context, name, subject);
    const { state, since, lastTrip, hold } = status;
    return isOpen || own.hold ? [{ subject, state, since, lastTrip, outage, hold }] : [];
  });
  return { items: (await Promise.all(found)).flat(), nextCursor, now: context.runtime.now() };
}

export async function listHolds(context: AdminContext, name: string, query: PageQuery): Promise<Page<HeldSubject>> {
  validate(PageQuery, query);
  const { id } = await findEntry(context, 'breaker', name);
  const { subjects, nextCursor } = await indexedSubjects(context, { policy: id, what: 'hold' }, query);
  const found = subjects.map(async (subject) => {
    const { state, hold } = (await circuits.inspect(context, { name, subject })).status;
    return hold ? [{ subject, state, hold }] : [];
  });
  return { items: (await Promise.all(found)).flat(), nextCursor, now: context.runtime.now() };
}

/**
 * How many subjects are not closed, how many are held, and how many are both. It takes one script call, and a read for
 * each of up to `sampleSize` open subjects, picked at random, so that a wrong entry does not last.
 */
export async function countSubjects(
  context: AdminContext,
  name: string,
  sampleSize: number,
): Promise<{ open: number; held: number; tripped: number }> {
  const { open, held, tripped, sample } = await count(context, name, sampleSize);
  const checks = sample.map(async (subject) => {
    // Where a subject's node is down, the index is the best that is known.
    const found = await circuits.inspect(context, { name, subject }).catch(() => undefined);
    if (found?.own.state !== 'closed') return false;
    await repair(context, name, subject);
    return true;
  });
  return { open: open - (await Promise.all(checks)).filter(Boolean).length, held, tripped };
}
