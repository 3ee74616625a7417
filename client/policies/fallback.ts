import { reportActivity } from '../core/activity.js';
import { Context } from '../core/context.js';
import { checkResult } from '../core/observable.js';
import type { ExecuteOptions, ExecutionContext, Guarded, Policy } from '../core/policy.js';
import { Strict } from '../core/schema.js';
import { validate } from '../core/validate.js';
import { agrees, CallbackSchema, isRecoverable } from './recovery.js';

/** Options for `fallback`. */
export interface FallbackOptions {
  /** Which errors the handler takes: `isRefusal`, for instance, or `() => true` for all. */
  when: (error: unknown) => boolean | PromiseLike<boolean>;
}

const FallbackSchema = Strict({ when: CallbackSchema });

/** Gives `handler`'s value if the call throws an error that `when` accepts, except a `ConfigError` or an abort. */
export function fallback<Substitute>(
  handler: (error: unknown, context: ExecutionContext) => Substitute | PromiseLike<Substitute>,
  options: FallbackOptions,
): Policy<Substitute> {
  validate(CallbackSchema, handler, 'handler');
  validate(FallbackSchema, options ?? {});
  const { when } = options;

  return {
    async execute<T>(fn: Guarded<T>, callOptions?: ExecuteOptions): Promise<T | Substitute> {
      const context = Context.of(fn, callOptions);
      context.abortSignal?.throwIfAborted();
      try {
        return checkResult(await fn(context.wrapped));
      } catch (error) {
        const wanted = isRecoverable(error, context) && (await agrees(() => when(error)));
        if (!wanted || context.abortSignal?.aborted) throw error;
        reportActivity(context, 'fallbacks', error);
        return handler(error, context.wrapped);
      }
    },
  };
}
