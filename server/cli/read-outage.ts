// How the CLI and the dashboard both read a circuit's outage.
import type { BreakerInfo, Hold, Transition } from '../admin/schemas.js';

export const isFailedProbe = ({ cause }: Transition): boolean => cause === 'probe-failed' || cause === 'probe-slow';

/** A step of the cycle that repeats while a dependency is down. A failed probe's Retry-After is one too. */
export function isInProbeCycle(change: Transition): boolean {
  const { cause, from, to } = change;
  if (to === 'closed') return false;
  return isFailedProbe(change) || cause === 'open-elapsed' || (cause === 'retry-after' && from !== 'closed');
}

/** Whether only a Retry-After opened the circuit, so that it closes with no probes. */
export function isPaused({ state, outage }: Pick<BreakerInfo, 'state' | 'outage'>): boolean {
  return state === 'open' && outage?.cause === 'retry-after' && outage.failedProbes === 0;
}

/** A hold on a breaker's subjects that is not the breaker's own. Only stored data or an export file can have one. */
export function subjectsOnlyHold({ hold, allSubjectsHold: all }: BreakerInfo): Hold | null {
  return all?.type === hold?.type && all?.since === hold?.since ? null : all;
}

/** Whether a Retry-After sets the present wait, although something else began the outage. */
export function isProlonged({ state, outage, lastTrip }: Pick<BreakerInfo, 'state' | 'outage' | 'lastTrip'>): boolean {
  return state === 'open' && lastTrip?.cause === 'retry-after' && outage !== null && outage.cause !== 'retry-after';
}
