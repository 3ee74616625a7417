// The changes that the page offers for a breaker: trip, bypass and reset.
import type { BreakerInfo, Hold } from '../../../admin/schemas.js';
import { afterResetText, holdOf, subjectsOnlyHold } from '../../../describe/breaker.js';
import type { Target } from '../../../describe/status.js';
import type { Proposal, Trace } from './proposal.js';

const BYPASS_MS = 15 * 60_000;

export const hasSubjects = (info: BreakerInfo): boolean =>
  Boolean(info.counters.subjectCalls || info.openSubjects || info.heldSubjects || subjectsOnlyHold(info));

const HOLD_TRACE: Trace<BreakerInfo> = {
  route: '',
  fingerprintOf: (info) => [holdOf(info)?.type, holdOf(info)?.since],
};

const resetTrace = (target: Target): Trace<BreakerInfo> => ({
  route: '',
  fingerprintOf: (info) => [holdOf(info)?.since, target.allSubjects ? info.openSubjects > 0 : info.state],
});

const calls = ({ subject }: Target): string =>
  subject ? 'these calls' : "this breaker's calls, for every subject that has no hold of its own";

const afterTrip = ({ subject }: Target): string =>
  `A timed trip ends in probes${subject ? ', unless the breaker is held' : ', and each subject is back in its own state'}.`;

export const trip = (target: Target, hold: Hold | null = null): Proposal => ({
  target,
  hold,
  verb: 'Trip',
  done: 'Tripped',
  method: 'POST',
  route: '/trip',
  danger: true,
  consequence: `Every replica refuses ${calls(target)}. ${afterTrip(target)}`,
  lasts: { forever: 'Until reset' },
  trace: HOLD_TRACE,
});

const bypass = (target: Target, hold: Hold | null = null): Proposal => ({
  target,
  hold,
  verb: 'Bypass',
  done: 'Bypassed',
  method: 'POST',
  route: '/bypass',
  danger: true,
  consequence: `Every replica lets through ${calls(target)}, even if they fail. The dependency is unprotected.`,
  lasts: { forever: 'Until reset', defaultMs: BYPASS_MS },
  trace: HOLD_TRACE,
});

const reset = (target: Target, hold: Hold | null = null): Proposal => ({
  target,
  hold,
  verb: 'Reset',
  done: 'Reset',
  method: 'POST',
  route: '/reset',
  consequence: target.allSubjects
    ? "The breaker's circuit and every subject's close, and their holds and counts are cleared. Those that still fail open again."
    : 'The circuit closes, and its hold and counts are cleared. If calls still fail, it opens again.',
  trace: resetTrace(target),
});

/** Reset is left out where it would do nothing: it cannot take one subject out of its breaker's hold. */
export function subjectChanges(
  target: Target,
  { hold, stored = true }: { hold: Hold | null; stored?: boolean },
  { allSubjectsHold: breakerHold, now }: BreakerInfo,
): Proposal[] {
  const holds = [trip, bypass].map((make) => ({ ...make(target, hold), breakerHold }));
  if (!stored || hold?.allSubjects) return holds;
  const own = reset(target, hold);
  const after = afterResetText(breakerHold, now);
  return [...holds, after ? { ...own, consequence: `Its hold and counts are cleared. ${after}` } : own];
}

/** Trip, bypass and reset. If some subjects are open or held, a reset can take them in or leave them. */
export function breakerChanges(info: BreakerInfo): Proposal[] {
  const { name, subject, openSubjects, heldSubjects } = info;
  const target = { kind: 'breaker', name, subject } as const;
  const hold = holdOf(info);
  if (subject !== null) return subjectChanges(target, info, info);
  const [holds, own] = [[trip(target, hold), bypass(target, hold)], reset(target, hold)];
  if (openSubjects + heldSubjects === 0) return [...holds, own];
  const consequence = `${own.consequence} Each subject stays in its own state.`;
  const forOwn = { label: 'Only the breaker', change: { ...own, consequence } };
  const all = { ...reset({ ...target, allSubjects: true }, hold), body: { expectedSubjectHolds: [] } };
  const forAll = { label: 'All subjects too', change: { ...all, endsSubjectHolds: true } };
  const forUnheld = {
    label: 'All but those that colleagues hold',
    change: { ...all, consequence: `${all.consequence} A subject that a colleague holds stays as it is.` },
  };
  // Whoever lifts the breaker's hold is unlikely to mean the holds on single subjects.
  const [first, second] = hold && heldSubjects > 0 ? [forOwn, forAll] : [forAll, forOwn];
  return [...holds, { ...first.change, scopes: heldSubjects > 0 ? [first, second, forUnheld] : [first, second] }];
}
