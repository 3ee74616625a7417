// The override index lists what operators have set, so that it can be found with no scan. Each entry is a "mark".
import type { Runtime } from '../../client/fleet/runtime.js';
import { encode } from '../../client/redis/keys.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import type { AdminContext } from './context.js';
import { changedNothing } from './errors.js';
import { type RangeQuery, readRange } from './ranges.js';

/** A hold, override or ban. It is stored with the policy's state, so on Cluster it is in another slot than the index. */
export interface IndexEntry {
  policy: string;
  what: 'hold' | 'all-subjects' | 'subject';
  subject: string | undefined;
}

/** When the state lapses: `null` for never, and `undefined` if there is none. */
export type Lapse = number | null | undefined;

/** Each round is lost only to another operator's change, whose own rounds then finish the work. */
const MAX_ROUNDS = 5;

export function indexKeys({ fleetKeys: keys }: Runtime): string[] {
  return [keys.marks, keys.markExpiry, keys.names, keys.seen];
}

async function writeEntry(context: AdminContext, { policy, what, subject }: IndexEntry, lapse: Lapse): Promise<void> {
  const mark = `${policy}:${what}${subject === undefined ? '' : `:${encode(subject)}`}`;
  const args = { policy, mark, set: lapse !== undefined, expiresAt: lapse ?? undefined };
  await context.store.call(scripts.fleetMark, indexKeys(context.runtime), 0, args);
}

/** Goes before a change that sets state, so that a crash in between leaves a spare entry, never unlisted state. */
export async function addToIndex(context: AdminContext, indexed: IndexEntry): Promise<void> {
  await writeEntry(context, indexed, null).catch(changedNothing);
}

/**
 * Goes after any change. It reads the state again after writing the entry, so that when changes race, whichever
 * writes the entry last leaves it true.
 */
export async function updateIndex(
  context: AdminContext,
  indexed: IndexEntry,
  read: () => Promise<Lapse>,
): Promise<void> {
  let lapse = await read();
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const written = lapse;
    await writeEntry(context, indexed, written);
    lapse = await read();
    if (lapse === written) return;
  }
  await writeEntry(context, indexed, null);
}

/** A page of the subjects that may have such state. Only the state itself says whether they do. */
export async function indexedSubjects(
  context: AdminContext,
  { policy, what }: Omit<IndexEntry, 'subject'>,
  query: RangeQuery,
): Promise<{ subjects: string[]; nextCursor: string | null }> {
  const { entries, nextCursor } = await readRange(
    context,
    context.runtime.fleetKeys.marks,
    `${policy}:${what}:`,
    query,
  );
  return { subjects: entries.map(decodeURIComponent), nextCursor };
}
