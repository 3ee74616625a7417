// Answers a failed call with something else.
import { Context, isRecoverable, reportActivity } from '../core/context.js';
import { isFailedResponse } from '../core/failures.js';
import { CallbackSchema, Strict } from '../core/options.js';
import {
  agrees,
  checkResult,
  type ExecuteOptions,
  type ExecutionContext,
  type Guarded,
  type Policy,
} from '../core/policy.js';
import { discard } from '../core/responses.js';
import { yieldIfDue } from '../core/timers.js';
import { validate } from '../core/validate.js';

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
    reportActivity(context, 'fallback', failure);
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

/** `in` comes first, because a strict proxy throws when asked for a field that it does not have. */
const bodyOf = (value: unknown): unknown => ('body' in Object(value) ? Object(value).body : undefined);
