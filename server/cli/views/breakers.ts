import type {
  BreakerChange,
  BreakerDetail,
  BreakerInfo,
  BreakerSubject,
  HeldSubject,
  Hold,
  Page,
  Transition,
} from '../../admin/schemas.js';
import { roughly, timestamp } from '../duration.js';
import { isFailedProbe, isInProbeCycle, isPaused, isProlonged, subjectsOnlyHold } from '../read-outage.js';
import { facts, sections, table } from '../table.js';
import { joined, Line, type Part, quoted, shellWord, styled } from '../text.js';
import { ALL_SUBJECTS, ago, count, counted, notes, nothingStored, policyDetail, signed, titled } from './common.js';

const HISTORY_SHOWN = 10;

const CAUSES: Record<string, string> = {
  'consecutive-failures': 'too many failures in a row',
  failures: 'too many failures in the window',
  'failure-rate': 'failure rate too high',
  'slow-call-rate': 'too many slow calls',
  'retry-after': 'the provider sent Retry-After',
  'probe-failed': 'a probe failed',
  'probe-slow': 'a probe was slow',
  'probes-succeeded': 'probes succeeded',
  'open-elapsed': 'the open period ended',
  'hold-expired': 'the hold expired',
  trip: 'tripped',
  bypass: 'bypassed',
};

export const causeOf = (cause: string): string => CAUSES[cause] ?? cause;

export function stateOf({ state, hold }: Pick<BreakerInfo, 'state' | 'hold'>): Line {
  if (hold?.type === 'bypass') return styled('yellow', 'BYPASSED');
  if (state === 'closed') return styled('green', state);
  return styled(state === 'open' ? 'red' : 'yellow', state.toUpperCase());
}

export function needsAttention({ state, hold, allSubjectsHold, openSubjects, heldSubjects }: BreakerInfo): boolean {
  return state !== 'closed' || (hold ?? allSubjectsHold) !== null || openSubjects + heldSubjects > 0;
}

/** Resetting a mistyped subject leaves a record with nothing else in it. That must not make the subject look real. */
export function isUnknownSubject(circuit: BreakerDetail): boolean {
  const { subject, stored, hold, history, window, consecutiveFailures } = circuit;
  const isOnlyReset = history.length > 0 && history.every(({ cause, from }) => cause === 'reset' && from === 'closed');
  return subject !== null && !hold && (!stored || (isOnlyReset && window.calls + consecutiveFailures === 0));
}

const signedHold = ({ since, ...hold }: Hold, now: number): Line => signed({ ...hold, at: since }, now);

function held(hold: Hold, now: number): Line {
  return Line.of(causeOf(hold.type), hold.allSubjects && ' with all subjects', ' ', signedHold(hold, now));
}

/** A circuit that is not held now, so an operator's trip has ended. */
function describeTrip(trip: BreakerInfo['lastTrip'], now: number): Part {
  if (!trip) return null;
  if (trip.cause === 'trip') return `an operator's trip from ${ago(trip.at, now)} has ended`;
  const culprit = joined([trip.error, trip.replica && `on ${trip.replica}`], ' ');
  return Line.of(`${causeOf(trip.cause)} ${ago(trip.at, now)}`, culprit.printable && Line.of(' (', culprit, ')'));
}

function describeOutage(circuit: Pick<BreakerInfo, 'state' | 'outage' | 'lastTrip'>, now: number): Line {
  const { outage, lastTrip } = circuit;
  return joined(
    [
      describeTrip(outage ?? lastTrip, now),
      outage && outage.failedProbes > 0 && `${counted(outage.failedProbes, 'probe')} failed since`,
      isProlonged(circuit) && "waiting for the provider's Retry-After",
    ],
    '; ',
  );
}

function why(breaker: BreakerInfo): Part {
  const { state, hold, now, consecutiveFailures, retryAfterMs, probes, options } = breaker;
  const coversSubjects = breaker.subject === null && breaker.counters.subjectCalls && !subjectsOnlyHold(breaker);
  if (hold) return Line.of(held(hold, now), Boolean(coversSubjects) && '; this holds its subjects too');
  if (state === 'closed') return consecutiveFailures > 0 && `last ${count(consecutiveFailures)} failed`;
  const progress = `${probes.successes} of ${options?.successesToClose ?? '?'} probes passed`;
  const next = `${isPaused(breaker) ? 'closes' : 'probes'} in ${roughly(retryAfterMs ?? 0)}`;
  return joined([describeOutage(breaker, now), state === 'open' ? next : progress], '; ');
}

function subjectsOf({ allSubjectsHold, openSubjects, heldSubjects, counters, hold }: BreakerInfo): Line {
  const hasSubjects = !hold || Boolean(counters.subjectCalls);
  return joined([
    hasSubjects &&
      allSubjectsHold &&
      styled(allSubjectsHold.type === 'trip' ? 'red' : 'yellow', `ALL ${causeOf(allSubjectsHold.type).toUpperCase()}`),
    openSubjects > 0 && styled('red', `${count(openSubjects)} open`),
    heldSubjects > 0 && styled('yellow', `${count(heldSubjects)} held`),
  ]);
}

function allHeld(hold: Hold | null, now: number): Part {
  return hold && Line.of(`${ALL_SUBJECTS} `, held(hold, now));
}

/** It names the hold, so that pasting it later cannot undo a colleague's newer one. */
function undo(name: string, target: string, { type, since }: Hold): string {
  return `To undo: switchgear reset ${shellWord(name)}${target} --expect-hold ${type}@${since}`;
}

/** Open circuits come first. */
export function breakerTable(breakers: readonly BreakerInfo[], empty = ''): Line[] {
  const rank = (breaker: BreakerInfo): number => (breaker.state === 'open' ? 0 : needsAttention(breaker) ? 1 : 2);
  return table(
    breakers.toSorted((a, b) => rank(a) - rank(b)),
    {
      BREAKER: ({ name }) => name,
      STATE: stateOf,
      SUBJECTS: subjectsOf,
      REPLICAS: ({ replicas }) => count(replicas),
      REFUSED: ({ counters }) => count(counters.refused),
      'WOULD REFUSE': ({ counters }) => Boolean(counters.shadowRefused) && count(counters.shadowRefused),
      WHY: (breaker) => joined([why(breaker), allHeld(subjectsOnlyHold(breaker), breaker.now), notes(breaker)], '; '),
    },
    empty,
  );
}

const noReplicas = ({ replicas }: BreakerInfo): string[] =>
  replicas === 0 ? ['No live replica declares this breaker.'] : [];

/** Where a circuit stands, and how to undo a hold. */
export function breakerSummary(breaker: BreakerInfo): Part[] {
  const { name, subject, now } = breaker;
  const hold = subject === null ? breaker.allSubjectsHold : breaker.hold;
  const target = subject === null || hold?.allSubjects ? '' : ` --subject ${shellWord(subject)}`;
  return [
    Line.of(styled('bold', titled(name, subject)), ' is ', joined([stateOf(breaker), why(breaker)], ': ')),
    subject === null && allHeld(subjectsOnlyHold(breaker), now),
    ...noReplicas(breaker),
    hold && undo(name, target, hold),
  ].filter(Boolean);
}

/** The subjects that a change of the whole breaker has not reached. */
export function subjectsLeft({ name, subject, hold, openSubjects, heldSubjects }: BreakerInfo): Part[] {
  if (subject !== null) return [];
  return [
    heldSubjects > 0 &&
      `It leaves ${counted(heldSubjects, 'subject')} with a hold of its own: switchgear holds ${shellWord(name)}`,
    !hold &&
      openSubjects > 0 &&
      `It leaves ${counted(openSubjects, 'subject')} open. To close all: switchgear reset ${shellWord(name)} --all-subjects`,
  ].filter(Boolean);
}

/** Goes above a list of subjects, if all the others are held too. */
function allSubjectsSummary({ name, allSubjectsHold: hold, now }: BreakerInfo): Part[] {
  return hold ? [Line.of(styled('bold', name), ': ', allHeld(hold, now)), undo(name, '', hold)] : [];
}

export function replacedHolds({ replacedHold: hold, clearedSubjectHolds, now }: BreakerChange, action: string): Part[] {
  const verb = action === 'reset' ? 'Cleared' : 'Replaced';
  return [
    hold && styled('yellow', Line.of(`${verb} the ${hold.type} `, signedHold(hold, now))),
    Boolean(clearedSubjectHolds) &&
      styled('yellow', `Cleared the holds of ${counted(clearedSubjectHolds ?? 0, 'subject')}.`),
  ].filter(Boolean);
}

/** A long outage is one probe cycle after another. Each run of them becomes one row, so that the cause stays in view. */
function foldProbes(history: readonly Transition[]): (Transition & { failedProbes: number })[] {
  const rows: (Transition & { failedProbes: number })[] = [];
  for (const change of history) {
    const newer = rows.at(-1);
    const failedProbes = Number(isFailedProbe(change));
    if (newer?.failedProbes && isInProbeCycle(change)) newer.failedProbes += failedProbes;
    else rows.push({ ...change, failedProbes });
  }
  return rows;
}

export function breakerDetail(breaker: BreakerDetail): Part[] {
  if (isUnknownSubject(breaker)) return sections(nothingStored('breaker', breaker), policyDetail(breaker));
  const { name, subject, state, hold, lastTrip, now } = breaker;
  const { calls, failures, slow } = breaker.window;
  const subjects = subject === null && subjectsOf(breaker).printable !== '';
  return sections(
    [
      ...breakerSummary(breaker),
      ...facts({
        'Last trip':
          (state === 'closed' || hold) && !(hold && lastTrip?.cause === 'trip') && describeTrip(lastTrip, now),
        Window: calls > 0 && `${count(calls)} calls, ${count(failures)} failed, ${count(slow)} slow`,
        Subjects: subjects && Line.of(subjectsOf(breaker), `: switchgear subjects breaker ${shellWord(name)}`),
      }),
    ],
    policyDetail(breaker),
    table(foldProbes(breaker.history).slice(0, HISTORY_SHOWN), {
      TIME: ({ at }) => timestamp(at),
      CHANGE: ({ from, to }) => `${from} -> ${to}`,
      BY: ({ by, replica }) => by ?? replica,
      CAUSE: ({ cause, error, reason, failedProbes }) =>
        joined(
          [failedProbes > 1 ? `${failedProbes} probes failed` : causeOf(cause), error, reason && quoted(reason)],
          ': ',
        ),
    }),
  );
}

export function subjectTable(breaker: BreakerInfo, { items, nextCursor, now }: Page<BreakerSubject>): Part[] {
  const rows = table(
    items,
    {
      SUBJECT: ({ subject }) => subject,
      STATE: stateOf,
      FOR: ({ since }) => since !== null && roughly(now - since),
      WHY: (item) => (item.hold ? held(item.hold, now) : describeOutage(item, now)),
    },
    breaker.allSubjectsHold ? '' : 'No subject is open or held.',
  );
  const more = nextCursor === null ? [] : [styled('dim', 'There are more: leave out -n to see them.')];
  return sections(allSubjectsSummary(breaker), [...rows, ...more]);
}

export function holdTable(breaker: BreakerInfo, { items, now }: Page<HeldSubject>): Part[] {
  const spec = {
    SUBJECT: (item: HeldSubject) => item.subject,
    STATE: stateOf,
    WHY: (item: HeldSubject) => held(item.hold, now),
  };
  if (!breaker.allSubjectsHold) return table(items, spec, 'No subject is held.');
  return sections(allSubjectsSummary(breaker), table(items, spec));
}
