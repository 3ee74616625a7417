// `resilientFetch`: how its policy, its timeout and its attempts fit together. Sending an attempt is request.ts's job.

import { Type } from '@sinclair/typebox';
import { Context } from '../../core/context.js';
import { Strict } from '../../core/options.js';
import type { ExecuteOptions, Guarded, Policy } from '../../core/policy.js';
import { checkKnownFields, validate } from '../../core/validate.js';
import { checkPolicy, pipeline } from '../../policies/pipeline.js';
import { retry } from '../../policies/retry.js';
import { TimeoutMsSchema, timeout } from '../../policies/timeout.js';
import { executeUntilBody, responseWatcher } from './body.js';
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

export const ResilientFetchSchema = Strict({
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
  const guarded = pipeline(policy);
  return fetchThrough(() => guarded, { timeoutMs, until, idempotencyKey: false });
}

interface FetchSettings extends ResilientFetchOptions {
  timeoutMs: number;
  /** Give one to each POST and PATCH that lacks it. */
  idempotencyKey: boolean;
}

/** `policyFor` picks each request's policy, which must hand its function one of our own contexts. */
export function fetchThrough(
  policyFor: (request: OutgoingRequest) => Policy<Response>,
  { timeoutMs, until, idempotencyKey }: FetchSettings,
): ResilientFetch {
  const headersTimeout = timeout(timeoutMs);
  const watch = responseWatcher(timeoutMs);
  const original = fetch;

  return async function resilient(input, init, given = {}): Promise<Response> {
    // `urls.map(resilient)` passes the array, which is not options.
    const callOptions: FetchCallOptions = Array.isArray(given) ? {} : given;
    checkKnownFields(callOptions, CALL_FIELDS);
    // A mock installed later is used; this function, installed as the global, must not call itself.
    const send = fetch === resilient ? original : fetch;
    // A malformed request is rejected here, where no breaker counts it against the dependency.
    const request = new OutgoingRequest(input, init, send, idempotencyKey);
    const returned = request.sendIfReturned(original);
    if (returned) return returned;

    const policy = policyFor(request);
    const sendOnce = request.attempts();
    const attempt: Guarded<Response> = (inner) => headersTimeout.execute(sendOnce, inner);
    const { priority, tenant } = callOptions;
    const context = Context.from({ priority, tenant, signal: request.signal }).with({
      repeatable: request.isRepeatable,
    });
    return until === 'body' ? executeUntilBody(policy, attempt, context, watch) : policy.execute(attempt, context);
  };
}
