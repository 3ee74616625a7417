// Which failures `retry` repeats by default, and how long it waits before each retry.
import { type FailureKind, isUnsafeToRepeat, kindOf } from '../core/failures.js';

/** How one kind of failure is retried. */
export interface RetryRule {
  /** Retries for this kind in one call, within the policy's own limit. */
  readonly maxRetries: number;
  readonly maxDelayMs: number;
}

const TRANSIENT: RetryRule = { maxRetries: Infinity, maxDelayMs: Infinity };
const NEVER: RetryRule = { maxRetries: 0, maxDelayMs: Infinity };

const RULES: Record<FailureKind, RetryRule> = {
  'turned-away': TRANSIENT,
  interrupted: TRANSIENT,
  conflict: TRANSIENT,
  // A 500 is often a bug, which more retries would not cure.
  'server-error': { maxRetries: 2, maxDelayMs: Infinity },
  // One quick retry cures a lost packet, and no number of retries cures a wrong name.
  dns: { maxRetries: 1, maxDelayMs: 250 },
  answered: NEVER,
  local: NEVER,
  broken: NEVER,
};

/** How to retry an error or a response by default. */
export function retryRuleFor(failure: unknown): RetryRule {
  try {
    const kind = kindOf(failure);
    const mayHaveRun = kind === 'interrupted' || kind === 'server-error';
    return mayHaveRun && isUnsafeToRepeat(failure) ? NEVER : RULES[kind];
  } catch {
    // A getter of the error threw. The caller must still get its own error, and not that one.
    return NEVER;
  }
}

/** How the wait grows from one retry to the next. */
export type Backoff = 'immediate' | 'fixed' | 'linear' | 'exponential';

/** How the wait is randomised, so that callers who failed together do not return together. */
export type Jitter = 'none' | 'full' | 'proportional' | 'decorrelated';

interface Schedule {
  backoff: Backoff;
  jitter: Jitter;
  baseDelayMs: number;
  maxDelayMs: number;
}

/** Multiples of the base delay. */
const GROWTH: Record<Backoff, (retry: number) => number> = {
  immediate: () => 0,
  fixed: () => 1,
  linear: (retry) => retry,
  // Without a bound the power would reach Infinity, and a base of 0 times that is NaN.
  exponential: (retry) => 2 ** Math.min(retry - 1, 64),
};

/** The waits before one call's first, second and later retries. None exceeds `maxDelayMs`. */
export function* delaysMs({ backoff, jitter, baseDelayMs, maxDelayMs }: Schedule): Generator<number, never> {
  let delayMs = baseDelayMs;
  for (let retry = 1; ; retry++) {
    const plainMs = Math.min(maxDelayMs, baseDelayMs * GROWTH[backoff](retry));
    if (jitter === 'none' || plainMs === 0) delayMs = plainMs;
    else if (jitter === 'full') delayMs = between(0, plainMs);
    else if (jitter === 'proportional') delayMs = between(plainMs * 0.5, plainMs * 1.5);
    else delayMs = between(baseDelayMs, delayMs * 3);
    delayMs = Math.min(maxDelayMs, delayMs);
    yield delayMs;
  }
}

function between(low: number, high: number): number {
  return low + Math.random() * (high - low);
}
