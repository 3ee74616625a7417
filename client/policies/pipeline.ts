// Nests policies, which may be Switchgear's or anyone else's.
import { Context, contextOf, type NamedPipeline } from '../core/context.js';
import { ConfigError } from '../core/errors.js';
import { checkResult, type ExecuteOptions, type ExecutionContext, type Guarded, type Policy } from '../core/policy.js';
import { hasMethod } from '../core/validate.js';

// A handle that extends `Policy`, such as a breaker, substitutes nothing, but inference alone gives it `unknown`.
type SubstituteOf<Member> =
  Member extends Policy<infer Substitute> ? (keyof Member extends keyof Policy ? Substitute : never) : never;

/** Everything that the fallbacks among `Policies` may return. */
export type Substitutes<Policies extends readonly Policy<unknown>[]> = SubstituteOf<Policies[number]>;

/** Stands in for a policy that was left out. It must be given a context. */
export const NO_POLICY: Policy = { execute: async (fn, context) => fn(context as Context) };

/** Nests policies, outermost first. The result is itself a policy. */
export function pipeline<Policies extends readonly Policy<unknown>[]>(
  ...policies: Policies
): Policy<Substitutes<Policies>> {
  return pipelineReportingTo(undefined, policies);
}

/** A pipeline whose policies report to `named`, in place of any enclosing pipeline's. */
export function pipelineReportingTo<Policies extends readonly Policy<unknown>[]>(
  named: NamedPipeline | undefined,
  policies: Policies,
): Policy<Substitutes<Policies>> {
  for (const [index, policy] of policies.entries()) checkPolicy(policy, `policies.${index}`);

  /** Runs `fn` inside the policies from `index` on. */
  function enter(index: number, fn: Guarded<unknown>, context: Context): unknown {
    const policy = policies[index];
    if (policy === undefined) return fn(context);
    return policy.execute((inner) => {
      // A third-party policy may have waited without heeding the signal.
      context.abortSignal?.throwIfAborted();
      return enter(index + 1, fn, adopt(inner, context));
    }, context);
  }

  return {
    async execute<T>(fn: Guarded<T>, options?: ExecuteOptions): Promise<T | Substitutes<Policies>> {
      const context = Context.of(fn, options);
      context.abortSignal?.throwIfAborted();
      const value = await enter(0, fn, named ? context.with({ pipeline: named }) : context);
      return checkResult(value as T | Substitutes<Policies>);
    },
  };
}

export function checkPolicy(policy: unknown, field: string): void {
  if (!hasMethod(policy, 'execute')) throw new ConfigError(field, 'must be a policy: an object with an execute method');
}

/** A third-party policy may hand on a context of its own making. What that leaves out is kept from `outer`. */
export function adopt(given: Partial<ExecutionContext> | undefined, outer: Context): Context {
  const ours = contextOf(given);
  if (ours !== undefined) return ours;
  // A deadline stays attached to its signal, so it must not land on the caller's, which may outlive the call.
  const remainingMs = given?.signal && given.signal !== outer.abortSignal ? given.remainingMs?.() : undefined;
  return outer.with({
    signal: given?.signal,
    attempt: given?.attempt,
    deadline: Math.min(outer.deadline, performance.now() + (remainingMs ?? Infinity)),
  });
}
