// Changes holds, and keeps the indexes in step. The caller audits the change.

import { ALL_SUBJECTS_TTL_MS } from '../../client/breaker/all-subjects.js';
import { reindex } from '../../client/breaker/open-index.js';
import { SwitchgearError } from '../../client/core/errors.js';
import { delay } from '../../client/core/timers.js';
import { policyId } from '../../client/fleet/keys.js';
import * as circuits from './breaker-calls.js';
import { candidateSubjects } from './breaker-subjects.js';
import type { AdminContext } from './context.js';
import { changedNothing } from './errors.js';
import { addToIndex, type IndexEntry, updateIndex } from './override-index.js';
import { sweepRange } from './ranges.js';
import { type BreakerChange, type Hold, MAX_PAGE_SIZE } from './schemas.js';

/** A breaker, one of its subjects, or its subjects alone. Only stored data and export files hold the last. */
export interface HoldTarget extends circuits.Target {
  allSubjects?: boolean | undefined;
}

function markOf({ name, subject, allSubjects }: HoldTarget): IndexEntry {
  return { policy: policyId('breaker', name), what: allSubjects ? 'all-subjects' : 'hold', subject };
}

/** The target's own hold, if one is in force. */
export async function readHold(context: AdminContext, target: HoldTarget): Promise<Hold | null> {
  if (target.allSubjects) return circuits.subjectsOnlyHold(context, target.name);
  return (await circuits.inspect(context, target)).status.hold;
}

function updateMark(context: AdminContext, target: HoldTarget): Promise<void> {
  return updateIndex(context, markOf(target), async () => (await readHold(context, target))?.expiresAt);
}

/** Makes the change. `concludeCommand` must follow. Neither needs the breaker to be declared. */
export async function applyCommand(
  context: AdminContext,
  target: HoldTarget,
  command: circuits.Command,
): Promise<circuits.Replaced> {
  const { name, subject, allSubjects } = target;
  const mayInherit = subject !== undefined && command.expectedHold;
  const all = mayInherit ? await circuits.inspectAll(context, name).catch(changedNothing) : undefined;
  if (command.action !== 'reset') await addToIndex(context, markOf(target));
  try {
    if (allSubjects) return await circuits.commandAll(context, name, command);
    return await circuits.command(context, target, { ...command, inheritedHold: all?.hold });
  } catch (error) {
    // After a conflict, the mark just written would count as a hold with no end.
    if (error instanceof SwitchgearError) await updateMark(context, target).catch(changedNothing);
    throw error;
  }
}

/** As `applyCommand`, for a whole breaker. A hold on its subjects alone counts as the one that is replaced. */
export async function applyToBreaker(
  context: AdminContext,
  name: string,
  command: circuits.Command,
): Promise<circuits.Replaced> {
  const subjects = { name, allSubjects: true };
  const subjectsHold = await readHold(context, subjects).catch(changedNothing);
  let { expectedHold } = command;
  if (subjectsHold && expectedHold !== undefined) {
    const isExpected = expectedHold?.type === subjectsHold.type && expectedHold.since === subjectsHold.since;
    if (!isExpected) throw circuits.conflict(subjectsHold);
    expectedHold = await readHold(context, { name }).catch(changedNothing);
  }
  const replaced = await applyCommand(context, { name }, { ...command, expectedHold });
  return { ...replaced, hold: subjectsHold ?? replaced.hold };
}

/** Brings the indexes up to date. For more than one subject, it also waits until no replica trusts an older read. */
export async function concludeCommand(context: AdminContext, target: HoldTarget): Promise<void> {
  const { name, subject } = target;
  await Promise.all([
    subject === undefined ? delay(ALL_SUBJECTS_TTL_MS + 1) : reindex(context, name, subject),
    updateMark(context, target),
  ]);
}

/** Follows `applyToBreaker`, and ends a hold on the subjects alone. Given a reset for them, it also resets each. */
export async function concludeForBreaker(
  context: AdminContext,
  name: string,
  subjectsReset: circuits.Command | undefined,
): Promise<Pick<BreakerChange, 'clearedSubjectHolds'>> {
  const subjects = { name, allSubjects: true };
  if (subjectsReset || (await readHold(context, subjects))) {
    await circuits.commandAll(context, name, { action: 'reset', resetsSubjects: subjectsReset !== undefined });
    await updateMark(context, subjects);
  }
  const [clearedSubjectHolds] = await Promise.all([
    subjectsReset && resetSubjects(context, name, subjectsReset),
    concludeCommand(context, { name }),
  ]);
  return clearedSubjectHolds === undefined ? {} : { clearedSubjectHolds };
}

/** Gives the number of holds cleared. */
async function resetSubjects(context: AdminContext, name: string, reset: circuits.Command): Promise<number> {
  let cleared = 0;
  let cursor: string | undefined;
  do {
    const page = await candidateSubjects(context, name, { cursor, limit: MAX_PAGE_SIZE });
    const resets = page.subjects.map(async ({ subject, isMarked }) => {
      const { hold } = await circuits.command(context, { name, subject }, reset);
      if (hold) cleared++;
      await Promise.all([reindex(context, name, subject), isMarked && updateMark(context, { name, subject })]);
    });
    await Promise.all(resets);
    cursor = page.nextCursor ?? undefined;
  } while (cursor !== undefined);
  return cleared;
}

/** Every hold in force on any breaker. */
export async function everyHold(context: AdminContext): Promise<(HoldTarget & { hold: Hold })[]> {
  const found: (HoldTarget & { hold: Hold })[] = [];
  for await (const marks of sweepRange(context, context.runtime.fleetKeys.marks, 'breaker:')) {
    const page = marks.map(async (mark) => {
      const [name = '', what, subject] = mark.split(':').map(decodeURIComponent);
      if (what !== 'hold' && what !== 'all-subjects') return [];
      const target = { name, subject, allSubjects: what === 'all-subjects' };
      const hold = await readHold(context, target);
      return hold ? [{ ...target, hold }] : [];
    });
    found.push(...(await Promise.all(page)).flat());
  }
  return found;
}
