import type { Policy } from '../core/policy.js';
import type { SharedOptions } from '../core/schema.js';

/** Options of `gear.bulkhead`. */
export interface BulkheadOptions extends SharedOptions {
  /** The most calls that may run at once across the fleet. 0 refuses every call. */
  maxConcurrent: number;
  /** The most calls that may wait across the fleet. Default 100. */
  maxQueue?: number | undefined;
  /** How long a call may wait. Default 10,000. */
  maxWaitMs?: number | undefined;
  /** How long a replica that has died keeps its places. Live ones renew theirs. Default 10,000. */
  leaseMs?: number | undefined;
  /** A permit held this long is taken back. Default 600,000. */
  maxHoldMs?: number | undefined;
}

/** Options of a bulkhead's `acquire`. */
export interface AcquireOptions {
  /** Cancels the wait. It has no effect on a permit once granted. */
  signal?: AbortSignal | undefined;
}

/** A place in a bulkhead, held until it is released. */
export interface BulkheadPermit extends AsyncDisposable {
  /** The id under which operators see and revoke it. */
  readonly id: string;
  /** Aborts with `LeaseLostError` if the place is lost before it is released. */
  readonly signal: AbortSignal;
  /** It was granted by this replica alone, while Redis was down. */
  readonly degraded: boolean;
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

/** A cap on concurrent calls across the fleet, with a first-in, first-out queue. */
export interface Bulkhead extends SubjectBulkhead {
  /** The same limits, counted apart for one customer or host. It costs no memory while the subject is idle. */
  for(subject: string | number | bigint): SubjectBulkhead;
}
