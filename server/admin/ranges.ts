import { ConfigError } from '../../client/core/errors.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import type { AdminContext } from './context.js';
import { DEFAULT_PAGE_SIZE } from './schemas.js';

const CURSOR = /^[A-Za-z0-9_.%:-]+$/;
/** Sorts after every character of an encoded name. */
const LAST_CHARACTER = '~';
const SWEEP_SIZE = 500;

interface Range {
  entries: string[];
  nextCursor: string | null;
}

export interface RangeQuery {
  cursor?: string | undefined;
  limit?: number | undefined;
}

/** A page of the members of a lexical index that start with `prefix`, each without the prefix. */
export async function readRange(context: AdminContext, key: string, prefix: string, query: RangeQuery): Promise<Range> {
  const { cursor, limit = DEFAULT_PAGE_SIZE } = query;
  // A cursor starts with a colon, since the member that is the prefix itself would give an empty one.
  if (cursor !== undefined && !(cursor.startsWith(':') && CURSOR.test(cursor))) throw badCursor();
  const min = cursor === undefined ? `[${prefix}` : `(${prefix}${cursor.slice(1)}`;
  const range = { min, max: `(${prefix}${LAST_CHARACTER}`, count: limit + 1 };
  const members = await context.store.call(scripts.fleetReadRange, [key], 0, range);
  const entries = members.slice(0, limit).map((member) => String(member).slice(prefix.length));
  return { entries, nextCursor: members.length > limit ? `:${entries.at(-1)}` : null };
}

/** Every such member, a page at a time. */
export async function* sweepRange(context: AdminContext, key: string, prefix: string): AsyncGenerator<string[]> {
  let cursor: string | undefined;
  do {
    const { entries, nextCursor } = await readRange(context, key, prefix, { cursor, limit: SWEEP_SIZE });
    yield entries;
    cursor = nextCursor ?? undefined;
  } while (cursor !== undefined);
}

export function badCursor(): ConfigError {
  return new ConfigError('cursor', 'must be the nextCursor of an earlier page');
}
