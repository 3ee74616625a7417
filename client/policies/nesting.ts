import { Context } from '../core/context.js';
import { ConfigError } from '../core/errors.js';
import type { ExecutionContext, Policy } from '../core/policy.js';

export function checkPolicy(policy: unknown, field: string): void {
  if (typeof (policy as Partial<Policy> | null | undefined)?.execute !== 'function') {
    throw new ConfigError(field, 'must be a policy: an object with an execute method');
  }
}

/** A third-party policy may hand on a context of its own making. What that leaves out is kept from `outer`. */
export function adopt(given: Partial<ExecutionContext> | undefined, outer: Context): Context {
  if (given instanceof Context) return given;
  return outer.with({
    signal: given?.signal,
    attempt: given?.attempt,
    deadline: Math.min(outer.deadline, performance.now() + (given?.remainingMs?.() ?? Infinity)),
  });
}
