import type { Runtime } from '../fleet/runtime.js';
import { encode } from '../redis/keys.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Desk } from './desk.js';
import { changedNothing } from './errors.js';
import { type RangeQuery, readRange } from './ranges.js';

/** Operator state that lives beside the policy's own, and so on Cluster in another slot than its mark. */
export interface Marked {
  policy: string;
  what: 'hold' | 'subject';
  subject: string | undefined;
}

/** When the state lapses: `null` for never, and `undefined` if there is none. */
export type Lapse = number | null | undefined;

/** Each round is lost only to another operator's change, whose own rounds then finish the work. */
const MAX_ROUNDS = 5;

export function markKeys({ fleetKeys: keys }: Runtime): string[] {
  return [keys.marks, keys.markExpiry, keys.names, keys.seen];
}

async function writeMark(desk: Desk, { policy, what, subject }: Marked, lapse: Lapse): Promise<void> {
  const mark = `${policy}:${what}${subject === undefined ? '' : `:${encode(subject)}`}`;
  const args = { policy, mark, set: lapse !== undefined, expiresAt: lapse ?? undefined };
  await desk.store.call(scripts.fleetMark, markKeys(desk.runtime), 0, args);
}

/** Goes before a change that sets state, so that a crash in between leaves a spare mark, never unlisted state. */
export async function addMark(desk: Desk, marked: Marked): Promise<void> {
  await writeMark(desk, marked, null).catch(changedNothing);
}

/**
 * Goes after any change. It reads the state again after writing the mark, so that when changes race, whichever
 * writes the mark last leaves it true.
 */
export async function settleMark(desk: Desk, marked: Marked, read: () => Promise<Lapse>): Promise<void> {
  let lapse = await read();
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const written = lapse;
    await writeMark(desk, marked, written);
    lapse = await read();
    if (lapse === written) return;
  }
  await writeMark(desk, marked, null);
}

/** A page of the subjects that may have such state. Only the state itself says whether they do. */
export async function markedSubjects(
  desk: Desk,
  { policy, what }: Omit<Marked, 'subject'>,
  query: RangeQuery,
): Promise<{ subjects: string[]; nextCursor: string | null }> {
  const { entries, nextCursor } = await readRange(desk, desk.runtime.fleetKeys.marks, `${policy}:${what}:`, query);
  return { subjects: entries.map(decodeURIComponent), nextCursor };
}
