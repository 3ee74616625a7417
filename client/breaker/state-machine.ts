import type { BreakerState } from '../core/events.js';
import type { Rules } from './options.js';
import { type Change, type CircuitRecord, endOf, isPaused, type Run } from './record.js';
import { count } from './trip-rule.js';

const SAME_PAUSE_MS = 1000;

let lastId = 0;

/** Unique in this process, and unlike any generation or probe that Redis gives. */
export const localId = (): string => `local.${++lastId}`;

export const isLocalId = (id: string): boolean => id.startsWith('local.');

/** A circuit's state machine in memory: it mirrors lua/breaker/record.lua and sync.lua. */
export class StateMachine {
  readonly #changes: Pick<Change, 'from' | 'to' | 'cause'>[] = [];

  constructor(readonly record: CircuitRecord) {}

  /** Takes the oldest transition that has not been taken yet. */
  nextChange(): Pick<Change, 'from' | 'to' | 'cause'> | undefined {
    return this.#changes.shift();
  }

  /** Applies what time alone changes. Every other method acts at the time last given here. */
  advance(now: number, windowMs = this.record.windowMs): this {
    const { record } = this;
    if (now < record.at) this.#rewind(record.at - now);
    record.at = now;
    record.windowMs = windowMs;
    const end = endOf(record);
    if (end !== undefined && now >= end) {
      const cause = record.hold ? 'hold-expired' : 'open-elapsed';
      this.#enter(record.state === 'open' && !isPaused(record) ? 'half-open' : 'closed', cause, end);
    }
    record.buckets &&= record.buckets.filter(({ at }) => now - at < (windowMs ?? 0));
    record.probes &&= record.probes.filter(({ at, forMs }) => now - at < forMs);
    return this;
  }

  report(rules: Rules, run: Run, replica: string): void {
    this.#count(rules, run, replica);
    const { record } = this;
    const openUntil = record.at + (run.retryAfterMs ?? 0);
    if (run.retryAfterMs === undefined || record.hold || (record.openUntil ?? 0) >= openUntil) return;
    const sinceTripMs = record.at - (record.lastTrip?.at ?? -Infinity);
    const gainMs = openUntil - (record.openUntil ?? -Infinity);
    if (Math.max(sinceTripMs, gainMs) >= SAME_PAUSE_MS) {
      // After an operator's timed trip there has been no open period, but the probes are still owed.
      if (record.state === 'half-open') record.openMs ??= 0;
      this.#enter('open', 'retry-after', record.state === 'open' ? record.since : record.at);
      record.lastTrip = { at: record.at, cause: 'retry-after', replica, error: run.error };
    }
    record.openUntil = openUntil;
  }

  #count(rules: Rules, run: Run, replica: string): void {
    const { record } = this;
    if (run.generation !== record.generation || record.hold) return;
    const open = (cause: string, openMs: number): void => {
      this.#enter('open', cause, record.at);
      record.openMs = openMs;
      record.openUntil = record.at + openMs;
      record.lastTrip = { at: record.at, cause, replica, error: run.error };
    };
    if (record.state === 'closed') {
      const cause = count(record, rules, run);
      if (cause) open(cause, rules.openMs);
    } else if (run.failed || run.slow) {
      const doubled = Math.max(rules.openMs, 2 * (record.openMs ?? 0));
      open(run.failed ? 'probe-failed' : 'probe-slow', Math.min(doubled, rules.maxOpenMs));
    } else {
      this.release(run.probe);
      record.successes = (record.successes ?? 0) + 1;
      if (record.successes >= rules.successesToClose) this.#enter('closed', 'probes-succeeded', record.at);
    }
  }

  release(probe: string | undefined): void {
    this.record.probes &&= this.record.probes.filter(({ id }) => id !== probe);
  }

  /** The id of a new probe, if the circuit is half-open and has a place for one. */
  grantProbe(rules: Rules): string | undefined {
    const { record } = this;
    const { probes = [], successes = 0 } = record;
    const places = Math.min(rules.probes, Math.max(1, rules.successesToClose - successes));
    if (record.state !== 'half-open' || probes.length >= places) return undefined;
    const id = localId();
    record.probes = [...probes, { id, at: record.at, forMs: rules.probeTimeoutMs }];
    return id;
  }

  #enter(to: BreakerState, cause: string, since: number): void {
    const { record } = this;
    this.#changes.push({ from: record.state, to, cause });
    record.state = to;
    record.since = since;
    record.generation = localId();
    record.hold = record.openUntil = record.streak = record.buckets = record.probes = record.successes = undefined;
    if (to === 'closed') record.openMs = undefined;
  }

  #rewind(ms: number): void {
    const { record } = this;
    if (record.openUntil !== undefined) record.openUntil -= ms;
    if (record.hold?.expiresAt !== undefined) record.hold = { ...record.hold, expiresAt: record.hold.expiresAt - ms };
    for (const entry of [...(record.buckets ?? []), ...(record.probes ?? [])]) entry.at -= ms;
  }
}
