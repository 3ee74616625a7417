// A breaker's state, its holds and its history, in words.
import { resolveHold } from '../../client/breaker/record.js';
import type { TripRule } from '../../client/breaker/types.js';
import type {
  BreakerChange,
  BreakerDetail,
  BreakerInfo,
  BreakerSubject,
  HeldSubject,
  Hold,
  Transition,
} from '../admin/schemas.js';
import {
  ago,
  author,
  count,
  ending,
  joinPresent,
  number,
  percent,
  period,
  span,
  type TimeFormat,
  withReason,
} from './format.js';
import { NOTABLE_SHARE, NOTHING_STORED, type RecentCalls, type Status, shareOf } from './status.js';

/** How long after a transition replicas may still be flushing counts from before it. */
const FLUSH_LAG_MS = 2000;

const CAUSES: Record<string, string> = {
  'consecutive-failures': 'Too many failures in a row',
  failures: 'Too many failures in the window',
  'failure-rate': 'The failure rate reached its threshold',
  'slow-call-rate': 'The rate of slow calls reached its threshold',
  'retry-after': 'The dependency asked for a pause with Retry-After',
  'probe-failed': 'A probe failed',
  'probe-slow': 'A probe was slow',
  'probes-succeeded': 'The probes succeeded',
  'open-elapsed': 'The open period ended',
  'hold-expired': 'The hold ended',
  trip: 'Tripped',
  bypass: 'Bypassed',
  reset: 'Reset',
};

const BADGES: Record<BreakerInfo['state'] | Hold['type'], Status> = {
  open: { tone: 'bad', label: 'Open' },
  'half-open': { tone: 'warn', label: 'Half-open' },
  closed: { tone: 'ok', label: 'Closed' },
  trip: { tone: 'bad', label: 'Held open' },
  bypass: { tone: 'warn', label: 'Bypassed' },
};

type Trip = NonNullable<BreakerInfo['lastTrip']>;

type Circuit = Pick<BreakerInfo, 'state' | 'outage' | 'lastTrip'>;

export const circuitBadge = (state: BreakerInfo['state'], hold?: Hold['type']): Status => BADGES[hold ?? state];

/** The rule that opens the circuit. */
export function tripText({ options }: BreakerInfo): string {
  const trip = options?.trip as TripRule | undefined;
  if (!trip) return '';
  if ('consecutiveFailures' in trip) return `${count(trip.consecutiveFailures, 'failure')} in a row`;
  if ('failures' in trip) return `${count(trip.failures, 'failure')} in ${period(trip.windowMs)}`;
  const { failureRate, slowCallMs, slowCallRate = failureRate, windowMs } = trip;
  const slow = slowCallMs ? ` or ${percent(slowCallRate)} slower than ${period(slowCallMs)}` : '';
  return `${percent(failureRate)} failing${slow} in ${period(windowMs)}`;
}

export function causeText({ cause, by, error, replica }: Partial<Transition> & { cause: string }): string {
  return joinPresent(
    [CAUSES[cause] ?? cause, by && ` by ${by}`, error && `: ${error}`, replica && `, on ${replica}`],
    '',
  );
}

/** Why a circuit with no hold is not closed. If an operator tripped it, that trip is over. */
const openedText = (trip: Trip): string =>
  trip.cause === 'trip' ? "An operator's timed trip has ended" : causeText(trip);

/** The same for a whole outage. If the latest probe failed in another way than the first calls did, that comes first. */
function outageText(began: Trip, lastTrip: Trip | null): string {
  const isSlow = lastTrip?.cause === 'probe-slow' && began.cause !== 'slow-call-rate';
  const isOtherError = lastTrip?.cause === 'probe-failed' && lastTrip.error !== began.error;
  if (began === lastTrip || !(isSlow || isOtherError)) return openedText(began);
  const latest = isSlow ? 'Probes are now slow' : joinPresent(['Probes now fail', lastTrip.error], ': ');
  return `${latest}. At first: ${began.cause === 'trip' ? 'Tripped by an operator' : causeText(began)}`;
}

/** The hold that a change of this circuit replaces. A change of a whole breaker covers its subjects too. */
export function holdOf({ subject, hold, allSubjectsHold }: BreakerInfo): Hold | null {
  return subject ? hold : allSubjectsHold;
}

export const NO_TROUBLED_SUBJECT = 'No subject has an open circuit or a hold of its own.';

export function holdText({ type, by, since }: Hold, now: number): string {
  return `${CAUSES[type]} by ${author(by)} ${ago(since, now)}`;
}

/** With the reason that was given for it. */
export function holdWithReason(hold: Hold, now: number): string {
  return withReason(holdText(hold, now), hold.reason);
}

/** A reset of all subjects can name this many of their holds. */
export const SUBJECT_HOLDS_NAMED = 100;

export const expectedSubjectHolds = (held: HeldSubject[]): object[] =>
  held.map(({ subject, hold: { type, since } }) => ({ subject, type, since }));

/** What becomes of a subject once its own hold is cleared, or `undefined` if no hold is then left on it. */
export function afterResetText(breakerHold: Hold | null, now: number): string | undefined {
  const hold = resolveHold(null, breakerHold, now);
  if (!hold) return undefined;
  const calls = hold.type === 'trip' ? 'are refused' : 'are let through, even if they fail,';
  const lasting = ending(hold.expiresAt, now, 'until the breaker is reset');
  return `Without a hold of its own, the subject follows the hold on its breaker (${holdText(hold, now)}), so its calls ${calls} ${lasting}.`;
}

/** What becomes of a subject whose own hold ends at `endsAt`, if its breaker's hold lasts longer. */
export function afterExpiryText(breakerHold: Hold | null, endsAt: number): string | undefined {
  const hold = resolveHold(null, breakerHold, endsAt);
  if (!hold) return undefined;
  const calls = hold.type === 'trip' ? 'refused' : 'let through, even if they fail';
  return `When this ends, the breaker's ${hold.type} by ${author(hold.by)} applies again, and these calls are ${calls}.`;
}

/** The holds that a trip, bypass or reset took away or left, in sentences. */
export function endedHolds(answer: Partial<BreakerChange> & { now: number }): string[] {
  const { replacedHold, clearedSubjectHolds, keptSubjectHolds, hold, now } = answer;
  const sentences = [];
  if (replacedHold) sentences.push(`It ended this hold: ${holdWithReason(replacedHold, now)}.`);
  const inherited = hold?.allSubjects && afterResetText(hold, now);
  if (inherited) sentences.push(inherited);
  if (clearedSubjectHolds) sentences.push(`It cleared the holds of ${count(clearedSubjectHolds, 'subject')}.`);
  if (keptSubjectHolds) sentences.push(`It left ${count(keptSubjectHolds, 'subject')} under a colleague's hold.`);
  return sentences;
}

/** A hold on a breaker's subjects that is not the breaker's own. Only stored data or an export file can have one. */
export function subjectsOnlyHold({ hold, allSubjectsHold: all }: BreakerInfo): Hold | null {
  return all?.type === hold?.type && all?.since === hold?.since ? null : all;
}

/** Whether only a Retry-After opened the circuit, so that it closes with no probes. */
function isPaused({ state, outage }: Pick<BreakerInfo, 'state' | 'outage'>): boolean {
  return state === 'open' && outage?.cause === 'retry-after' && outage.failedProbes === 0;
}

/** Whether a Retry-After sets the present wait, although something else began the outage. */
function isProlonged({ state, outage, lastTrip }: Pick<BreakerInfo, 'state' | 'outage' | 'lastTrip'>): boolean {
  return state === 'open' && lastTrip?.cause === 'retry-after' && outage !== null && outage.cause !== 'retry-after';
}

/** Resetting a mistyped subject leaves a record with nothing else in it. That must not make the subject look real. */
export function isUnknownSubject(circuit: BreakerInfo & { history?: Transition[] }): boolean {
  const { subject, stored, hold, history = [], window, consecutiveFailures } = circuit;
  if (!subject || hold) return false;
  const isOnlyReset = history.length > 0 && history.every(({ cause, from }) => cause === 'reset' && from === 'closed');
  return !stored || (isOnlyReset && window.calls + consecutiveFailures === 0);
}

/** What has happened since an outage began. */
function sinceText(circuit: Circuit): string {
  const failed = circuit.outage?.failedProbes;
  const waiting = isProlonged(circuit) && "waiting for the dependency's Retry-After";
  return joinPresent([failed && `${count(failed, 'probe')} failed since`, waiting], '; ');
}

function heldStatus(hold: Hold, calls: string, now: number): Status {
  const verb = hold.type === 'trip' ? 'Refuses' : 'Lets through';
  const next = `${verb} ${calls} ${ending(hold.expiresAt, now, 'until it is reset')}`;
  return { ...BADGES[hold.type], why: holdText(hold, now), next, reason: hold.reason };
}

function outageStatus(info: BreakerInfo, time: TimeFormat): Status {
  const { state, outage, lastTrip, since, retryAfterMs, probes, options, now } = info;
  const began = outage ?? lastTrip;
  const at = began?.at ?? since ?? now;
  const progress =
    state === 'open'
      ? `${isPaused(info) ? 'closes' : 'next probe'} in ${span(retryAfterMs ?? 0)}`
      : `${probes.successes} of ${options?.successesToClose ?? 'the'} probes have succeeded`;
  return {
    ...BADGES[state],
    why: began ? outageText(began, lastTrip) : undefined,
    next: joinPresent([`Opened at ${time(at)}, ${ago(at, now)}`, sinceText(info), progress], '; '),
  };
}

function closedStatus({ since, lastTrip, now }: BreakerInfo, recent?: RecentCalls): Status {
  const closedThroughout = (since ?? 0) + FLUSH_LAG_MS < (recent?.since ?? 0);
  if (closedThroughout && recent?.perSecond.refused) {
    return { tone: 'warn', label: 'Refusing', why: 'No circuit is known to be open, but calls were refused just now' };
  }
  const failing = shareOf(recent, 'failures', 'successes');
  if (closedThroughout && failing > 0) {
    const why = `${percent(failing)} of calls are failing`;
    return failing >= NOTABLE_SHARE ? { tone: 'warn', label: 'Failing', why } : { ...BADGES.closed, why };
  }
  return { ...BADGES.closed, why: lastTrip ? `Last opened ${ago(lastTrip.at, now)}` : undefined };
}

/** A row in a list of subjects, which has less to go by than a read of the circuit. */
export function listedSubjectStatus(
  circuit: Pick<BreakerSubject, 'state' | 'hold'> & Partial<Circuit>,
  now: number,
): Status {
  const { state, hold, outage = null, lastTrip = null } = circuit;
  if (hold) return heldStatus(hold, hold.allSubjects ? 'the calls of every subject' : "this subject's calls", now);
  const began = outage ?? lastTrip;
  if (!began) return BADGES[state];
  const next = joinPresent([`Opened ${ago(began.at, now)}`, sinceText({ state, outage, lastTrip })], '; ');
  return { ...BADGES[state], why: outageText(began, lastTrip), next };
}

function subjectStatus(info: BreakerInfo, time: TimeFormat): Status {
  if (info.hold) return listedSubjectStatus(info, info.now);
  if (info.state !== 'closed') return outageStatus(info, time);
  return isUnknownSubject(info) ? NOTHING_STORED : closedStatus(info);
}

function subjectsText({ openSubjects, heldSubjects }: BreakerInfo): string {
  const open = openSubjects && `${count(openSubjects, "subject's circuit is", "subjects' circuits are")} not closed`;
  const held = heldSubjects && `${count(heldSubjects, 'subject is', 'subjects are')} held by an operator`;
  return joinPresent([open, held], '; ');
}

/** What a breaker's hold does not cover. */
function exceptionsText(info: BreakerInfo): string {
  const { heldSubjects, state, hold } = info;
  const held = heldSubjects && count(heldSubjects, 'subject has a hold of its own', 'subjects have holds of their own');
  const ownState = circuitBadge(state, hold?.type).label.toLowerCase();
  return joinPresent([held, subjectsOnlyHold(info) && `The circuit for calls without a subject is ${ownState}`], '. ');
}

export function breakerStatus(info: BreakerInfo, time: TimeFormat, recent?: RecentCalls): Status {
  const { subject, state, allSubjectsHold, openSubjects, heldSubjects, now } = info;
  if (subject) return subjectStatus(info, time);
  if (allSubjectsHold) {
    const calls = subjectsOnlyHold(info) ? 'the calls of every subject' : 'every call';
    return { ...heldStatus(allSubjectsHold, calls, now), also: exceptionsText(info) || undefined };
  }
  const subjects = subjectsText(info) || undefined;
  if (state !== 'closed') return { ...outageStatus(info, time), also: subjects };
  if (openSubjects) return { tone: 'bad', label: `${number(openSubjects)} open`, why: subjects };
  if (heldSubjects) return { tone: 'warn', label: `${number(heldSubjects)} held`, why: subjects };
  return closedStatus(info, recent);
}

/** The counts that decide what the circuit does next. They differ with its state. */
export function countsOf(info: BreakerInfo): [term: string, value: string][] {
  const { state, hold, window, probes, consecutiveFailures, retryAfterMs, outage, options } = info;
  if (hold) return [];
  const failed: [string, string][] = outage ? [['Failed probes', number(outage.failedProbes)]] : [];
  if (isPaused(info)) return [['Closes', `in ${span(retryAfterMs ?? 0)}`]];
  if (state === 'open') return [['Next probe', `in ${span(retryAfterMs ?? 0)}`], ...failed];
  if (state === 'half-open') return [['Probes', `${probes.active} running, ${probes.successes} succeeded`], ...failed];
  if (!Object.hasOwn(Object(options?.trip), 'windowMs')) return [['Failures in a row', number(consecutiveFailures)]];
  return [
    ['In the window', `${number(window.failures)} failed and ${number(window.slow)} slow of ${number(window.calls)}`],
  ];
}

/** A row of a circuit's history: one change, or a run of failed probes. */
export interface Episode {
  at: number;
  became: Status;
  text: string;
  reason: string | null;
}

const isFailedProbe = ({ cause }: Transition): boolean => cause === 'probe-failed' || cause === 'probe-slow';

/** A step of the cycle that repeats while a dependency is down. A failed probe's Retry-After is one too. */
function isInProbeCycle(change: Transition): boolean {
  const { cause, from, to } = change;
  if (to === 'closed') return false;
  return isFailedProbe(change) || cause === 'open-elapsed' || (cause === 'retry-after' && from !== 'closed');
}

function episodeOf(change: Transition): Episode {
  const { at, to, cause, reason } = change;
  const hold = cause === 'trip' || cause === 'bypass' ? cause : undefined;
  return { at, became: circuitBadge(to, hold), text: causeText(change), reason };
}

/** A run of probe cycles, newest first, as one episode. `total` counts also those that the history no longer holds. */
function folded(run: Transition[], time: TimeFormat, total = 0): Episode[] {
  const failed = run.filter(isFailedProbe);
  const [newest, last, oldest] = [run[0], failed[0], failed.at(-1)];
  const times = Math.max(total, failed.length);
  if (!newest || !last || !oldest || times < 2) return run.map(episodeOf);
  const since = times === failed.length ? ` since ${time(oldest.at)}` : '';
  const text = `${count(times, 'probe')} failed${since}. The last: ${causeText(last)}`;
  return [...(newest === last ? [] : [episodeOf(newest)]), { ...episodeOf(last), text }];
}

/** Newest first. Probe cycles are folded together, and the trip that began each outage is always there. */
export function episodesOf(
  { history, outage }: Pick<BreakerDetail, 'history' | 'outage'>,
  time: TimeFormat,
): Episode[] {
  const episodes: Episode[] = [];
  let run: Transition[] = [];
  /** The outage that the changes being read belong to. */
  let current = outage ?? undefined;
  /** Its failed probes that no row has counted yet. */
  let uncounted = current?.failedProbes ?? 0;
  for (const change of history) {
    if (isInProbeCycle(change)) {
      run.push(change);
      continue;
    }
    episodes.push(...folded(run, time), episodeOf(change));
    uncounted -= run.filter(isFailedProbe).length;
    run = [];
    if (change.to === 'closed' || change.from === 'closed') {
      current = change.outage;
      uncounted = current?.failedProbes ?? 0;
    }
  }
  episodes.push(...folded(run, time, uncounted));
  if (current) episodes.push({ at: current.at, became: circuitBadge('open'), text: causeText(current), reason: null });
  return episodes;
}
