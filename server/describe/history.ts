// Outages and traffic over time, in words and figures.
import type { Outage, Traffic } from '../admin/schemas.js';
import { causeText } from './breaker.js';
import { DAY_MS } from './duration.js';
import { count, joinPresent, number, span } from './format.js';
import type { Kind, Status } from './status.js';

/** One of the counters that a policy's traffic is told by. */
export interface TrafficCounter {
  label: string;
  counter: string;
  /** Left out while it is zero throughout. */
  rare?: true;
}

const REFUSALS: TrafficCounter[] = [
  { label: 'Refused', counter: 'refused' },
  { label: 'Would be refused', counter: 'shadowRefused', rare: true },
];

export const TRAFFIC_COUNTERS: Record<Kind, TrafficCounter[]> = {
  breaker: [{ label: 'Succeeded', counter: 'successes' }, { label: 'Failed', counter: 'failures' }, ...REFUSALS],
  limiter: [{ label: 'Allowed', counter: 'allowed' }, ...REFUSALS],
  bulkhead: [
    { label: 'Granted', counter: 'granted' },
    ...REFUSALS,
    { label: 'Leases lost', counter: 'leasesLost', rare: true },
  ],
};

export function totalOf(steps: Traffic['steps'], counter: string): number {
  return steps.reduce((total, { counts }) => total + (counts[counter] ?? 0), 0);
}

export function countersShown(kind: Kind, { steps }: Traffic): TrafficCounter[] {
  return TRAFFIC_COUNTERS[kind].filter(({ rare, counter }) => !rare || totalOf(steps, counter) > 0);
}

export function outageLength({ ongoing, durationMs }: Outage): Status {
  if (durationMs === null) return { tone: 'idle', label: 'End unknown' };
  return ongoing ? { tone: 'bad', label: `${span(durationMs)} so far` } : { tone: 'idle', label: span(durationMs) };
}

export function outageRefusals({ refused, shadowRefused }: Outage): string {
  return joinPresent([number(refused), shadowRefused && `${number(shadowRefused)} would have been`], '; ');
}

/** What began an outage, and what happened in it. */
export function outageStory(outage: Outage): string {
  const { failedProbes, endCause } = outage;
  const byOperator = (endCause === 'reset' || endCause === 'bypass') && `An operator's ${endCause} ended it`;
  return joinPresent([causeText(outage), failedProbes && `${count(failedProbes, 'probe')} failed`, byOperator], '. ');
}

/** Whether any of it may lie in the last 24 hours. */
export function isRecent({ ongoing, at, endedAt }: Outage, now: number): boolean {
  return ongoing || now - (endedAt ?? at) < DAY_MS;
}
