// A call whose caller is answered at the response's headers, while its policies go on until the body ends.

import type { Context } from '../../core/context.js';
import type { Guarded, Policy } from '../../core/policy.js';
import { discard } from '../../core/responses.js';
import { adopt } from '../../policies/pipeline.js';

/**
 * Gives the response for the caller, and a promise that rejects if its body breaks. `call` resolves once the policies
 * have ended. It gives nothing for a response that ends the call at once: one with no body, or a bad status, which a
 * retry or fallback must judge before the caller does.
 */
export type BodyWatcher<T> = (
  response: T,
  context: Context,
  call: Promise<unknown>,
) => { response: T; ended: Promise<unknown> } | undefined;

/** Runs `attempt` through `policy`, and resolves at the headers of a good response. */
export function executeUntilBody<T>(
  policy: Policy<T>,
  attempt: Guarded<T>,
  outer: Context,
  watch: BodyWatcher<T>,
): Promise<T> {
  return new Promise((resolve, reject) => {
    let handedOver: Promise<T> | undefined;
    const context = outer.with({ isAnswered: () => handedOver !== undefined });

    const guarded: Guarded<T> = async (given) => {
      // A third-party policy cannot know that the caller has been answered, and gets the same outcome again.
      if (handedOver) return handedOver;
      const inner = adopt(given, context);
      const response = await attempt(inner);
      // Of attempts that run side by side, the first to get this far is the caller's.
      if (handedOver || inner.abortSignal?.aborted) discard(response);
      inner.abortSignal?.throwIfAborted();
      if (handedOver) return handedOver;
      const watched = watch(response, inner, call);
      if (watched === undefined) return response;
      handedOver = watched.ended.then(() => response);
      inner.onAnswer?.();
      resolve(watched.response);
      return handedOver;
    };
    const call = policy.execute(guarded, context).then(resolve, reject);
  });
}
