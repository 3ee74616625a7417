// The sorted sets that let operators list things without a scan of the keyspace: how to page through one, and how
// to keep `marks` true. That index has a mark for each thing that an operator has set:
//
//   <kind>:<name>:patch                 written with the patch itself, in patches.ts
//   breaker:<name>:hold[:<subject>]     a trip or bypass
//   breaker:<name>:all-subjects         a trip or bypass of the subjects alone
//   limiter:<name>:subject:<subject>    an override or ban
//   limiter:<name>:plan:<subject>       an assigned plan
//
// On Cluster the state is in another slot than its mark, so the two are written one after the other. A mark only says
// where to look. There may be a spare one, but none is ever missing.
import { ConfigError } from '../../client/core/errors.js';
import type { PolicyKind } from '../../client/core/events.js';
import { checkSubject } from '../../client/core/validate.js';
import { policyId } from '../../client/fleet/keys.js';
import { encode } from '../../client/redis/keys.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import type { AdminContext } from './context.js';
import { changedNothing } from './errors.js';
import { DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE } from './schemas.js';

/** A colon and the last member of a page. The colon keeps the cursor of an empty member from being empty. */
const CURSOR = /^:[A-Za-z0-9_.%:-]*$/;
/** Sorts after every character of an encoded name. */
const LAST_CHARACTER = '~';
/** A round is lost only to another operator's change, whose own rounds then finish the work. */
const MAX_ROUNDS = 5;

export interface RangeQuery {
  cursor?: string | undefined;
  limit?: number | undefined;
  /** For `readSubjectRange`: how the subjects start. */
  prefix?: string | undefined;
}

export interface Range {
  /** Still encoded, and without the prefix. */
  members: string[];
  nextCursor: string | null;
}

/** One page of the members that start with `prefix`, in lexical order. */
export async function readRange(context: AdminContext, key: string, prefix: string, query: RangeQuery): Promise<Range> {
  const { cursor, limit = DEFAULT_PAGE_SIZE } = query;
  if (cursor !== undefined && !CURSOR.test(cursor)) throw badCursor();
  const found = await context.store.call(scripts.fleetReadRange, [key], 0, {
    min: cursor === undefined ? `[${prefix}` : `(${prefix}${cursor.slice(1)}`,
    max: `(${prefix}${LAST_CHARACTER}`,
    count: limit + 1,
  });
  const members = found.slice(0, limit).map((member) => String(member).slice(prefix.length));
  return rangeOf(members, found.length > limit);
}

/** The same, for members that are subjects, of which the query may want only some. */
export async function readSubjectRange(
  context: AdminContext,
  key: string,
  prefix: string,
  query: RangeQuery,
): Promise<Range> {
  const start = query.prefix ? encode(checkSubject(query.prefix, 'prefix')) : '';
  const { cursor, limit } = query;
  if (cursor !== undefined && !cursor.startsWith(`:${start}`)) throw badCursor();
  const rest = await readRange(context, key, prefix + start, {
    limit,
    cursor: cursor && `:${cursor.slice(1 + start.length)}`,
  });
  return rangeOf(
    rest.members.map((member) => start + member),
    rest.nextCursor !== null,
  );
}

export function rangeOf(members: string[], hasMore: boolean): Range {
  return { members, nextCursor: hasMore ? `:${members.at(-1)}` : null };
}

/** All the members that start with `prefix`, a page at a time. */
export async function* readAllPages(context: AdminContext, key: string, prefix = ''): AsyncGenerator<string[]> {
  let cursor: string | undefined;
  do {
    const { members, nextCursor } = await readRange(context, key, prefix, { cursor, limit: MAX_PAGE_SIZE });
    yield members;
    cursor = nextCursor ?? undefined;
  } while (cursor !== undefined);
}

export function badCursor(): ConfigError {
  return new ConfigError('cursor', 'must be the nextCursor of an earlier page');
}

export interface Mark {
  kind: PolicyKind;
  name: string;
  what: 'patch' | 'hold' | 'all-subjects' | 'subject' | 'plan';
  subject?: string | undefined;
}

/** When the marked state ends: `null` for never, and `undefined` if there is no such state. */
type MarkExpiry = number | null | undefined;

function formatMark({ kind, name, what, subject }: Mark): string {
  const mark = `${policyId(kind, name)}:${what}`;
  return subject === undefined ? mark : `${mark}:${encode(subject)}`;
}

export function parseMark(text: string): Mark {
  const [kind, name, what, subject] = text.split(':').map(decodeURIComponent);
  return { kind, name, what, subject } as Mark;
}

/** How the marks of subjects begin, given a mark with no subject. */
export function subjectsPrefix(mark: Mark): string {
  return `${formatMark(mark)}:`;
}

/** One page of the subjects that have a mark like this one. */
export function readMarkedSubjects(context: AdminContext, mark: Mark, query: RangeQuery): Promise<Range> {
  return readSubjectRange(context, context.runtime.fleetKeys.marks, subjectsPrefix(mark), query);
}

/** The keys of a script that writes a mark. A mark also keeps its policy listed, though nobody declares it. */
export function markKeys({ runtime }: AdminContext): string[] {
  const { marks, markExpiry, names, seen } = runtime.fleetKeys;
  return [marks, markExpiry, names, seen];
}

async function writeMark(context: AdminContext, mark: Mark, expiry: MarkExpiry): Promise<void> {
  await context.store.call(scripts.fleetMark, markKeys(context), 0, {
    policy: policyId(mark.kind, mark.name),
    mark: formatMark(mark),
    set: expiry !== undefined,
    expiresAt: expiry ?? undefined,
  });
}

/** Call this before you set state, so that a crash in between leaves a spare mark, and never state without one. */
export async function addMark(context: AdminContext, mark: Mark): Promise<void> {
  await writeMark(context, mark, null).catch(changedNothing);
}

/**
 * Call this after any change. It reads the state again after it has written the mark, so that when changes race,
 * whichever writes last leaves the mark true.
 */
export async function updateMark(
  context: AdminContext,
  mark: Mark,
  readExpiry: () => Promise<MarkExpiry>,
): Promise<void> {
  let expiry = await readExpiry();
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const written = expiry;
    await writeMark(context, mark, written);
    expiry = await readExpiry();
    if (expiry === written) return;
  }
  await writeMark(context, mark, null);
}

/** The expiry of a mark that stands for several things: that of the one that lasts longest. */
export function lastExpiry(things: readonly { expiresAt?: number | null | undefined }[]): MarkExpiry {
  if (things.length === 0) return undefined;
  const last = Math.max(...things.map(({ expiresAt }) => expiresAt ?? Infinity));
  return last === Infinity ? null : last;
}
