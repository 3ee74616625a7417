import { isRefusal, neverBegan } from '../../core/errors.js';
import { contain } from '../../core/events.js';
import { unnamedTimeouts } from '../../core/failures.js';
import { effectiveStatusOf, isError } from '../../core/responses.js';
import type { BulkheadPolicy } from '../options.js';
import type { LoadOutcome } from '../types.js';

/** 529 is what some providers send in place of 503. */
const OVERLOAD_STATUSES: readonly unknown[] = [429, 503, 504, 529];
/** As Node, undici and axios name their timeouts. */
const TIMEOUT_CODE = /TIMEDOUT|TIMEOUT|^ECONNABORTED$/;

function isTimeout(error: unknown): boolean {
  if (!isError(error)) return false;
  if (unnamedTimeouts.has(error)) return true;
  const codes = [error, error.cause].map((each) => String((each as NodeJS.ErrnoException | undefined)?.code));
  return error.name.includes('Timeout') || codes.some((code) => TIMEOUT_CODE.test(code));
}

/**
 * What a call says about the dependency's load. An ordinary error says nothing, not even by its latency, since errors
 * are often quick. It never throws.
 */
export function loadOutcomeOf(
  policy: BulkheadPolicy,
  signal: AbortSignal | undefined,
  threw: boolean,
  result: unknown,
): LoadOutcome {
  // A timeout outside the bulkhead shows only on the signal. A caller who gave up for another reason says nothing.
  if (signal?.aborted)
    return isTimeout(signal.reason) ? loadOutcomeOf(policy, undefined, true, signal.reason) : 'ignore';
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
    const byDefault = OVERLOAD_STATUSES.includes(status) || (threw && isTimeout(result));
    if (typeof custom === 'boolean' ? custom : byDefault) return 'overload';
    return threw || (status ?? 0) >= 400 ? 'ignore' : 'success';
  } catch {
    // A strict proxy throws when asked for a field it does not have.
    return custom === true ? 'overload' : threw ? 'ignore' : 'success';
  }
}
