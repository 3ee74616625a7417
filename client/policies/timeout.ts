// Gives a call a deadline, which is never later than that of an enclosing timeout.
import { Type } from '@sinclair/typebox';
import { Context, reportActivity } from '../core/context.js';
import { TimeoutError } from '../core/errors.js';
import { Strict } from '../core/options.js';
import type { ExecuteOptions, Guarded, Policy } from '../core/policy.js';
import { checkResult } from '../core/policy.js';
import { yieldIfDue } from '../core/timers.js';
import { MAX_TIMER_MS, validate } from '../core/validate.js';
import { Scope } from './scope.js';

/** Options for `timeout`. */
export interface TimeoutOptions {
  /** End at least this long before the enclosing timeout, to leave time for a fallback. Default 0. */
  reserveMs?: number | undefined;
}

export const TimeoutMsSchema = Type.Number({ exclusiveMinimum: 0, maximum: MAX_TIMER_MS });
const TimeoutSchema = Strict({ reserveMs: Type.Optional(Type.Number({ minimum: 0, maximum: MAX_TIMER_MS })) });

/** After `ms`, aborts the call's signal and rejects with `TimeoutError`, even if the function ignores the signal. */
export function timeout(ms: number, options: TimeoutOptions = {}): Policy {
  validate(TimeoutMsSchema, ms, 'ms');
  const { reserveMs = 0 } = validate(TimeoutSchema, options);

  return {
    async execute<T>(fn: Guarded<T>, callOptions?: ExecuteOptions): Promise<T> {
      const context = Context.of(fn, callOptions);
      context.abortSignal?.throwIfAborted();
      const now = performance.now();
      const allowedMs = Math.min(ms, context.deadline - reserveMs - now);
      if (allowedMs <= 0) {
        const error = new TimeoutError(0);
        reportActivity(context, 'timeout', error);
        await yieldIfDue();
        throw error;
      }

      const scope = new Scope();
      const timer = setTimeout(expire, Math.ceil(allowedMs), scope, Math.ceil(allowedMs), context);
      try {
        return checkResult(await scope.run(fn, context, now + allowedMs));
      } finally {
        clearTimeout(timer);
      }
    },
  };
}

function expire(scope: Scope, timeoutMs: number, context: Context): void {
  const error = new TimeoutError(timeoutMs);
  if (scope.abort(error)) reportActivity(context, 'timeout', error);
}
