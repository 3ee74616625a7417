// Judges how a call ended: whether it counts as a failure, and what a failure tells the circuit.

import { isRefusal, neverBegan } from '../core/errors.js';
import { type FailureKind, kindOf, retryAfterMsOf } from '../core/failures.js';
import { hasErrorStatus, httpStatusOf, isError } from '../core/responses.js';
import type { BreakerPolicy } from './options.js';
import type { CallOutcome } from './types.js';

const OUTCOMES: readonly unknown[] = ['success', 'failure', 'ignore'];

const isOutcome = (value: unknown): value is CallOutcome => OUTCOMES.includes(value);

const OUTCOME_OF: Record<FailureKind, CallOutcome> = {
  answered: 'success',
  conflict: 'success',
  local: 'ignore',
  'turned-away': 'failure',
  interrupted: 'failure',
  'server-error': 'failure',
  dns: 'failure',
  broken: 'failure',
};

/** Such as `TypeError`, `S3ServiceException` or `InvalidInstanceID.NotFound`. */
const ERROR_NAME = /^[A-Za-z][A-Za-z\d.]{0,63}$/;
/** Such as `ERR_HTTP2_STREAM_ERROR`, `rate_limit_exceeded`, or a short one such as `53300`, `40P01` or `14`. */
const ERROR_CODE = /^(?:[A-Z][A-Z\d_]{1,63}|[a-z][a-z_]{1,63}|[A-Z\d]{1,5})$/;

/** Never throws. */
export function classify(policy: BreakerPolicy, threw: boolean, result: unknown): CallOutcome {
  if (threw && neverBegan(result)) return 'ignore';
  return customOutcome(policy, threw, result) ?? defaultOutcome(threw, result);
}

/** If the application's `classify` is at fault, it gets a warning and the default decides. */
function customOutcome(policy: BreakerPolicy, threw: boolean, result: unknown): CallOutcome | undefined {
  const { classify: custom } = policy.settings;
  if (custom === undefined) return undefined;
  let problem = "returned something other than 'success', 'failure', 'ignore' or undefined";
  try {
    const outcome: unknown = custom(threw ? { error: result } : { value: result });
    if (outcome === undefined || isOutcome(outcome)) return outcome;
    if (outcome instanceof Promise) outcome.catch(() => {});
  } catch {
    problem = 'threw';
  }
  policy.runtime.events.warn('CLASSIFY_FAILED', `classify of ${policy.title} ${problem}`);
  return undefined;
}

function defaultOutcome(threw: boolean, result: unknown): CallOutcome {
  if (!threw && !hasErrorStatus(result)) return 'success';
  return isRefusal(result) ? 'ignore' : OUTCOME_OF[kindOf(result)];
}

/** How long a failure tells the whole fleet to stay away, if the breaker obeys `Retry-After`. */
export function requestedPauseMs(
  { settings: { maxRetryAfterMs } }: BreakerPolicy,
  failure: unknown,
): number | undefined {
  if (maxRetryAfterMs === undefined) return undefined;
  try {
    const status = isRefusal(failure) ? undefined : httpStatusOf(failure);
    if (status !== 429 && status !== 503) return undefined;
    return Math.min(retryAfterMsOf(failure), maxRetryAfterMs) || undefined;
  } catch {
    // A getter threw. The failure counts all the same.
    return undefined;
  }
}

function matching(text: unknown, pattern: RegExp): string | undefined {
  return typeof text === 'string' && pattern.test(text) ? text : undefined;
}

/** gRPC and MongoDB number their codes. The number of a `DOMException` only repeats its name. */
function codeOf(error: unknown): unknown {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'number' && !(error instanceof DOMException) ? String(code) : code;
}

/** For operators. Messages hold URLs, queries and tokens, so only what looks like a constant is taken. */
export function describeFailure(result: unknown): string | undefined {
  try {
    const error = isError(result) ? result : undefined;
    const status = httpStatusOf(result);
    const parts = [
      matching(error?.name, ERROR_NAME),
      matching(codeOf(error) ?? codeOf(error?.cause), ERROR_CODE),
      status && `HTTP ${status}`,
    ];
    return parts.filter(Boolean).join(' ') || undefined;
  } catch {
    // A getter threw. The failure counts all the same.
    return undefined;
  }
}
