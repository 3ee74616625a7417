// This replica's part in an adaptive cap. It times each call and judges how it ended, and collects the results in a
// sample that the next script call carries to Redis. There, lua/bulkhead/cap.lua moves the fleet's cap. Without Redis,
// local/adaptive-cap.ts moves a cap of this replica's own.

import { isRefusal, neverBegan } from '../core/errors.js';
import { contain } from '../core/events.js';
import { isTimeout, onPause } from '../core/failures.js';
import { effectiveStatusOf, isError } from '../core/responses.js';
import {
  type Bounds,
  type Cap,
  learnedLimit,
  limitOf,
  newCap,
  observe,
  type Sample,
  withinBounds,
} from './local/adaptive-cap.js';
import type { BulkheadPolicy } from './options.js';
import type { LoadOutcome } from './types.js';

/** Ratios of latencies must be defined, even on an injected clock that stands still. */
const MIN_LATENCY_MS = 0.01;
/** 529 is what some providers send in place of 503. */
const OVERLOAD_STATUSES: readonly unknown[] = [429, 503, 504, 529];

/** Wider than `isTimeout`, which decides what may be retried. A wrong guess here only lowers the cap for a moment. */
function looksLikeTimeout(error: unknown): boolean {
  if (!isError(error)) return false;
  const causes = [error, error.cause] as (NodeJS.ErrnoException | undefined)[];
  return (
    error.name.includes('Timeout') || causes.some((each) => isTimeout(each) || /TIMED?OUT/.test(String(each?.code)))
  );
}

/**
 * What a call says about the dependency's load. An ordinary error says nothing, not even by its latency, since errors
 * are often quick. It never throws.
 */
function loadOutcomeOf(
  policy: BulkheadPolicy,
  signal: AbortSignal | undefined,
  threw: boolean,
  result: unknown,
): LoadOutcome {
  // A timeout outside the bulkhead shows only on the signal. A caller who gave up for another reason says nothing.
  if (signal?.aborted) {
    return looksLikeTimeout(signal.reason) ? loadOutcomeOf(policy, undefined, true, signal.reason) : 'ignore';
  }
  if (threw && (isRefusal(result) || neverBegan(result))) return 'ignore';
  let custom: unknown;
  contain(
    () => {
      custom = policy.settings.isOverload?.(threw ? { error: result } : { value: result });
      return custom;
    },
    () => policy.runtime.events.warn('CLASSIFY_FAILED', `isOverload of ${policy.title} threw`),
  );
  try {
    const status = effectiveStatusOf(result);
    const byDefault = OVERLOAD_STATUSES.includes(status) || (threw && looksLikeTimeout(result));
    if (typeof custom === 'boolean' ? custom : byDefault) return 'overload';
    return threw || (status ?? 0) >= 400 ? 'ignore' : 'success';
  } catch {
    // A strict proxy throws when asked for a field it does not have.
    if (custom === true) return 'overload';
    return threw ? 'ignore' : 'success';
  }
}

/** Times one call, from its arrival. */
export class CallMeter {
  readonly #arrivedAt: number;
  #startedAt: number | undefined;

  constructor(private readonly policy: BulkheadPolicy) {
    this.#arrivedAt = this.#now();
  }

  /** The call has its permit, and begins. */
  start(): void {
    this.#startedAt = this.#now();
  }

  get latencyMs(): number {
    return this.#startedAt === undefined ? 0 : this.#now() - this.#startedAt;
  }

  /** `result` is the call's value, or its error if it `threw`. */
  judge(signal: AbortSignal | undefined, threw: boolean, result: unknown): LoadOutcome {
    if (this.#startedAt === undefined) return 'ignore';
    // A call that was cut short after spending most of its time in the queue says nothing about the dependency.
    if (signal?.aborted && this.#startedAt - this.#arrivedAt > this.latencyMs) return 'ignore';
    return loadOutcomeOf(this.policy, signal, threw, result);
  }

  #now(): number {
    const { clock } = this.policy.runtime;
    return clock ? clock() : globalThis.performance.now();
  }
}

/** This replica's end of one adaptive cap: what it has to report, and what it runs on without Redis. */
export class AdaptiveCap {
  #sample: Sample | undefined;
  /** What Redis last said, before any bounds. */
  #shared: number | undefined;
  /** It starts from this replica's share of that, and moves by this replica's calls alone. */
  #local: Cap | undefined;

  constructor(private readonly policy: BulkheadPolicy) {}

  /** `result` is the call's value or error, if it ran through `execute`. */
  record(outcome: LoadOutcome, latencyMs: number, result?: unknown): void {
    if (outcome === 'ignore') return;
    const sample = this.#unsent();
    if (outcome === 'overload') {
      sample.overloads++;
      const limit = this.#local ? learnedLimit(this.#local) : this.#shared;
      if (limit === undefined) return;
      onPause(result, (pauseMs) => {
        this.#unsent().pause ??= { ms: pauseMs, limit };
      });
      return;
    }
    const ms = Math.max(latencyMs, MIN_LATENCY_MS);
    sample.count++;
    sample.sumMs += ms;
    sample.sumSquares += ms * ms;
  }

  /** A sample is sent once, and is lost if its call is. */
  takeSample(): Sample | undefined {
    const sample = this.#sample;
    this.#sample = undefined;
    return sample;
  }

  setShared(learned: number): void {
    this.#shared = learned;
    this.#local = undefined;
  }

  /** The fleet's cap as Redis last gave it. */
  sharedLimit(maxConcurrent: number): number {
    return withinBounds(this.#shared, { minConcurrent: this.#minConcurrent, maxConcurrent });
  }

  /** Moves the local cap by the calls that have ended, and returns it. `holding` counts those still running. */
  updateLocal(maxConcurrent: number, holding: number): number {
    const { policy } = this;
    const now = policy.runtime.now();
    const bounds: Bounds = {
      minConcurrent: policy.share(this.#minConcurrent),
      maxConcurrent: policy.share(maxConcurrent),
    };
    this.#local ??= newCap(now, policy.share(this.#shared ?? this.sharedLimit(maxConcurrent)));
    const sample = this.takeSample();
    if (sample) observe(this.#local, bounds, sample, holding + sample.count + sample.overloads, now);
    return limitOf(this.#local, bounds);
  }

  #unsent(): Sample {
    this.#sample ??= { count: 0, sumMs: 0, sumSquares: 0, overloads: 0 };
    return this.#sample;
  }

  get #minConcurrent(): number {
    return this.policy.settings.minConcurrent ?? 1;
  }
}
