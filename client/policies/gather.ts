// Calls several dependencies side by side, and answers without the optional ones that fail.
import { Type } from '@sinclair/typebox';
import { Context, isRecoverable, reportActivity } from '../core/context.js';
import { ConfigError } from '../core/errors.js';
import { isFailedResponse } from '../core/failures.js';
import { CallbackSchema, Strict } from '../core/options.js';
import { checkResult, type ExecuteOptions, type Guarded } from '../core/policy.js';
import { discard } from '../core/responses.js';
import { yieldIfDue } from '../core/timers.js';
import { validate } from '../core/validate.js';
import { Scope } from './scope.js';

/** A dependency that the answer can do without. */
export interface OptionalDependency {
  run: Guarded<unknown>;
  /** The value to use when `run` throws, or gives a failed response such as a 503. */
  default: unknown;
}

type RequiredSet = Record<string, Guarded<unknown>>;
type OptionalSet = Record<string, OptionalDependency>;
type NamedValue = [name: string, value: unknown];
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
  const outer = Context.from(options);
  outer.abortSignal?.throwIfAborted();

  const scope = new Scope();
  /** Why each optional dependency that was given its default failed. */
  const errors = new Map<string, unknown>();

  /** Ends the whole call with `error`, unless it has ended already. */
  function failAll(error: unknown): never {
    if (!scope.abort(error)) discard(error);
    throw error;
  }

  async function callRequired(name: string, run: Guarded<unknown>, context: Context): Promise<NamedValue> {
    // An earlier dependency may have failed as it started.
    context.abortSignal?.throwIfAborted();
    try {
      return [name, checkResult(await run(context))];
    } catch (error) {
      return failAll(error);
    }
  }

  async function callOptional(name: string, dependency: OptionalDependency, context: Context): Promise<NamedValue> {
    context.abortSignal?.throwIfAborted();
    const { run } = dependency;
    let failure: unknown;
    try {
      const value = checkResult(await run(context));
      if (!isFailedResponse(value)) return [name, value];
      discard(value);
      failure = value;
    } catch (error) {
      failure = error;
    }
    if (!isRecoverable(failure, context)) return failAll(failure);
    errors.set(name, failure);
    reportActivity(context, 'fallback', failure);
    await yieldIfDue();
    return [name, dependency.default];
  }

  let calls: Promise<NamedValue>[] = [];
  try {
    const values = await scope.run((context) => {
      calls = [
        ...required.map(([name, run]) => callRequired(name, run, context)),
        ...optional.map(([name, dependency]) => callOptional(name, dependency, context)),
      ];
      // A failure reaches the caller through the scope.
      return Promise.all(calls).catch(() => []);
    }, outer);
    const degraded = optional.map(([name]) => name).filter((name) => errors.has(name));
    const gathered = { values: Object.fromEntries(values), degraded, errors: Object.fromEntries(errors) };
    return gathered as Gathered<Required, Optional>;
  } catch (error) {
    // Nobody will read the other responses. A default is left alone, since the caller may use it again.
    for (const call of calls) {
      call.then(([name, value]) => discard(errors.has(name) ? errors.get(name) : value)).catch(() => {});
    }
    throw error;
  }
}
