/** How the wait grows from one retry to the next. */
export type Backoff = 'immediate' | 'fixed' | 'linear' | 'exponential';

/** How the wait is randomised, so that callers who failed together do not return together. */
export type Jitter = 'none' | 'full' | 'proportional' | 'decorrelated';

export interface Schedule {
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
  // Unbounded, the power reaches Infinity, and a base of 0 would make that NaN.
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
