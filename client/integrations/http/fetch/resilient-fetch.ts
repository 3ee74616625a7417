// `resilientFetch`: how its policy, its timeout and its attempts fit together. Sending an attempt is request.ts's job.

import { Type } from '@sinclair/typebox';
import { Context } from '../../../core/context.js';
import { Strict } from '../../../core/options.js';
import type { ExecuteOptions, Guarded, Policy } from '../../../core/policy.js';
import { checkKnownFields, validate } from '../../../core/validate.js';
import { adopt, checkPolicy, pipeline } from '../../../policies/pipeline.js';
import { retry } from '../../../policies/retry.js';
import { TimeoutMsSchema, timeout } from '../../../policies/timeout.js';
import { WatchedBody } from './body.js';
import { OutgoingRequest } from './request.js';

/** Options for `resilientFetch`. */
export interface ResilientFetchOptions {
  /** How long each attempt may take to get the response's headers. Default 10,000. */
  timeoutMs?: number | undefined;
  /**
   * When the policy's call ends. Default `'headers'`. With `'body'`, the response is still returned at its headers, and
   * `timeoutMs` also limits each pause in the body: the server's, and the reader's.
   */
  until?: 'headers' | 'body' | undefined;
}

/** Whose request it is, for a fair bulkhead or `shedLoad`. The signal stays in `init`. */
export type FetchCallOptions = Pick<ExecuteOptions, 'priority' | 'tenant'>;

/** `fetch`, with a third argument. The second cannot hold these options, since `fetch` has a `priority` of its own. */
export type ResilientFetch = (
  input: string | URL | Request,
  init?: RequestInit,
  options?: FetchCallOptions,
) => Promise<Response>;

const CALL_FIELDS = ['priority', 'tenant'];

const ResilientFetchSchema = Strict({
  timeoutMs: Type.Optional(TimeoutMsSchema),
  until: Type.Optional(Type.Union([Type.Literal('headers'), Type.Literal('body')])),
});

/**
 * A `fetch` that sends each request through `policy`, by default `retry()`. A request is sent more than once only if
 * its method is idempotent or it has an `Idempotency-Key`.
 */
export function resilientFetch(
  policy: Policy<Response> = retry(),
  options: ResilientFetchOptions = {},
): ResilientFetch {
  checkPolicy(policy, 'policy');
  const { timeoutMs = 10_000, until } = validate(ResilientFetchSchema, options);
  const headersTimeout = timeout(timeoutMs);
  const guarded = until === 'body' ? pipeline(policy) : pipeline(policy, headersTimeout);
  const original = fetch;

  return async function resilient(input, init, given = {}): Promise<Response> {
    // `urls.map(resilient)` passes the array, which is not options.
    const callOptions: FetchCallOptions = Array.isArray(given) ? {} : given;
    checkKnownFields(callOptions, CALL_FIELDS);
    // A mock installed later is used; this function, installed as the global, must not call itself.
    const send = fetch === resilient ? original : fetch;
    // A malformed request is rejected here, where no breaker counts it against the dependency.
    const request = new OutgoingRequest(input, init);
    const returned = request.sendIfReturned(original);
    if (returned) return returned;

    const attempt = request.attemptsThrough(send);
    const context = Context.of(attempt, { ...callOptions, signal: request.signal }).with({
      repeatable: request.isRepeatable,
    });
    if (until !== 'body') return guarded.execute(attempt, context);
    return executeUntilBody(guarded, (inner) => headersTimeout.execute(attempt, inner), context, timeoutMs);
  };
}

/**
 * Runs `attempt` through `policy`, and resolves at the headers of a good response. The policy's call goes on until the
 * body ends. Any other response ends the call at once, since a retry or fallback must judge it before the caller does.
 */
function executeUntilBody(
  policy: Policy<Response>,
  attempt: (context: Context) => Promise<Response>,
  outer: Context,
  idleMs: number,
): Promise<Response> {
  return new Promise((resolve, reject) => {
    let handedOver: Promise<Response> | undefined;
    const context = outer.with({ isAnswered: () => handedOver !== undefined });

    const guarded: Guarded<Response> = async (given) => {
      // A third-party policy cannot know that the caller has been answered, and gets the same outcome again.
      if (handedOver) return handedOver;
      const inner = adopt(given, context);
      const response = await attempt(inner);
      if (response.status >= 400 || !(response.body instanceof ReadableStream)) return response;
      // Of attempts that a third-party policy runs side by side, the first to get this far is the caller's.
      if (handedOver) return response.body.cancel().then(() => handedOver as Promise<Response>);
      const body = new WatchedBody(response, inner, idleMs);
      handedOver = body.ended.then(() => response);
      resolve(body.response(call));
      return handedOver;
    };
    const call = policy.execute(guarded, context).then(resolve, reject);
  });
}
