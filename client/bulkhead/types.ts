// The public types of bulkheads.

import type { SharedOptions } from '../core/options.js';
import type { CallResult, ExecuteOptions, Policy } from '../core/policy.js';

/** Options of `gear.bulkhead`. */
export interface BulkheadOptions extends SharedOptions {
  /** The most calls that may run at once across the fleet. 0 refuses every call. */
  maxConcurrent: number;
  /** Named caps for subjects, such as `{ pro: { maxConcurrent: 10 } }`. Operators see and patch them by name. */
  plans?: Record<string, BulkheadPlan> | undefined;
  /** The most calls that may wait across the fleet. Default 100. */
  maxQueue?: number | undefined;
  /** How long a call may wait. Default 10,000. */
  maxWaitMs?: number | undefined;
  /** How long a permit stays taken after its replica dies. A live replica renews its permits. Default 10,000. */
  leaseMs?: number | undefined;
  /** A permit held this long is taken back. Default 600,000. */
  maxHoldMs?: number | undefined;
  /**
   * Who gets a free permit. `'fifo'`, the default: the call that has waited longest. `'fair'`: the highest `priority`,
   * then the `tenant` that holds the fewest permits, then the one served longest ago, then the earliest call.
   */
  order?: 'fifo' | 'fair' | undefined;
  /**
   * Finds the cap that the dependency can take, between `minConcurrent` and `maxConcurrent`, from the latencies and the
   * overload of the whole fleet's calls.
   */
  adaptive?: boolean | undefined;
  /** The lowest that an adaptive cap goes. Default 1. */
  minConcurrent?: number | undefined;
  /** Says whether a call met overload. `undefined` leaves it to the default: a 429, 503, 504 or 529, or a timeout. */
  isOverload?: ((result: CallResult) => boolean | undefined) | undefined;
}

/** What a plan gives each of its subjects, in place of the bulkhead's own cap. */
export interface BulkheadPlan {
  maxConcurrent: number;
}

/** What a call tells an adaptive cap. Only the latency of a `'success'` counts. */
export type LoadOutcome = 'success' | 'overload' | 'ignore';

/** Options of a bulkhead's `for`. */
export interface SubjectBulkheadOptions {
  /** One of the bulkhead's `plans`. Any other name is a `ConfigError`. */
  plan?: string | undefined;
  /**
   * This subject's cap, in place of its plan's or the bulkhead's. An operator's patch that lowers the bulkhead's cap is
   * a ceiling on both. If calls give one subject different caps, each replica applies the cap of its latest call.
   */
  maxConcurrent?: number | undefined;
}

/** Options of a bulkhead's `acquire`. */
export interface AcquireOptions extends ExecuteOptions {
  /** Cancels the wait. It has no effect on a permit once granted. */
  signal?: AbortSignal | undefined;
}

/** Permission to run one call. It counts toward `maxConcurrent` until it is released. */
export interface BulkheadPermit extends AsyncDisposable {
  /** The id under which operators see and revoke it. */
  readonly id: string;
  /** Aborts with `LeaseLostError` if the permit is lost before it is released. */
  readonly signal: AbortSignal;
  /** It was granted by this replica alone, while Redis was down. */
  readonly degraded: boolean;
  /** Tells an adaptive cap how the call ended. Call it before `release`, which otherwise reports a `'success'`. */
  setOutcome(outcome: LoadOutcome): void;
  /** Resolves once Redis has the release, or is found to be down. It never rejects, and may be called again. */
  release(): Promise<void>;
}

/** How full a bulkhead is, and the limits this replica applies to it. */
export interface BulkheadStatus {
  name: string;
  subject: string | undefined;
  /** Permits held. */
  active: number;
  /** Calls waiting. */
  queued: number;
  /** The cap in force. It differs from `maxConcurrent` if it is adaptive, and is then this replica's own in an outage. */
  limit: number;
  maxConcurrent: number;
  maxQueue: number;
  /** Redis is down, so `active` and `queued` count this replica alone. */
  degraded: boolean;
}

/** One cap with its queue: a whole bulkhead, or one subject's. */
export interface SubjectBulkhead extends Policy {
  readonly name: string;
  /** Waits for a permit. Throws `BulkheadFullError` if the queue is full or the wait runs out. */
  acquire(options?: AcquireOptions): Promise<BulkheadPermit>;
  status(): Promise<BulkheadStatus>;
}

/** A cap on concurrent calls across the fleet, with one queue for the calls beyond it. */
export interface Bulkhead extends SubjectBulkhead {
  /** The same limits, counted apart for one customer or host. It costs no memory while the subject is idle. */
  for(subject: string | number | bigint, options?: SubjectBulkheadOptions): SubjectBulkhead;
}
