// A circuit's state as Redis stores it, and what can be read from that state.

import type { BreakerState } from '../core/events.js';
import type { BreakerHold, BreakerStatus, BreakerTrip } from './types.js';

/** A state that an operator has forced. */
export interface Hold {
  type: 'trip' | 'bypass';
  reason?: string;
  by?: string;
  since: number;
  expiresAt?: number;
  /** Never stored. It marks the breaker's hold where that stands in for a subject's own. */
  allSubjects?: true;
}

/** The part of a circuit's state that stays the same for a whole generation. */
export interface CircuitView {
  state: BreakerState;
  /** Names the time between two changes of state or hold. It never repeats. */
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
  /** Absent while the circuit is closed, except on the change that closes it. */
  outage?: CircuitOutage | undefined;
}

/** The calls of one tenth of the trip rule's window. */
interface WindowBucket {
  at: number;
  calls: number;
  failures: number;
  slow: number;
}

/** Why a circuit opened. */
export interface Trip {
  at: number;
  cause: string;
  replica?: string | undefined;
  error?: string | undefined;
}

/** The time from a circuit's opening to its closing, told by the trip that began it. */
export interface CircuitOutage extends Trip {
  /** Of that trip. */
  revision?: number | undefined;
  by?: string | undefined;
  failedProbes: number;
}

/** A circuit's whole state, as lua/breaker/record.lua stores it. */
export interface CircuitRecord extends CircuitView {
  streak?: number | undefined;
  windowMs?: number | undefined;
  buckets?: WindowBucket[] | undefined;
  probes?: { id: string; at: number; forMs: number }[] | undefined;
  successes?: number | undefined;
  lastTrip?: Trip | undefined;
}

/**
 * What operators have set for all of a breaker's subjects, as lua/breaker/command-all.lua stores it. A hold is here only
 * if stored data or an export file has one for the subjects alone. Any other is in the breaker's own record.
 */
export interface AllSubjectsRecord {
  revision: number;
  hold?: Hold | undefined;
  resetAt?: number | undefined;
}

export interface Transition {
  from: BreakerState;
  to: BreakerState;
  cause: string;
}

/** The start of a generation, as the history holds it and messages carry it. A change of hold may have `from === to`. */
export interface CircuitChange extends Transition, Omit<CircuitView, 'state' | 'since'> {
  replica?: string;
  error?: string;
  reason?: string;
  by?: string;
}

/** The outcome of one call, or of several in a row that ended alike. */
export interface OutcomeRun {
  generation: string;
  count: number;
  failed: boolean;
  slow: boolean;
  probe?: string | undefined;
  error?: string | undefined;
  /** The dependency asked not to be called for this long. */
  retryAfterMs?: number | undefined;
}

export function viewOf(view: CircuitView): CircuitView {
  const { state, generation, revision, since, at, openMs, openUntil, hold, outage } = view;
  return { state, generation, revision, since, at, openMs, openUntil, hold, outage };
}

/** When time alone ends this generation, if it does. */
export function endOf(view: CircuitView): number | undefined {
  return view.hold ? view.hold.expiresAt : view.openUntil;
}

/** Whether only a Retry-After opened the circuit. It then closes when the wait ends, with no probes. */
export function isPaused({ state, hold, openMs }: CircuitView): boolean {
  return state === 'open' && hold === undefined && openMs === undefined;
}

/** A hold, as Redis stores it or as operators are shown it. */
type Expiring = { expiresAt?: number | null | undefined };

export function inForce<Held extends Expiring>(hold: Held | null | undefined, now: number): Held | undefined {
  return hold && now < (hold.expiresAt ?? Infinity) ? hold : undefined;
}

/**
 * The hold that decides a subject's calls at `now`: its own, or else its breaker's. Calls, reads, and the words that
 * say what a change will do all ask here, so that they cannot disagree.
 */
export function resolveHold<Held extends Expiring>(
  own: Held | null | undefined,
  breakers: Held | null | undefined,
  now: number,
): Held | undefined {
  return inForce(own, now) ?? inForce(breakers, now);
}

/** Adds the breaker's own hold, which covers its subjects unless one is stored for them alone. */
export function withBreakerHold(
  all: AllSubjectsRecord | undefined,
  breakerHold: Hold | undefined,
  now: number,
): AllSubjectsRecord {
  return { revision: 0, ...all, hold: resolveHold(all?.hold, breakerHold, now) };
}

/** How a subject's circuit behaves under its breaker's hold. */
export function heldView(hold: Hold, now: number): CircuitView {
  const state = hold.type === 'trip' ? 'open' : 'closed';
  return { state, generation: '', revision: 0, since: hold.since, at: now, hold: { ...hold, allSubjects: true } };
}

/** A subject's up-to-date record, with the commands for all subjects on top. The subject's own hold beats them. */
export function underAllSubjects(
  record: CircuitRecord | undefined,
  all: AllSubjectsRecord | undefined,
  now: number,
): CircuitRecord | undefined {
  const hold = resolveHold(record?.hold, all?.hold, now);
  return hold && hold !== record?.hold ? { ...heldView(hold, now), lastTrip: record?.lastTrip } : record;
}

export function retryAfterMs(view: CircuitView, now: number): number | null {
  const end = endOf(view);
  return view.state === 'open' && end !== undefined ? Math.max(1, Math.ceil(end - now)) : null;
}

export function totalsOf(buckets: readonly WindowBucket[] = []): BreakerStatus['window'] {
  const totals = { calls: 0, failures: 0, slow: 0 };
  for (const { calls, failures, slow } of buckets) {
    totals.calls += calls;
    totals.failures += failures;
    totals.slow += slow;
  }
  return totals;
}

export function describeHold(hold: Hold | undefined): BreakerHold | null {
  return hold ? { reason: null, by: null, expiresAt: null, ...hold } : null;
}

export function describeTrip({ at, cause, replica, error }: Trip): BreakerTrip {
  return { at, cause, replica: replica ?? null, error: error ?? null };
}

/** Describes a record that has been brought up to date. */
export function statusOf(name: string, subject: string | undefined, record: CircuitRecord | undefined): BreakerStatus {
  const { state = 'closed', hold, lastTrip } = record ?? {};
  return {
    name,
    subject: subject ?? null,
    state,
    hold: describeHold(hold),
    retryAfterMs: record?.state === 'open' ? retryAfterMs(record, record.at) : 0,
    since: record?.since ?? null,
    consecutiveFailures: record?.streak ?? 0,
    window: totalsOf(record?.buckets),
    probes: { active: record?.probes?.length ?? 0, successes: record?.successes ?? 0 },
    lastTrip: lastTrip ? describeTrip(lastTrip) : null,
    degraded: false,
  };
}
