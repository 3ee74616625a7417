// Trips, bypasses and resets circuits. A command has two steps: `send…` changes the circuit, and `finish…` then brings
// the indexes up to date. The caller audits both. The breaker need not be declared.
import { ALL_SUBJECTS_TTL_MS } from '../../client/breaker/all-subjects.js';
import { reindex } from '../../client/breaker/open-index.js';
import { describeHold, inForce } from '../../client/breaker/record.js';
import * as script from '../../client/breaker/script.js';
import { SwitchgearError } from '../../client/core/errors.js';
import type { BreakerState } from '../../client/core/events.js';
import { delay } from '../../client/core/timers.js';
import { type CircuitTarget, readAllSubjects, readCircuit, readListedSubjects } from './circuits.js';
import type { AdminContext } from './context.js';
import { changedNothing } from './errors.js';
import { addMark, type Mark, updateMark } from './indexes.js';
import { type Hold, MAX_PAGE_SIZE } from './schemas.js';

type Command = script.Command;

export interface HoldTarget extends CircuitTarget {
  /** The breaker's subjects, without the breaker. Only stored data and export files have such a hold. */
  allSubjects?: boolean | undefined;
}

/** What a command replaced. */
interface Replaced {
  state?: BreakerState;
  hold: Hold | null;
}

/** The target's own hold, if one is in force. */
export async function readHold(context: AdminContext, target: HoldTarget): Promise<Hold | null> {
  if (!target.allSubjects) return (await readCircuit(context, target)).status.hold;
  const { runtime, store } = context;
  const all = await script.readAllSubjects(store, script.allSubjectsKey(runtime, target.name));
  return describeHold(inForce(all?.hold, runtime.now()));
}

/** Changes one target. Throws `CONFLICT` if its hold is not the expected one. */
export async function sendCommand(context: AdminContext, target: HoldTarget, command: Command): Promise<Replaced> {
  const { name, subject, allSubjects } = target;
  const mayExpectBreakersHold = subject !== undefined && command.expectedHold;
  const all = mayExpectBreakersHold ? await readAllSubjects(context, name).catch(changedNothing) : undefined;
  if (command.action !== 'reset') await addMark(context, markOf(target));
  try {
    if (allSubjects) return await changeAllSubjects(context, name, command);
    return await changeCircuit(context, target, { ...command, inheritedHold: all?.hold });
  } catch (error) {
    // After a conflict, the mark that was just added would count as a hold with no end.
    if (error instanceof SwitchgearError) await updateHoldMark(context, target).catch(changedNothing);
    throw error;
  }
}

/** For a target that covers many subjects, this also waits until no replica relies on what it read before. */
export async function finishCommand(context: AdminContext, target: HoldTarget): Promise<void> {
  const { name, subject } = target;
  await Promise.all([
    subject === undefined ? delay(ALL_SUBJECTS_TTL_MS + 1) : reindex(context, name, subject),
    updateHoldMark(context, target),
  ]);
}

/** Changes a whole breaker. If there is a hold on its subjects alone, that is the hold that the command replaces. */
export async function sendBreakerCommand(context: AdminContext, name: string, command: Command): Promise<Replaced> {
  const subjectsHold = await readHold(context, { name, allSubjects: true }).catch(changedNothing);
  let { expectedHold } = command;
  if (subjectsHold && expectedHold !== undefined) {
    const isExpected = expectedHold?.type === subjectsHold.type && expectedHold.since === subjectsHold.since;
    if (!isExpected) throw conflict(subjectsHold);
    expectedHold = await readHold(context, { name }).catch(changedNothing);
  }
  const replaced = await sendCommand(context, { name }, { ...command, expectedHold });
  return { ...replaced, hold: subjectsHold ?? replaced.hold };
}

/**
 * Follows `sendBreakerCommand`, and ends a hold on the subjects alone. With `subjectsReset`, it also sends that to each
 * subject, and gives the number of holds that this cleared.
 */
export async function finishBreakerCommand(
  context: AdminContext,
  name: string,
  subjectsReset: Command | undefined,
): Promise<number | undefined> {
  const subjects = { name, allSubjects: true };
  if (subjectsReset || (await readHold(context, subjects))) {
    await changeAllSubjects(context, name, { action: 'reset', resetsSubjects: subjectsReset !== undefined });
    await updateHoldMark(context, subjects);
  }
  const [clearedHolds] = await Promise.all([
    subjectsReset && resetListedSubjects(context, name, subjectsReset),
    finishCommand(context, { name }),
  ]);
  return clearedHolds;
}

async function resetListedSubjects(context: AdminContext, name: string, reset: Command): Promise<number> {
  let clearedHolds = 0;
  let cursor: string | undefined;
  do {
    const page = await readListedSubjects(context, name, { cursor, limit: MAX_PAGE_SIZE });
    const resets = page.subjects.map(async ({ subject, isListedAsHeld }) => {
      const target = { name, subject };
      const { hold } = await changeCircuit(context, target, reset);
      if (hold) clearedHolds++;
      await Promise.all([reindex(context, name, subject), isListedAsHeld && updateHoldMark(context, target)]);
    });
    await Promise.all(resets);
    cursor = page.nextCursor ?? undefined;
  } while (cursor !== undefined);
  return clearedHolds;
}

/** The client's own breakers follow before this resolves. */
async function changeCircuit(context: AdminContext, target: CircuitTarget, command: Command): Promise<Replaced> {
  const { name, subject } = target;
  const { found, made } = await script.command(context, target, command);
  if (made.length === 0) throw conflict(found.hold ?? command.inheritedHold);
  for (const each of made) context.runtime.messages.emit('ownCircuit', { ...each, type: 'breaker', name, subject });
  return { state: found.state, hold: describeHold(found.hold) };
}

/** The client's own breakers follow before this resolves. */
async function changeAllSubjects(context: AdminContext, name: string, command: Command): Promise<Replaced> {
  const { found, record } = await script.commandAll(context, name, command);
  if (record === undefined) throw conflict(found);
  context.runtime.messages.emit('allSubjects', { type: 'subjects', name, record });
  return { hold: describeHold(found) };
}

function conflict(hold: { type: string; since: number; by?: string | null | undefined } | undefined): SwitchgearError {
  const by = hold?.by ? ` by ${JSON.stringify(hold.by)}` : '';
  const found = hold ? `a ${hold.type}${by} since ${new Date(hold.since).toISOString()}` : 'no hold';
  return new SwitchgearError(
    'CONFLICT',
    `The hold is not the expected one, so nothing was changed. There is now ${found}`,
  );
}

function markOf({ name, subject, allSubjects }: HoldTarget): Mark {
  return { kind: 'breaker', name, what: allSubjects ? 'all-subjects' : 'hold', subject };
}

function updateHoldMark(context: AdminContext, target: HoldTarget): Promise<void> {
  return updateMark(context, markOf(target), async () => (await readHold(context, target))?.expiresAt);
}
