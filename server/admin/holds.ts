// Trips, bypasses and resets circuits. A command has two steps: `send…` changes the circuit, and `finish…` then brings
// the indexes up to date. The caller audits both. The breaker need not be declared.
import { randomUUID } from 'node:crypto';
import { ALL_SUBJECTS_TTL_MS } from '../../client/breaker/all-subjects.js';
import { reindex } from '../../client/breaker/open-index.js';
import { OutageLog } from '../../client/breaker/outages.js';
import {
  type AllSubjectsRecord,
  type CircuitView,
  describeHold,
  inForce,
  type Hold as StoredHold,
} from '../../client/breaker/record.js';
import * as script from '../../client/breaker/script.js';
import { SwitchgearError } from '../../client/core/errors.js';
import type { BreakerState } from '../../client/core/events.js';
import { delay } from '../../client/core/timers.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { audited } from './audit.js';
import type { StoredPolicy } from './catalog.js';
import { type CircuitTarget, isTripOver, readAllSubjects, readCircuit, readListedSubjects } from './circuits.js';
import type { AdminContext } from './context.js';
import { changedNothing } from './errors.js';
import { addMark, type Mark, updateMark } from './indexes.js';
import { type BreakerChange, type Hold, MAX_PAGE_SIZE, type ResetBody } from './schemas.js';

/** An operator's change. A hold with neither `forMs` nor `expiresAt` lasts until it is reset. */
interface Command {
  action: 'trip' | 'bypass' | 'reset';
  forMs?: number | undefined;
  expiresAt?: number | undefined;
  /** When a hold that is being restored began. Default: now. */
  since?: number | undefined;
  reason?: string | undefined;
  by?: string | undefined;
  /** Nothing is changed unless this is the hold in force. `null` expects none. */
  expectedHold?: Pick<Hold, 'type' | 'since'> | null | undefined;
  /** The breaker's hold. It may be expected on a subject that has none of its own. */
  inheritedHold?: StoredHold | undefined;
  /** For a reset of the record of all subjects: each subject's circuit is reset too, at its next call. */
  resetsSubjects?: boolean | undefined;
}

export interface HoldTarget extends CircuitTarget {
  /** The breaker's subjects, without the breaker. Only stored data and export files have such a hold. */
  allSubjects?: boolean | undefined;
}

type SubjectsReset = Pick<ResetBody, 'reason' | 'expectedSubjectHolds'>;

export type SubjectHoldCounts = Pick<BreakerChange, 'clearedSubjectHolds' | 'keptSubjectHolds'>;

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

/** Writes down what `isTripOver` finds, so that the next trip begins an outage of its own and the last keeps its length. */
export async function closeAfterTrip(context: AdminContext, policy: StoredPolicy): Promise<void> {
  const { name } = policy;
  const { status } = await readCircuit(context, { name });
  if (!isTripOver(status, policy)) return;
  const reset = { action: 'reset', reason: 'Its timed trip had ended', expectedHold: null } as const;
  await changeCircuit(context, { name }, reset, status.since ?? undefined);
}

/** Changes a whole breaker. If there is a hold on its subjects alone, that is the hold that the command replaces. */
export async function sendBreakerCommand(context: AdminContext, name: string, command: Command): Promise<Replaced> {
  const subjectsHold = await readHold(context, { name, allSubjects: true }).catch(changedNothing);
  let { expectedHold } = command;
  if (subjectsHold && expectedHold !== undefined) {
    if (!isSameHold(subjectsHold, expectedHold)) throw conflict(subjectsHold);
    expectedHold = await readHold(context, { name }).catch(changedNothing);
  }
  const replaced = await sendCommand(context, { name }, { ...command, expectedHold });
  return { ...replaced, hold: subjectsHold ?? replaced.hold };
}

/**
 * Follows `sendBreakerCommand`, and ends a hold on the subjects alone. With `subjectsReset`, it also resets each
 * subject, and says what became of their holds.
 */
export async function finishBreakerCommand(
  context: AdminContext,
  name: string,
  subjectsReset: SubjectsReset | undefined,
): Promise<SubjectHoldCounts | undefined> {
  const subjects = { name, allSubjects: true };
  if (subjectsReset || (await readHold(context, subjects))) {
    await changeAllSubjects(context, name, { action: 'reset', resetsSubjects: subjectsReset !== undefined });
    await updateHoldMark(context, subjects);
  }
  const [counts] = await Promise.all([
    subjectsReset && resetListedSubjects(context, name, subjectsReset),
    finishCommand(context, { name }),
  ]);
  return counts;
}

async function resetListedSubjects(
  context: AdminContext,
  name: string,
  reset: SubjectsReset,
): Promise<SubjectHoldCounts> {
  const counts = { clearedSubjectHolds: 0, keptSubjectHolds: 0 };
  let cursor: string | undefined;
  do {
    const page = await readListedSubjects(context, name, { cursor, limit: MAX_PAGE_SIZE });
    const resets = page.subjects.map(async ({ subject, isListedAsHeld }) => {
      const target = { name, subject };
      const hold = await resetSubject(context, target, reset);
      if (hold === 'cleared') counts.clearedSubjectHolds++;
      if (hold === 'kept') counts.keptSubjectHolds++;
      await Promise.all([reindex(context, name, subject), isListedAsHeld && updateHoldMark(context, target)]);
    });
    await Promise.all(resets);
    cursor = page.nextCursor ?? undefined;
  } while (cursor !== undefined);
  return counts;
}

/** Gives what became of the subject's hold. The end of a hold is recorded in the subject's own audit trail. */
async function resetSubject(
  context: AdminContext,
  target: { name: string; subject: string },
  { reason, expectedSubjectHolds }: SubjectsReset,
): Promise<'cleared' | 'kept' | 'none'> {
  const { state, hold } = (await readCircuit(context, target)).status;
  if (hold && hold.by !== context.actor && expectedSubjectHolds) {
    const isExpected = expectedSubjectHolds.some(
      (expected) => expected.subject === target.subject && isSameHold(hold, expected),
    );
    if (!isExpected) return 'kept';
  }
  const reset = (): Promise<Replaced> =>
    changeCircuit(context, target, { action: 'reset', reason, by: context.actor, expectedHold: hold });
  try {
    if (!hold) return await reset().then(() => 'none');
    const body = { reason, withAllSubjects: true };
    await audited(
      context,
      { action: 'reset', kind: 'breaker', ...target, body, before: { state, hold } },
      async (record) => {
        await reset();
        record.after = { state: 'closed', hold: null };
      },
    );
    return 'cleared';
  } catch (error) {
    if (!(error instanceof SwitchgearError && error.code === 'CONFLICT')) throw error;
    // A hold that was set since the read is newer than this reset. If the hold ended instead, the circuit is still to close.
    return (await readHold(context, target)) ? 'kept' : resetSubject(context, target, { reason, expectedSubjectHolds });
  }
}

function isSameHold(hold: Hold, expected: Command['expectedHold']): boolean {
  return expected?.type === hold.type && expected.since === hold.since;
}

/**
 * The client's own breakers follow before this resolves. With `tripEndedAt`, the log says that the outage ended then,
 * and not with this command.
 */
async function changeCircuit(
  { runtime, store }: AdminContext,
  { name, subject }: CircuitTarget,
  command: Command,
  tripEndedAt?: number,
): Promise<Replaced> {
  const keys = script.keysOf(runtime.keys.of('breaker', name, subject));
  const args = { name, subject, token: randomUUID(), inherited: command.inheritedHold, ...commandArgs(command) };
  const [foundText, ...changes] = await store.call(scripts.breakerCommand, keys, 0, args);
  const found: Pick<CircuitView, 'state' | 'hold'> = JSON.parse(String(foundText));
  if (changes.length === 0) throw conflict(found.hold ?? command.inheritedHold);
  const outages = new OutageLog({ runtime, store });
  for (const change of script.parseChanges(changes)) {
    runtime.messages.emit('ownCircuit', { ...change, type: 'breaker', name, subject });
    const logged = tripEndedAt === undefined ? change : { ...change, at: tripEndedAt, cause: 'hold-expired' as const };
    outages.noteChange({ name, subject }, logged);
  }
  // The change is made. If the log misses it, a refused call or the circuit's own history makes up for that.
  await outages.flush().catch((err) => runtime.events.log('warn', { err, name }, 'An outage was not logged'));
  return { state: found.state, hold: describeHold(found.hold) };
}

/** The client's own breakers follow before this resolves. */
async function changeAllSubjects({ runtime, store }: AdminContext, name: string, command: Command): Promise<Replaced> {
  const key = script.allSubjectsKey(runtime, name);
  const args = { name, resetsSubjects: command.resetsSubjects, ...commandArgs(command) };
  const [foundText, recordText = ''] = await store.call(scripts.breakerCommandAll, [key], 0, args);
  const found = script.parse<StoredHold>(foundText);
  const record = script.parse<AllSubjectsRecord>(recordText);
  if (record === undefined) throw conflict(found);
  runtime.messages.emit('allSubjects', { type: 'subjects', name, record });
  return { hold: describeHold(found) };
}

/** Lua reads JSON's `null` as a value that is true. */
function commandArgs({ action, forMs, expiresAt, since, reason, by, expectedHold }: Command): object {
  const expected =
    expectedHold === null ? false : expectedHold && { type: expectedHold.type, since: expectedHold.since };
  return { action, forMs, expiresAt, since, reason: reason || undefined, by, expected };
}

function conflict(hold: Hold | StoredHold | undefined): SwitchgearError {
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
