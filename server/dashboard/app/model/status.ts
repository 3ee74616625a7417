import type { BreakerInfo, BulkheadInfo, LimiterInfo } from '../../../../client/admin/schemas.js';
import type { Traffic } from '../data/traffic.js';
import { count, ending, number, percent, span } from './format.js';

export interface Policies {
  breaker: BreakerInfo;
  limiter: LimiterInfo;
  bulkhead: BulkheadInfo;
}

export type Kind = keyof Policies;
export const KINDS = ['breaker', 'bulkhead', 'limiter'] as const;

/** Worst first. */
export const TONES = ['bad', 'warn', 'note', 'ok', 'idle'] as const;
export type Tone = (typeof TONES)[number];

/** How a policy is doing, in words. */
export interface Status {
  tone: Tone;
  label: string;
  why?: string | undefined;
  /** What happens next, with nobody acting. */
  next?: string | undefined;
  /** An operator's own words. */
  reason?: string | null | undefined;
}

/** Refusing some calls is a limiter's job. Refusing most of them is news. */
const NOTABLE_SHARE = 0.5;
/** How long after a transition replicas may still be flushing counts from before it. */
const FLUSH_LAG_MS = 2000;

const CAUSES: Record<string, string> = {
  'consecutive-failures': 'Too many failures in a row',
  failures: 'Too many failures in the window',
  'failure-rate': 'The failure rate reached its threshold',
  'slow-call-rate': 'The rate of slow calls reached its threshold',
  'probe-failed': 'A trial call failed',
  'probe-slow': 'A trial call was slow',
  'probes-succeeded': 'The trial calls succeeded',
  'open-elapsed': 'The open period ended',
  'hold-expired': 'The hold ended',
  trip: 'Tripped',
  bypass: 'Bypassed',
  reset: 'Reset',
};

export const needsAttention = ({ tone }: Status): boolean => tone === 'bad' || tone === 'warn';

export function causeText(change: NonNullable<BreakerInfo['lastTrip']> & { by?: string | null }): string {
  const { cause, by, error, replica } = change;
  return `${CAUSES[cause] ?? cause}${by ? ` by ${by}` : ''}${error ? `: ${error}` : ''}${replica ? `, on ${replica}` : ''}`;
}

function heldStatus(hold: NonNullable<BreakerInfo['hold']>, now: number): Status {
  const tripped = hold.type === 'trip';
  return {
    tone: tripped ? 'bad' : 'warn',
    label: tripped ? 'Held open' : 'Bypassed',
    why: `${CAUSES[hold.type]} by ${hold.by ?? 'an operator'} ${span(now - hold.since)} ago`,
    next: `${tripped ? 'Refuses' : 'Lets through'} every call ${ending(hold.expiresAt, now, 'until it is reset')}`,
    reason: hold.reason,
  };
}

function breakerStatus(info: BreakerInfo, traffic?: Traffic): Status {
  const { state, hold, lastTrip, since, retryAfterMs, probes, options, now } = info;
  if (hold) return heldStatus(hold, now);
  const why = lastTrip ? causeText(lastTrip) : undefined;
  if (state === 'open') {
    const next = `Opened ${span(now - (since ?? now))} ago; next trial call in ${span(retryAfterMs ?? 0)}`;
    return { tone: 'bad', label: 'Open', why, next };
  }
  if (state === 'half-open') {
    const next = `${probes.successes} of ${options?.successesToClose ?? 'the'} trial calls have succeeded`;
    return { tone: 'warn', label: 'Half-open', why, next };
  }
  const closedThroughout = (since ?? 0) + FLUSH_LAG_MS < (traffic?.rates.at(-1)?.since ?? 0);
  if (closedThroughout && traffic?.rate('refused')) {
    return { tone: 'warn', label: 'Refusing', why: "Its own circuit is closed, but some subjects' are open" };
  }
  const failing = shareOf(traffic, 'failures', 'successes');
  if (closedThroughout && failing > 0) {
    const tone = failing >= NOTABLE_SHARE ? 'warn' : 'ok';
    return { tone, label: tone === 'ok' ? 'Closed' : 'Failing', why: `${percent(failing)} of calls are failing` };
  }
  return { tone: 'ok', label: 'Closed', why: lastTrip ? `Last opened ${span(now - lastTrip.at)} ago` : undefined };
}

function bulkheadStatus({ active, queued, maxConcurrent }: BulkheadInfo, traffic?: Traffic): Status {
  const full = maxConcurrent !== null && active >= maxConcurrent;
  const why = `${number(active)} of ${count(maxConcurrent ?? 0, 'permit')} held, ${number(queued)} waiting`;
  const refused = shareOf(traffic, 'refused', 'granted');
  if (refused > 0) return { tone: 'bad', label: 'Refusing', why, next: `${percent(refused)} of calls are refused` };
  if (full) return { tone: queued > 0 || maxConcurrent === 0 ? 'warn' : 'note', label: 'Full', why };
  return { tone: 'ok', label: 'Has room' };
}

function limiterStatus(_info: LimiterInfo, traffic?: Traffic): Status {
  const refused = shareOf(traffic, 'refused', 'allowed');
  if (refused === 0) return { tone: 'ok', label: 'Enforcing' };
  const tone = refused >= NOTABLE_SHARE ? 'warn' : 'note';
  return { tone, label: 'Limiting', why: `${percent(refused)} of calls are refused` };
}

function shareOf(traffic: Traffic | undefined, part: string, rest: string): number {
  return (traffic?.rate(part) ?? 0) / (traffic?.rate(part, rest) || 1);
}

const JUDGES: { [K in Kind]: (info: Policies[K], traffic?: Traffic) => Status } = {
  breaker: breakerStatus,
  bulkhead: bulkheadStatus,
  limiter: limiterStatus,
};

/** Counters cover a whole policy, so one subject is judged without `traffic`. */
export function statusOf<K extends Kind>(kind: K, info: Policies[K], traffic?: Traffic): Status {
  const status = JUDGES[kind](info, traffic);
  const held = 'hold' in info && info.hold;
  if (held) return status;
  if (info.declarations.some(({ patchIgnored }) => patchIgnored) && !needsAttention(status)) {
    return { tone: 'warn', label: 'Patch ignored', why: 'The patch does not fit what some replicas declare' };
  }
  if (info.replicas === 0) return { ...status, tone: 'idle', next: 'No live replica declares it' };
  if (!info.options?.shadow) return status;
  const tone = needsAttention(status) ? 'note' : status.tone;
  return {
    ...status,
    tone,
    label: kind === 'limiter' ? 'Shadow' : status.label,
    next: 'Shadow mode lets calls through',
  };
}
