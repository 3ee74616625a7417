// Runs a failed call again: the policy, then which failures it retries by default, and how long it waits.

import { Type } from '@sinclair/typebox';
import { Context, isRecoverable, onAbort, reportActivity } from '../core/context.js';
import { neverBegan, TimeoutError } from '../core/errors.js';
import { type FailureKind, isUnsafeToRepeat, kindOf, retryAfterMsOf } from '../core/failures.js';
import { CallbackSchema, Count, Strict } from '../core/options.js';
import {
  agrees,
  checkResult,
  type ExecuteOptions,
  type ExecutionContext,
  type Guarded,
  type Policy,
} from '../core/policy.js';
import { discard, hasErrorStatus } from '../core/responses.js';
import { MAX_TIMER_MS, validate } from '../core/validate.js';
import { adopt, checkPolicy, NO_POLICY } from './pipeline.js';

/** What `retryIf` is told besides the failure. */
export interface RetryInfo {
  /** The attempt that failed, counted from 1. */
  attempt: number;
  /** What the default table would decide. */
  retryable: boolean;
}

/** Options for `retry`. */
export interface RetryOptions {
  /** Attempts after the first. Default 3. */
  maxRetries?: number | undefined;
  /** Default `'exponential'`. */
  backoff?: Backoff | undefined;
  /** Default `'full'`. */
  jitter?: Jitter | undefined;
  /** Default 1,000. */
  baseDelayMs?: number | undefined;
  /** No wait is longer, and a longer `Retry-After` ends the retries. Default 30,000. */
  maxDelayMs?: number | undefined;
  /** Decides in place of the default table. It is given each error, and each `Response` of 400 or above. */
  retryIf?: ((failure: unknown, info: RetryInfo) => boolean | PromiseLike<boolean>) | undefined;
  /** Every retry runs through this policy, such as `limiter.for('payments')`. Its refusal ends the retries. */
  budget?: Policy | undefined;
}

const DelayMs = Type.Optional(Type.Number({ minimum: 0, maximum: MAX_TIMER_MS }));
export const RetrySchema = Strict({
  maxRetries: Type.Optional(Count()),
  backoff: Type.Optional(Type.Union(['immediate', 'fixed', 'linear', 'exponential'].map((name) => Type.Literal(name)))),
  jitter: Type.Optional(Type.Union(['none', 'full', 'proportional', 'decorrelated'].map((name) => Type.Literal(name)))),
  baseDelayMs: DelayMs,
  maxDelayMs: DelayMs,
  retryIf: Type.Optional(CallbackSchema),
  budget: Type.Optional(Type.Unknown()),
});

/** How an attempt ended. */
type AttemptResult<T> = { threw: false; result: T } | { threw: true; result: unknown };

/** Runs the call again after a transient failure. The caller gets the last attempt's own value or error. */
export function retry(options: RetryOptions = {}): Policy {
  validate(RetrySchema, options);
  if (options.budget !== undefined) checkPolicy(options.budget, 'budget');
  return uncheckedRetry(options);
}

/** For options that have been checked. It is cheap enough to make for each call. */
export function uncheckedRetry(options: RetryOptions): Policy {
  const { maxRetries = 3, backoff = 'exponential', jitter = 'full', baseDelayMs = 1000, maxDelayMs = 30_000 } = options;
  const { retryIf, budget = NO_POLICY } = options;

  async function keepTrying<T>(fn: Guarded<T>, context: Context, first: AttemptResult<T>): Promise<AttemptResult<T>> {
    const delays = delaysMs({ backoff, jitter, baseDelayMs, maxDelayMs });
    const retriesByRule = new Map<RetryRule, number>();
    let last = first;
    for (let attempt = 1; attempt <= maxRetries; attempt++) {
      if (!hasFailed(last) || !isRecoverable(last.result, context)) break;

      const failure = last.result;
      const rule = retryRuleFor(failure);
      const retries = retriesByRule.get(rule) ?? 0;
      const retryable = retries < rule.maxRetries;
      const isWanted = retryIf ? await agrees(() => retryIf(failure, { attempt, retryable })) : retryable;
      if (!isWanted) break;
      retriesByRule.set(rule, retries + 1);

      const backoffMs = Math.min(delays.next().value, retryable ? rule.maxDelayMs : Infinity);
      const delayMs = Math.max(backoffMs, retryAfterMsOf(failure));
      if (delayMs > maxDelayMs || delayMs >= context.remainingMs()) break;

      const next = await retryWithin(budget, fn, context.with({ attempt: attempt + 1 }), failure, delayMs);
      if (next === undefined) break;
      if (next.threw && neverBegan(next.result)) {
        // The retry found no time left, which must not hide the error before it. A failed response cannot be given
        // back in the same way, because its body has been discarded.
        return last.threw ? last : { threw: true, result: new TimeoutError(Math.floor(delayMs) + 1) };
      }
      last = next;
    }
    return last;
  }

  return {
    async execute<T>(fn: Guarded<T>, callOptions?: ExecuteOptions): Promise<T> {
      const outer = Context.of(fn, callOptions);
      outer.abortSignal?.throwIfAborted();
      const context = outer.attempt === 1 ? outer : outer.with({ attempt: 1 });
      const first = await runAttempt(fn, context);
      const last = hasFailed(first) && context.repeatable ? await keepTrying(fn, context, first) : first;
      if (last.threw) throw last.result;
      return last.result;
    },
  };
}

/**
 * Waits and tries again, or gives `undefined` if the budget declines. The budget is asked before the wait, so that a
 * caller who gets no retry learns it at once, with the body of the failed response still there to read.
 */
async function retryWithin<T>(
  budget: Policy,
  fn: Guarded<T>,
  context: Context,
  failure: unknown,
  delayMs: number,
): Promise<AttemptResult<T> | undefined> {
  let isGranted = false;

  async function waitAndRun(given: ExecutionContext): Promise<T> {
    const inner = adopt(given, context).with({ attempt: context.attempt });
    // The budget may itself have waited.
    context.abortSignal?.throwIfAborted();
    if (delayMs >= inner.remainingMs()) return undefined as T;
    isGranted = true;
    reportActivity(inner, 'retry', failure, Math.ceil(delayMs));
    discard(failure);
    await sleep(Math.ceil(delayMs), inner.abortSignal);
    // A third-party budget may have given a signal that does not follow the caller's.
    context.abortSignal?.throwIfAborted();
    return fn(inner);
  }

  const ended = await runAttempt(() => budget.execute(waitAndRun, context), context);
  if (isGranted) return ended;
  if (!ended.threw || isRecoverable(ended.result, context)) return undefined;
  // The caller has aborted, or the budget is set up wrongly. The caller gets that error in place of the failure.
  discard(failure);
  return ended;
}

async function runAttempt<T>(fn: Guarded<T>, context: Context): Promise<AttemptResult<T>> {
  try {
    return { threw: false, result: checkResult(await fn(context)) };
  } catch (error) {
    return { threw: true, result: error };
  }
}

function hasFailed({ threw, result }: AttemptResult<unknown>): boolean {
  return threw || hasErrorStatus(result);
}

/** Waits, keeping the process alive. Rejects with the signal's own reason, and leaves no timer or listener behind. */
function sleep(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const timer = setTimeout(() => {
      unwatch();
      resolve();
    }, ms);
    const unwatch = onAbort(signal, () => {
      clearTimeout(timer);
      reject(signal?.reason);
    });
  });
}

// Which failures are retried by default

/** How one kind of failure is retried. */
interface RetryRule {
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
function retryRuleFor(failure: unknown): RetryRule {
  const kind = kindOf(failure);
  const mayHaveRun = kind === 'interrupted' || kind === 'server-error';
  return mayHaveRun && isUnsafeToRepeat(failure) ? NEVER : RULES[kind];
}

// How long the waits are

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
