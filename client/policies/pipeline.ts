import { Context } from '../core/context.js';
import type { ExecuteOptions, Guarded, Observer, Policy } from '../core/policy.js';
import { checkResult } from '../core/policy.js';
import { adopt, checkPolicy } from './nesting.js';

// A handle that extends `Policy`, such as a breaker, substitutes nothing, but inference alone gives it `unknown`.
type SubstituteOf<Member> =
  Member extends Policy<infer Substitute> ? (keyof Member extends keyof Policy ? Substitute : never) : never;

/** Everything that the fallbacks among `Policies` may return. */
export type Substitutes<Policies extends readonly Policy<unknown>[]> = SubstituteOf<Policies[number]>;

/** Nests policies, outermost first. The result is itself a policy. */
export function pipeline<Policies extends readonly Policy<unknown>[]>(
  ...policies: Policies
): Policy<Substitutes<Policies>> {
  return observedPipeline(undefined, policies);
}

/** A pipeline whose policies report to `observer`, in place of any enclosing pipeline's. */
export function observedPipeline<Policies extends readonly Policy<unknown>[]>(
  observer: Observer | undefined,
  policies: Policies,
): Policy<Substitutes<Policies>> {
  for (const [index, policy] of policies.entries()) checkPolicy(policy, `policies.${index}`);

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
      return checkResult(await enter(0, fn, observer ? context.with({ observer }) : context)) as
        | T
        | Substitutes<Policies>;
    },
  };
}
