import { Type } from '@sinclair/typebox';
import { Context, reportActivity } from '../core/context.js';
import { ConfigError } from '../core/errors.js';
import { Strict } from '../core/options.js';
import type { ExecuteOptions, Guarded } from '../core/policy.js';
import { checkResult } from '../core/policy.js';
import { yieldIfDue } from '../core/timers.js';
import { validate } from '../core/validate.js';
import { discard } from './discard.js';
import { CallbackSchema, isFailedResponse, isRecoverable } from './recovery.js';
import { Scope } from './scope.js';

/** A dependency that the answer can do without. */
export interface OptionalDependency {
  run: Guarded<unknown>;
  /** The value to use when `run` throws, or gives a failed response such as a 503. */
  default: unknown;
}

type RequiredSet = Record<string, Guarded<unknown>>;
type OptionalSet = Record<string, OptionalDependency>;
type None = Record<never, never>;

/** What `gather` runs, by name. */
export interface Dependencies<Required extends RequiredSet, Optional extends OptionalSet> {
  required?: Required | undefined;
  optional?: Optional | undefined;
}

/** What `gather` resolves to. */
export interface Gathered<Required extends RequiredSet, Optional extends OptionalSet> {
  /** Each dependency's value, or its default. */
  values: { [Name in keyof Required]: Awaited<ReturnType<Required[Name]>> } & {
    [Name in keyof Optional]: Awaited<ReturnType<Optional[Name]['run']>> | Optional[Name]['default'];
  };
  /** The optional dependencies that failed, in the order they were declared. */
  degraded: (keyof Optional & string)[];
  /** Why each of them failed. */
  errors: { [Name in keyof Optional]?: unknown };
}

const DependenciesSchema = Strict({
  required: Type.Optional(Type.Record(Type.String(), CallbackSchema)),
  optional: Type.Optional(Type.Record(Type.String(), Strict({ run: CallbackSchema, default: Type.Unknown() }))),
});

/**
 * Runs dependencies side by side. A failed optional one gets its default; a failed required one rejects with its own
 * error at once, and aborts the rest.
 */
export async function gather<Required extends RequiredSet = None, Optional extends OptionalSet = None>(
  dependencies: Dependencies<Required & RequiredSet, Optional & OptionalSet>,
  options?: ExecuteOptions,
): Promise<Gathered<Required, Optional>> {
  validate(DependenciesSchema, dependencies);
  const required = Object.entries<Guarded<unknown>>(dependencies.required ?? {});
  const optional = Object.entries<OptionalDependency>(dependencies.optional ?? {});
  for (const [name] of optional) {
    if (Object.hasOwn(dependencies.required ?? {}, name)) throw new ConfigError(`optional.${name}`, 'is also required');
  }
  const outer = Context.of(gather, options);
  outer.abortSignal?.throwIfAborted();

  const errors = new Map<string, unknown>();
  const scope = new Scope();
  let calls: Promise<[string, unknown]>[] = [];

  async function call(
    name: string,
    run: Guarded<unknown>,
    context: Context,
    spare?: OptionalDependency,
  ): Promise<[string, unknown]> {
    // An earlier dependency may have failed as it started.
    context.abortSignal?.throwIfAborted();
    try {
      const value = checkResult(await run(context));
      if (spare === undefined || !isFailedResponse(value)) return [name, value];
      discard(value);
      throw value;
    } catch (error) {
      if (spare === undefined || !isRecoverable(error, context)) {
        if (!scope.abort(error)) discard(error);
        throw error;
      }
      errors.set(name, error);
      reportActivity(context, 'fallbacks', error);
      await yieldIfDue();
      return [name, spare.default];
    }
  }

  try {
    const values = await scope.run((context) => {
      calls = [
        ...required.map(([name, run]) => call(name, run, context)),
        ...optional.map(([name, spare]) => call(name, spare.run, context, spare)),
      ];
      // A failure reaches the caller through the scope.
      return Promise.all(calls).catch(() => []);
    }, outer);
    const degraded = optional.map(([name]) => name).filter((name) => errors.has(name));
    return { values: Object.fromEntries(values), degraded, errors: Object.fromEntries(errors) } as Gathered<
      Required,
      Optional
    >;
  } catch (error) {
    for (const pending of calls) {
      // A default belongs to the caller, who may use it again.
      pending.then(([name, value]) => discard(errors.has(name) ? errors.get(name) : value)).catch(() => {});
    }
    throw error;
  }
}
