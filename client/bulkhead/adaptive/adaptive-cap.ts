import { onPause } from '../../core/failures.js';
import type { BulkheadPolicy } from '../options.js';
import type { LoadOutcome } from '../types.js';
import { type Bounds, type Cap, learnedLimit, limitOf, newCap, observe, type Sample, withinBounds } from './cap.js';

/** Ratios of latencies must be defined, even on an injected clock that stands still. */
const MIN_LATENCY_MS = 0.01;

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
    const [sample, ms] = [this.#unsent(), Math.max(latencyMs, MIN_LATENCY_MS)];
    if (outcome === 'overload') {
      sample.overloads++;
      const limit = this.#local ? learnedLimit(this.#local) : this.#shared;
      if (limit === undefined) return;
      onPause(result, (pauseMs) => {
        this.#unsent().pause ??= { ms: pauseMs, limit };
      });
      return;
    }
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
    [this.#shared, this.#local] = [learned, undefined];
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
