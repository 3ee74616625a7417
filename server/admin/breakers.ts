// Operators' actions on a breaker. circuits.ts does the reading, and holds.ts the writing.
import { type BreakerSettings, breakerKind, breakerOptionsWithDefaults } from '../../client/breaker/options.js';
import { describeHold } from '../../client/breaker/record.js';
import { ConfigError } from '../../client/core/errors.js';
import { audited } from './audit.js';
import { findPolicy, type StoredPolicy } from './catalog.js';
import { countSubjects, isTripOver, readAllSubjects, readCircuit } from './circuits.js';
import { type AdminContext, splitOptions } from './context.js';
import { changedNothing } from './errors.js';
import {
  closeAfterTrip,
  finishBreakerCommand,
  finishCommand,
  type SubjectHoldCounts,
  sendBreakerCommand,
  sendCommand,
} from './holds.js';
import { type AdminKind, describePolicy } from './policy.js';
import { type BreakerChange, type BreakerDetail, type BreakerInfo, HoldBody, NoFields, ResetBody } from './schemas.js';

/** How much is read for a breaker in a list, and for one by itself. For `sampleSize`, see `countSubjects`. */
const IN_A_LIST = { historyLength: 0, sampleSize: 8 };
const IN_DETAIL = { historyLength: 100, sampleSize: 100 };

export const breakers: AdminKind<BreakerSettings> = {
  ...breakerKind,
  name: 'breaker',
  withDefaults: ({ options }) => breakerOptionsWithDefaults(options),
};

export async function getBreaker(context: AdminContext, name: string, options: unknown): Promise<BreakerDetail> {
  const [subject] = splitOptions(options, 'subject', NoFields);
  return breakerDetail(context, await findPolicy(context, 'breaker', name), subject);
}

export async function breakerInfo(context: AdminContext, policy: StoredPolicy): Promise<BreakerInfo> {
  const { history: _, ...info } = await breakerDetail(context, policy, undefined, IN_A_LIST);
  return info;
}

export async function breakerDetail(
  context: AdminContext,
  policy: StoredPolicy,
  subject?: string,
  { historyLength, sampleSize } = IN_DETAIL,
): Promise<BreakerDetail> {
  const { name } = policy;
  const readingAll = readAllSubjects(context, name);
  const readingCircuit =
    subject === undefined
      ? readCircuit(context, { name }, { historyLength })
      : readingAll.then((all) => readCircuit(context, { name, subject }, { historyLength, all }));
  const [all, circuit, counts] = await Promise.all([
    readingAll,
    readingCircuit,
    countSubjects(context, name, sampleSize),
  ]);
  const { degraded: _, ...status } = circuit.status;
  return {
    ...status,
    ...describePolicy(context, breakers, policy).info,
    stored: circuit.stored,
    outage: circuit.outage,
    ...(isTripOver(circuit.status, policy) && { state: 'closed', outage: null }),
    history: circuit.history,
    // While the breaker is bypassed, only a subject's own trip keeps it open.
    openSubjects: all.hold?.type === 'bypass' ? counts.tripped : counts.open,
    heldSubjects: counts.held,
    allSubjectsHold: describeHold(all.hold),
  };
}

/** Trips, bypasses or resets a breaker, or one of its subjects. */
export async function commandBreaker(
  context: AdminContext,
  action: 'trip' | 'bypass' | 'reset',
  name: string,
  options: unknown,
): Promise<BreakerChange> {
  const [subject, fields] = splitOptions(options, 'subject', action === 'reset' ? ResetBody : HoldBody);
  // Each hold that is ended gets a record of its own, so the list is left out of this one.
  const { expectedSubjectHolds, ...body } = fields as HoldBody & ResetBody;
  const { allSubjects = false, ...request } = body;
  if (allSubjects && subject !== undefined) throw new ConfigError('allSubjects', 'cannot be given with a subject');
  if (expectedSubjectHolds && !allSubjects) throw new ConfigError('expectedSubjectHolds', 'needs allSubjects');
  const command = { ...request, action, by: context.actor };
  const resetsSubjects = allSubjects && action === 'reset';
  const summarise = ({ state, hold, openSubjects, heldSubjects }: BreakerDetail): Record<string, unknown> =>
    resetsSubjects ? { state, hold, openSubjects, heldSubjects } : { state, hold };

  const policy = await findPolicy(context, 'breaker', name);
  const before = await breakerDetail(context, policy, subject);
  const change = { action, kind: 'breaker', name, subject, body, before: summarise(before) } as const;
  return audited(context, change, async (record) => {
    if (subject === undefined) await closeAfterTrip(context, policy).catch(changedNothing);
    const replaced =
      subject === undefined
        ? await sendBreakerCommand(context, name, command)
        : await sendCommand(context, { name, subject }, command);
    record.outcome = 'applied';
    // What the command found is newer than `before`, but leaves out a hold that the subject had from its breaker.
    if (replaced.hold || !before.hold?.allSubjects) record.before = summarise({ ...before, ...replaced });

    let subjectHolds: SubjectHoldCounts | undefined;
    if (subject === undefined) {
      const subjectsReset = resetsSubjects ? { reason: body.reason, expectedSubjectHolds } : undefined;
      subjectHolds = await finishBreakerCommand(context, name, subjectsReset);
    } else {
      await finishCommand(context, { name, subject });
    }
    const after = await breakerDetail(context, policy, subject);
    record.after = summarise(after);
    return { ...after, replacedHold: replaced.hold, ...subjectHolds };
  });
}
