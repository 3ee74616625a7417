// The errors that Switchgear raises, and how to find one that a client library has wrapped.
import { recognizeAcrossCopies } from './copies.js';
import { httpStatusOf, isError } from './responses.js';

/** The base of every error Switchgear raises. */
export class SwitchgearError extends Error {
  override readonly name: string = 'SwitchgearError';
  /** Stable across releases, unlike `message`. */
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** A policy declined to run the call: the guarded function never started. */
export abstract class Refusal extends SwitchgearError {
  /** The name of the policy that refused. */
  readonly policy: string;
  /** When asking again may succeed, or `null` if that is unknown or waiting cannot help. */
  readonly retryAfterMs: number | null;

  constructor(code: string, reason: string, policy: string, retryAfterMs: number | null) {
    super(code, `${JSON.stringify(policy)} ${reason}`);
    this.policy = policy;
    this.retryAfterMs = retryAfterMs;
  }
}

/** The circuit is open, or half-open with every probe taken. */
export class CircuitOpenError extends Refusal {
  override readonly name = 'CircuitOpenError';

  constructor(policy: string, retryAfterMs: number | null = null) {
    super('CIRCUIT_OPEN', 'refused the call: its circuit is open', policy, retryAfterMs);
  }
}

/** A limiter used as a policy refused the call. */
export class RateLimitedError extends Refusal {
  override readonly name = 'RateLimitedError';

  constructor(policy: string, retryAfterMs: number | null = null) {
    super('RATE_LIMITED', 'refused the call: its rate limit is spent', policy, retryAfterMs);
  }
}

/** Every permit is held, and the queue is full or the wait ran out. */
export class BulkheadFullError extends Refusal {
  override readonly name = 'BulkheadFullError';

  constructor(policy: string, retryAfterMs: number | null = null) {
    super('BULKHEAD_FULL', 'refused the call: its bulkhead is full', policy, retryAfterMs);
  }
}

/** This process has more work than it should take on. */
export class OverloadedError extends Refusal {
  override readonly name = 'OverloadedError';

  constructor(policy: string, retryAfterMs: number | null = null) {
    super('OVERLOADED', 'refused the call: this process is overloaded', policy, retryAfterMs);
  }
}

/** Redis is down, and the policy cannot or may not decide without it. */
export class StoreUnavailableError extends Refusal {
  override readonly name = 'StoreUnavailableError';

  constructor(policy: string, retryAfterMs: number | null = null) {
    super('STORE_UNAVAILABLE', 'refused the call: Redis is unavailable', policy, retryAfterMs);
  }
}

/** A `timeout` policy ran out. */
export class TimeoutError extends SwitchgearError {
  override readonly name = 'TimeoutError';
  /** The time the call was given. */
  readonly timeoutMs: number;

  constructor(timeoutMs: number) {
    super('TIMEOUT', `The call timed out after ${timeoutMs} ms`);
    this.timeoutMs = timeoutMs;
  }
}

/** Whether the call had no time left to start, so that the dependency was never called. */
export function neverBegan(error: unknown): boolean {
  return error instanceof TimeoutError && error.timeoutMs === 0;
}

/** Why a bulkhead permit ended while its holder was still running. */
export type LeaseLossReason = 'expired' | 'revoked' | 'max-hold' | 'closed';

/** The abort reason of a permit's signal: the call no longer counts toward the bulkhead's cap. */
export class LeaseLostError extends SwitchgearError {
  override readonly name = 'LeaseLostError';
  /** The name of the bulkhead. */
  readonly policy: string;
  readonly reason: LeaseLossReason;

  constructor(policy: string, reason: LeaseLossReason) {
    super('LEASE_LOST', `The permit for ${JSON.stringify(policy)} was lost (${reason})`);
    this.policy = policy;
    this.reason = reason;
  }
}

/** A bad option or argument. It is raised whatever `whenRedisDown` says, and no fallback handles it. */
export class ConfigError extends SwitchgearError {
  override readonly name = 'ConfigError';
  /** The option or argument at fault, as a dotted path. */
  readonly field: string;

  constructor(field: string, problem: string) {
    super('INVALID_CONFIG', `${field} ${problem}`);
    this.field = field;
  }
}

recognizeAcrossCopies({
  SwitchgearError,
  Refusal,
  CircuitOpenError,
  RateLimitedError,
  BulkheadFullError,
  OverloadedError,
  StoreUnavailableError,
  TimeoutError,
  LeaseLostError,
  ConfigError,
});

/** How far a chain of causes is followed, since causes can form a loop. */
export const MAX_CAUSES = 8;

/**
 * The error of ours that `error` is, or that a client library has wrapped in its own. A wrapper with an HTTP status is
 * not looked into: whoever made it has already chosen how the failure is answered.
 */
export function ownErrorOf(error: unknown): SwitchgearError | undefined {
  try {
    let current = error;
    for (let depth = 0; depth < MAX_CAUSES && isError(current); depth++) {
      if (current instanceof SwitchgearError) return current;
      if (httpStatusOf(current) !== undefined) break;
      // Stripe keeps the cause in `detail`.
      current = current.cause ?? Reflect.get(current, 'detail');
    }
  } catch {
    // A getter threw, so the error is not one of ours.
  }
  return undefined;
}

/** The refusal that `error` is, or that it has as a `cause`. */
export function refusalOf(error: unknown): Refusal | undefined {
  const own = ownErrorOf(error);
  return own instanceof Refusal ? own : undefined;
}

/** A client library's error around a refusal. It has none of the refusal's fields, which `refusalOf` gives. */
export interface WrappedRefusal extends Error {
  cause: unknown;
  code?: unknown;
  policy?: undefined;
  retryAfterMs?: undefined;
}

/** Whether a policy declined the call before it started, which makes it safe to run later or elsewhere. */
export function isRefusal(error: unknown): error is Refusal | WrappedRefusal {
  return refusalOf(error) !== undefined;
}
