// A breaker's state, in words.
import type { BreakerInfo, Hold } from '../../../admin/schemas.js';
import { isPaused, isProlonged, subjectsOnlyHold } from '../../../cli/read-outage.js';
import type { Traffic } from '../data/traffic.js';
import { clockTime, count, ending, number, percent, span } from './format.js';
import { NOTABLE_SHARE, shareOf } from './shares.js';
import type { Status } from './status.js';

/** How long after a transition replicas may still be flushing counts from before it. */
const FLUSH_LAG_MS = 2000;

const CAUSES: Record<string, string> = {
  'consecutive-failures': 'Too many failures in a row',
  failures: 'Too many failures in the window',
  'failure-rate': 'The failure rate reached its threshold',
  'slow-call-rate': 'The rate of slow calls reached its threshold',
  'retry-after': 'The dependency asked for a pause with Retry-After',
  'probe-failed': 'A trial call failed',
  'probe-slow': 'A trial call was slow',
  'probes-succeeded': 'The trial calls succeeded',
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

export const circuitBadge = (state: BreakerInfo['state'], hold?: Hold['type']): Status => BADGES[hold ?? state];

export function causeText({ cause, by, error, replica }: Trip & { by?: string | null }): string {
  return `${CAUSES[cause] ?? cause}${by ? ` by ${by}` : ''}${error ? `: ${error}` : ''}${replica ? `, on ${replica}` : ''}`;
}

/** Why a circuit with no hold is not closed. If an operator tripped it, that trip is over. */
export const openedText = (trip: Trip): string =>
  trip.cause === 'trip' ? "An operator's timed trip has ended" : causeText(trip);

export const holdText = ({ type, by, since }: Hold, now: number): string =>
  `${CAUSES[type]} by ${by ?? 'an operator'} ${span(now - since)} ago`;

function heldStatus(hold: Hold, calls: string, now: number): Status {
  const verb = hold.type === 'trip' ? 'Refuses' : 'Lets through';
  const next = `${verb} ${calls} ${ending(hold.expiresAt, now, 'until it is reset')}`;
  return { ...BADGES[hold.type], why: holdText(hold, now), next, reason: hold.reason };
}

/** What has happened since an outage began. */
export function sinceText(circuit: Pick<BreakerInfo, 'state' | 'outage' | 'lastTrip'>): string {
  const failed = circuit.outage?.failedProbes;
  return [
    failed && `${count(failed, 'trial call')} failed since`,
    isProlonged(circuit) && "waiting for the dependency's Retry-After",
  ]
    .filter(Boolean)
    .join('; ');
}

function outageStatus(info: BreakerInfo): Status {
  const { state, outage, lastTrip, since, retryAfterMs, probes, options, now } = info;
  const began = outage ?? lastTrip;
  const at = began?.at ?? since ?? now;
  const next = [
    `Opened at ${clockTime(at)}, ${span(now - at)} ago`,
    sinceText(info),
    state === 'open'
      ? `${isPaused(info) ? 'closes' : 'next trial call'} in ${span(retryAfterMs ?? 0)}`
      : `${probes.successes} of ${options?.successesToClose ?? 'the'} trial calls have succeeded`,
  ];
  return { ...BADGES[state], why: began ? openedText(began) : undefined, next: next.filter(Boolean).join('; ') };
}

function subjectsText({ openSubjects, heldSubjects }: BreakerInfo): string {
  return [
    openSubjects && `${count(openSubjects, "subject's circuit is", "subjects' circuits are")} not closed`,
    heldSubjects && `${count(heldSubjects, 'subject is', 'subjects are')} held by an operator`,
  ]
    .filter(Boolean)
    .join('; ');
}

/** What a breaker's hold does not cover. */
function exceptionsText(info: BreakerInfo): string {
  const { heldSubjects, state, hold } = info;
  const own = circuitBadge(state, hold?.type);
  return [
    heldSubjects && count(heldSubjects, 'subject has a hold of its own', 'subjects have holds of their own'),
    subjectsOnlyHold(info) && `The circuit for calls without a subject is ${own.label.toLowerCase()}`,
  ]
    .filter(Boolean)
    .join('. ');
}

function closedStatus({ since, lastTrip, now }: BreakerInfo, traffic?: Traffic): Status {
  const closedThroughout = (since ?? 0) + FLUSH_LAG_MS < (traffic?.rates.at(-1)?.since ?? 0);
  if (closedThroughout && traffic?.rate('refused')) {
    return { tone: 'warn', label: 'Refusing', why: 'No circuit is known to be open, but calls were refused just now' };
  }
  const failing = shareOf(traffic, 'failures', 'successes');
  if (closedThroughout && failing > 0) {
    const why = `${percent(failing)} of calls are failing`;
    return failing >= NOTABLE_SHARE ? { tone: 'warn', label: 'Failing', why } : { ...BADGES.closed, why };
  }
  return { ...BADGES.closed, why: lastTrip ? `Last opened ${span(now - lastTrip.at)} ago` : undefined };
}

function subjectStatus(info: BreakerInfo): Status {
  if (info.hold)
    return heldStatus(
      info.hold,
      info.hold.allSubjects ? 'the calls of every subject' : "this subject's calls",
      info.now,
    );
  if (info.state !== 'closed') return outageStatus(info);
  if (info.stored) return closedStatus(info);
  const next = 'It has had no calls lately, or it is spelled differently. Capital letters count';
  return { tone: 'idle', label: 'Nothing stored', why: 'Nothing is stored for this subject', next };
}

export function breakerStatus(info: BreakerInfo, traffic?: Traffic): Status {
  const { subject, state, allSubjectsHold, openSubjects, heldSubjects, now } = info;
  if (subject) return subjectStatus(info);
  if (allSubjectsHold) {
    const calls = subjectsOnlyHold(info) ? 'the calls of every subject' : 'every call';
    return { ...heldStatus(allSubjectsHold, calls, now), also: exceptionsText(info) || undefined };
  }
  const subjects = subjectsText(info) || undefined;
  if (state !== 'closed') return { ...outageStatus(info), also: subjects };
  if (openSubjects) return { tone: 'bad', label: `${number(openSubjects)} open`, why: subjects };
  if (heldSubjects) return { tone: 'warn', label: `${number(heldSubjects)} held`, why: subjects };
  return closedStatus(info, traffic);
}

/** The counts that decide what the circuit does next. They differ with its state. */
export function countsOf(info: BreakerInfo): [term: string, value: string][] {
  const { state, hold, window, probes, consecutiveFailures, retryAfterMs, outage, options } = info;
  if (hold) return [];
  const failed: [string, string][] = outage ? [['Failed trial calls', number(outage.failedProbes)]] : [];
  if (isPaused(info)) return [['Closes', `in ${span(retryAfterMs ?? 0)}`]];
  if (state === 'open') return [['Next trial call', `in ${span(retryAfterMs ?? 0)}`], ...failed];
  if (state === 'half-open')
    return [['Trial calls', `${probes.active} running, ${probes.successes} succeeded`], ...failed];
  if (!Object.hasOwn(Object(options?.trip), 'windowMs')) return [['Failures in a row', number(consecutiveFailures)]];
  return [
    ['In the window', `${number(window.failures)} failed and ${number(window.slow)} slow of ${number(window.calls)}`],
  ];
}
