import { ConfigError, isRefusal } from '../core/errors.js';
import { httpStatusOf, isResponse } from '../core/status.js';
import type { CallOutcome } from './types.js';

const OUTCOMES: readonly unknown[] = ['success', 'failure', 'ignore'];

export const isOutcome = (value: unknown): value is CallOutcome => OUTCOMES.includes(value);

const meansTrouble = (status: number): boolean => status >= 500 || status === 408 || status === 429;

/** Ours, or the reason of an `AbortSignal.timeout`. */
export function isTimeout(reason: unknown): boolean {
  return (reason as Error | null | undefined)?.name === 'TimeoutError';
}

export function defaultOutcome(threw: boolean, result: unknown): CallOutcome {
  if (!threw) return isResponse(result) && meansTrouble(result.status) ? 'failure' : 'success';
  if (isRefusal(result) || result instanceof ConfigError) return 'ignore';
  const status = httpStatusOf(result);
  return status !== undefined && status >= 400 && !meansTrouble(status) ? 'success' : 'failure';
}

function matching(text: unknown, pattern: RegExp): string | undefined {
  return typeof text === 'string' && pattern.test(text) ? text : undefined;
}

/** For operators. Messages hold URLs, queries and tokens, so only what looks like a constant is taken. */
export function describeFailure(result: unknown): string | undefined {
  try {
    const { name, code, cause } = (result instanceof Error ? result : {}) as NodeJS.ErrnoException;
    const status = httpStatusOf(result);
    const parts = [
      matching(name, /^[A-Za-z]{1,40}$/),
      matching(code ?? (cause as NodeJS.ErrnoException | undefined)?.code, /^[A-Z][A-Z_]{1,39}$/),
      status && `HTTP ${status}`,
    ];
    return parts.filter(Boolean).join(' ') || undefined;
  } catch {
    // A getter threw. The failure counts all the same.
    return undefined;
  }
}
