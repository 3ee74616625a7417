// A circuit's state machine in memory. It mirrors lua/breaker: trip.lua, record.lua and sync.lua, in that order.
// test/breaker/model.test.ts checks that the two agree.

import type { BreakerState } from '../core/events.js';
import type { CircuitRules } from './options.js';
import { type CircuitRecord, endOf, isPaused, type OutcomeRun, type Transition, totalsOf } from './record.js';

const BUCKETS_PER_WINDOW = 10;
/** `Retry-After` counts in seconds, so pauses that differ by less than this are the same pause. */
const SAME_PAUSE_MS = 1000;

let lastId = 0;

/** Unique in this process, and unlike any generation or probe that Redis gives. */
export const localId = (): string => `local.${++lastId}`;

export const isLocalId = (id: string): boolean => id.startsWith('local.');

function windowCause(record: CircuitRecord, rules: CircuitRules): string | undefined {
  const { calls, failures, slow } = totalsOf(record.buckets);
  if (rules.failures !== undefined) return failures >= rules.failures ? 'failures' : undefined;
  if (calls < (rules.minimumCalls ?? 0)) return undefined;
  if (failures > 0 && failures / calls >= (rules.failureRate ?? Infinity)) return 'failure-rate';
  if (slow > 0 && slow / calls >= (rules.slowCallRate ?? Infinity)) return 'slow-call-rate';
  return undefined;
}

/** The trip rule. Counts a run in a closed circuit, and gives the cause if the circuit must open. */
function countRun(record: CircuitRecord, rules: CircuitRules, run: OutcomeRun): string | undefined {
  record.streak = run.failed ? (record.streak ?? 0) + run.count : 0;
  if (rules.windowMs === undefined) {
    return record.streak >= (rules.consecutiveFailures ?? Infinity) ? 'consecutive-failures' : undefined;
  }

  record.buckets ??= [];
  let bucket = record.buckets.at(-1);
  if (bucket === undefined || (record.at - bucket.at) * BUCKETS_PER_WINDOW >= rules.windowMs) {
    bucket = { at: record.at, calls: 0, failures: 0, slow: 0 };
    record.buckets.push(bucket);
  }
  if (!run.failed && !run.slow) {
    bucket.calls += run.count;
    return undefined;
  }
  // The window is judged after each call, as if each had been reported alone.
  for (let n = 0; n < run.count; n++) {
    bucket.calls++;
    if (run.failed) bucket.failures++;
    if (run.slow) bucket.slow++;
    const cause = windowCause(record, rules);
    if (cause) return cause;
  }
  return undefined;
}

/** When the clock steps back, every stored time moves back with it, so each wait keeps the length it had left. */
function rewind(record: CircuitRecord, ms: number): void {
  if (record.openUntil !== undefined) record.openUntil -= ms;
  if (record.hold?.expiresAt !== undefined) record.hold = { ...record.hold, expiresAt: record.hold.expiresAt - ms };
  record.buckets &&= record.buckets.map((bucket) => ({ ...bucket, at: bucket.at - ms }));
  record.probes &&= record.probes.map((probe) => ({ ...probe, at: probe.at - ms }));
}

export class StateMachine {
  /** Oldest first. They stay here until the owner takes them. */
  readonly transitions: Transition[] = [];

  constructor(readonly record: CircuitRecord) {}

  /** Applies what time alone changes. Every other method acts at the time last given here. */
  advance(now: number, windowMs = this.record.windowMs): this {
    const { record } = this;
    if (now < record.at) rewind(record, record.at - now);
    record.at = now;
    record.windowMs = windowMs;
    const end = endOf(record);
    if (end !== undefined && now >= end) {
      const needsProbes = record.state === 'open' && !isPaused(record);
      this.#enter(needsProbes ? 'half-open' : 'closed', record.hold ? 'hold-expired' : 'open-elapsed', end);
    }
    record.buckets &&= record.buckets.filter(({ at }) => now - at < (windowMs ?? 0));
    record.probes &&= record.probes.filter(({ at, forMs }) => now - at < forMs);
    return this;
  }

  /** `replica` is the label of the replica that made the calls. */
  report(rules: CircuitRules, run: OutcomeRun, replica: string): void {
    const { record } = this;
    if (record.hold) return;
    // A call's outcome is ignored if the circuit changed state while it ran. Its `Retry-After` is not.
    if (run.generation === record.generation) {
      if (record.state === 'closed') this.#reportCalls(rules, run, replica);
      else this.#reportProbe(rules, run, replica);
    }
    if (run.retryAfterMs !== undefined) this.#pauseUntil(record.at + run.retryAfterMs, run, replica);
  }

  /** The id of a new probe, if the circuit is half-open and has a place for one. */
  grantProbe(rules: CircuitRules): string | undefined {
    const { record } = this;
    if (record.state !== 'half-open') return undefined;
    const { probes = [], successes = 0 } = record;
    // At least one, since a patch may have lowered `successesToClose` to what has been reached already.
    const needed = Math.max(1, rules.successesToClose - successes);
    if (probes.length >= Math.min(rules.probes, needed)) return undefined;
    const id = localId();
    record.probes = [...probes, { id, at: record.at, forMs: rules.probeTimeoutMs }];
    return id;
  }

  releaseProbe(probe: string | undefined): void {
    this.record.probes &&= this.record.probes.filter(({ id }) => id !== probe);
  }

  #reportCalls(rules: CircuitRules, run: OutcomeRun, replica: string): void {
    const cause = countRun(this.record, rules, run);
    if (cause) this.#open(cause, rules.openMs, run, replica);
  }

  #reportProbe(rules: CircuitRules, run: OutcomeRun, replica: string): void {
    const { record } = this;
    if (run.failed || run.slow) {
      const doubled = Math.max(rules.openMs, 2 * (record.openMs ?? 0));
      this.#open(run.failed ? 'probe-failed' : 'probe-slow', Math.min(doubled, rules.maxOpenMs), run, replica);
      return;
    }
    this.releaseProbe(run.probe);
    record.successes = (record.successes ?? 0) + 1;
    if (record.successes >= rules.successesToClose) this.#enter('closed', 'probes-succeeded', record.at);
  }

  #open(cause: string, openMs: number, { error }: OutcomeRun, replica: string): void {
    const { record } = this;
    this.#enter('open', cause, record.at);
    record.openMs = openMs;
    record.openUntil = record.at + openMs;
    record.lastTrip = { at: record.at, cause, replica, error };
  }

  /** Obeys a `Retry-After`. */
  #pauseUntil(openUntil: number, { error }: OutcomeRun, replica: string): void {
    const { record } = this;
    if ((record.openUntil ?? 0) >= openUntil) return;
    const sinceTripMs = record.at - (record.lastTrip?.at ?? -Infinity);
    const longerByMs = openUntil - (record.openUntil ?? -Infinity);
    // Every call that was running hears of the same pause. That is one transition, not one for each call.
    if (Math.max(sinceTripMs, longerByMs) >= SAME_PAUSE_MS) {
      // After an operator's timed trip there has been no open period, but the probes are still owed.
      if (record.state === 'half-open') record.openMs ??= 0;
      this.#enter('open', 'retry-after', record.state === 'open' ? record.since : record.at);
      record.lastTrip = { at: record.at, cause: 'retry-after', replica, error };
    }
    record.openUntil = openUntil;
  }

  /** Starts a generation, with nothing counted. */
  #enter(to: BreakerState, cause: string, since: number): void {
    const { record } = this;
    this.transitions.push({ from: record.state, to, cause });
    record.state = to;
    record.since = since;
    record.generation = localId();
    record.hold = undefined;
    record.openUntil = undefined;
    record.streak = undefined;
    record.buckets = undefined;
    record.probes = undefined;
    record.successes = undefined;
    if (to === 'closed') record.openMs = undefined;
  }
}

/** A copy of a record, with what time alone has changed by `now`. */
export function recordAt(record: CircuitRecord, now: number): CircuitRecord {
  return new StateMachine({ ...record }).advance(now).record;
}
