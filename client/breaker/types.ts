// The public types of a breaker.

import type { BreakerState } from '../core/events.js';
import type { SharedOptions } from '../core/options.js';
import type { CallResult, Policy } from '../core/policy.js';

/** When a closed circuit opens. Reaching a threshold is enough, and rates run from 0 to 1. */
export type TripRule =
  | { consecutiveFailures: number }
  | { failures: number; windowMs: number }
  | {
      failureRate: number;
      minimumCalls: number;
      windowMs: number;
      /** A call that takes at least this long is slow. */
      slowCallMs?: number | undefined;
      /** Default: the same as `failureRate`. */
      slowCallRate?: number | undefined;
    };

/** How a call counts toward the trip rule. */
export type CallOutcome = 'success' | 'failure' | 'ignore';

/** Options of `gear.breaker`. */
export interface BreakerOptions extends SharedOptions {
  /** Default `{ consecutiveFailures: 5 }`. */
  trip?: TripRule | undefined;
  /** How long the circuit stays open before it is probed. Default 30,000. */
  openMs?: number | undefined;
  /** Each failed probe doubles the open period, up to this. Default: the same as `openMs`. */
  maxOpenMs?: number | undefined;
  /** Trial calls at once, across the fleet. Default 1. */
  probes?: number | undefined;
  /** Successful probes that close the circuit. Default 3. */
  successesToClose?: number | undefined;
  /** A probe that has not reported after this long frees its place. Default 30,000. */
  probeTimeoutMs?: number | undefined;
  /** Failures must come from this many replicas, or from all that made calls if those are fewer. Default 1. */
  minimumReplicas?: number | undefined;
  /** One failed 429 or 503 with `Retry-After` opens the circuit for that long, up to this. Default: it does not. */
  maxRetryAfterMs?: number | undefined;
  /** Decides how a call counts. It must be synchronous. Return `undefined` to use the default rules. */
  classify?: ((result: CallResult) => CallOutcome | undefined) | undefined;
  /** `'strict'` asks Redis before every call, and awaits the report after it. Default `'cached'`. */
  consistency?: 'cached' | 'strict' | undefined;
}

/** Permission to make one call. Report its outcome once: later reports are ignored, and none rejects. */
export interface BreakerPermit {
  /** The call is a trial of a half-open circuit. */
  readonly probe: boolean;
  /** Redis was down, so this replica decided alone. */
  readonly degraded: boolean;
  /** Reports that the call succeeded. */
  success(): Promise<void>;
  /** Reports a failure. Operators are shown the error's name, code and status, never its message. */
  failure(error?: unknown): Promise<void>;
  /** Ends the call without counting it. */
  ignore(): Promise<void>;
}

/** A state forced by an operator: `'trip'` keeps the circuit open, `'bypass'` closed. Times are epoch milliseconds. */
export interface BreakerHold {
  type: 'trip' | 'bypass';
  reason: string | null;
  by: string | null;
  since: number;
  /** `null` if the hold lasts until the circuit is reset. */
  expiresAt: number | null;
  /** Set when a subject has no hold of its own, and this is its breaker's. */
  allSubjects?: true;
}

/** Why a circuit last opened. */
export interface BreakerTrip {
  at: number;
  cause: string;
  /** The label of the replica whose call opened it; `null` if an operator did. */
  replica: string | null;
  /** The name, code and status of that call's error. */
  error: string | null;
}

/** The current state of a circuit. Times are epoch milliseconds. */
export interface BreakerStatus {
  name: string;
  subject: string | null;
  state: BreakerState;
  hold: BreakerHold | null;
  /** Time until an open circuit lets a call through: 0 unless open, and `null` under a trip with no end. */
  retryAfterMs: number | null;
  /** When it entered this state; `null` if it has no stored state. */
  since: number | null;
  consecutiveFailures: number;
  /** The counts in the trip rule's window. They start again at each transition. */
  window: { calls: number; failures: number; slow: number };
  probes: { active: number; successes: number };
  lastTrip: BreakerTrip | null;
  /** Redis was down, so this is what this replica alone knows. */
  degraded: boolean;
}

/** One circuit: a breaker's own, or one subject's. */
export interface BreakerCircuit extends Policy {
  readonly name: string;
  /** For work that does not fit in a function. Throws `CircuitOpenError`; the signal cancels only the wait. */
  acquire(options?: { signal?: AbortSignal | undefined }): Promise<BreakerPermit>;
  /** Reports this replica's pending outcomes, and reads Redis. */
  status(): Promise<BreakerStatus>;
}

/** A circuit breaker that every replica declaring its name shares. */
export interface Breaker extends BreakerCircuit {
  /** A separate circuit for one host or customer, under the same options. */
  for(subject: string | number | bigint): BreakerCircuit;
}
