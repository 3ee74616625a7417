import type { BreakerState } from '../core/events.js';
import type { BreakerStatus } from './types.js';

export interface Hold {
  type: 'trip' | 'bypass';
  reason?: string;
  by?: string;
  since: number;
  expiresAt?: number;
}

/** The part of a circuit's state that stays the same for a whole generation. */
export interface View {
  state: BreakerState;
  /** Never repeats. */
  generation: string;
  /** Orders generations. */
  revision: number;
  since: number;
  /** When it was last known to be so. */
  at: number;
  /** The length of the latest open period, which a failed probe doubles. */
  openMs?: number | undefined;
  openUntil?: number | undefined;
  hold?: Hold | undefined;
}

export interface Bucket {
  at: number;
  calls: number;
  failures: number;
  slow: number;
}

/** A circuit's whole state, as lua/breaker/record.lua stores it. */
export interface CircuitRecord extends View {
  streak?: number | undefined;
  windowMs?: number | undefined;
  buckets?: Bucket[] | undefined;
  probes?: { id: string; at: number; forMs: number }[] | undefined;
  successes?: number | undefined;
  lastTrip?: { at: number; cause: string; replica?: string | undefined; error?: string | undefined } | undefined;
}

/** The start of a generation, as the history holds it and messages carry it. A change of hold may have `from === to`. */
export interface Change extends Omit<View, 'state' | 'since'> {
  from: BreakerState;
  to: BreakerState;
  cause: string;
  replica?: string;
  error?: string;
  reason?: string;
  by?: string;
}

/** Calls in a row that ended alike. */
export interface Run {
  generation: string;
  count: number;
  failed: boolean;
  slow: boolean;
  probe?: string | undefined;
  error?: string | undefined;
}

/** The keys that the scripts take, from `Keys.of`. */
export function keysOf(stem: string): string[] {
  return [stem, `${stem}:history`];
}

/** Scripts give an empty string for a circuit with nothing stored. */
export function parseRecord(text: unknown): CircuitRecord | undefined {
  return text === '' ? undefined : JSON.parse(text as string);
}

export function viewOf({ state, generation, revision, since, at, openMs, openUntil, hold }: View): View {
  return { state, generation, revision, since, at, openMs, openUntil, hold };
}

/** When time alone ends this generation, if it does. */
export function endOf(view: View): number | undefined {
  return view.hold ? view.hold.expiresAt : view.openUntil;
}

export function retryAfterMs(view: View, now: number): number | null {
  const end = endOf(view);
  return view.state === 'open' && end !== undefined ? Math.max(1, Math.ceil(end - now)) : null;
}

export function totalsOf(buckets: readonly Bucket[] = []): BreakerStatus['window'] {
  const totals = { calls: 0, failures: 0, slow: 0 };
  for (const { calls, failures, slow } of buckets) {
    totals.calls += calls;
    totals.failures += failures;
    totals.slow += slow;
  }
  return totals;
}

/** Describes a record that has been brought up to date. */
export function statusOf(name: string, subject: string | undefined, record: CircuitRecord | undefined): BreakerStatus {
  const { state = 'closed', hold, lastTrip } = record ?? {};
  return {
    name,
    subject: subject ?? null,
    state,
    hold: hold ? { reason: null, by: null, expiresAt: null, ...hold } : null,
    retryAfterMs: record?.state === 'open' ? retryAfterMs(record, record.at) : 0,
    since: record?.since ?? null,
    consecutiveFailures: record?.streak ?? 0,
    window: totalsOf(record?.buckets),
    probes: { active: record?.probes?.length ?? 0, successes: record?.successes ?? 0 },
    lastTrip: lastTrip ? { ...lastTrip, replica: lastTrip.replica ?? null, error: lastTrip.error ?? null } : null,
    degraded: false,
  };
}
