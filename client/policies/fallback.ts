// Answers a failed call with something else.
import { Context, reportActivity } from '../core/context.js';
import { Strict } from '../core/options.js';
import type { ExecuteOptions, ExecutionContext, Guarded, Policy } from '../core/policy.js';
import { checkResult } from '../core/policy.js';
import { yieldIfDue } from '../core/timers.js';
import { validate } from '../core/validate.js';
import { agrees, CallbackSchema, discard, isFailedResponse, isRecoverable } from './recovery.js';

/** Options for `fallback`. */
export interface FallbackOptions {
  /** Which errors and failed responses the handler takes: `isRefusal`, for instance, or `() => true` for all. */
  when: (error: unknown) => boolean | PromiseLike<boolean>;
}

const FallbackSchema = Strict({ when: CallbackSchema });

/** Gives `handler`'s value for an error or failed response that `when` accepts, except a `ConfigError` or an abort. */
export function fallback<Substitute>(
  handler: (error: unknown, context: ExecutionContext) => Substitute | PromiseLike<Substitute>,
  options: FallbackOptions,
): Policy<Substitute> {
  validate(CallbackSchema, handler, 'handler');
  validate(FallbackSchema, options ?? {});
  const { when } = options;

  async function shouldHandle(failure: unknown, context: Context): Promise<boolean> {
    await yieldIfDue();
    const wanted = isRecoverable(failure, context) && (await agrees(() => when(failure)));
    if (!wanted || context.abortSignal?.aborted) return false;
    reportActivity(context, 'fallbacks', failure);
    return true;
  }

  async function replaceResponse(response: unknown, context: Context): Promise<Substitute> {
    let substitute: Substitute | undefined;
    try {
      substitute = await handler(response, context);
      return substitute;
    } finally {
      // The handler may have passed the response on, or made a new one from its body.
      if (bodyOf(substitute) !== bodyOf(response)) discard(response);
    }
  }

  return {
    async execute<T>(fn: Guarded<T>, callOptions?: ExecuteOptions): Promise<T | Substitute> {
      const context = Context.of(fn, callOptions);
      context.abortSignal?.throwIfAborted();
      let value: T;
      try {
        value = checkResult(await fn(context));
      } catch (error) {
        if (await shouldHandle(error, context)) return handler(error, context);
        throw error;
      }
      if (isFailedResponse(value) && (await shouldHandle(value, context))) return replaceResponse(value, context);
      return value;
    },
  };
}

const bodyOf = (value: unknown): unknown => (value as { body?: unknown } | null | undefined)?.body;
