import { finished } from 'node:stream';
import { Type } from '@sinclair/typebox';
import { Context, onAbort } from '../../core/context.js';
import { unnamedTimeouts } from '../../core/failures.js';
import { Strict } from '../../core/options.js';
import type { ExecuteOptions, ExecutionContext, Policy } from '../../core/policy.js';
import { isError } from '../../core/responses.js';
import { checkKnownFields, validate } from '../../core/validate.js';
import { checkPolicy } from '../../policies/nesting.js';
import { pipeline } from '../../policies/pipeline.js';
import { retry } from '../../policies/retry.js';
import { TimeoutMsSchema, timeout } from '../../policies/timeout.js';
import { executeUntilBody } from './body.js';
import { sendIfReturned, sendThrough } from './global-fetch.js';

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

const IDEMPOTENT_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE']);

/** Stops watching the caller's signal for a body that is dropped unread. */
const abandonedBodies = new FinalizationRegistry<() => void>((unwatch) => unwatch());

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
    const request = new Request(input, withoutSignal(init));
    const signal = init?.signal === undefined && input instanceof Request ? input.signal : (init?.signal ?? undefined);
    const { headers, referrer, referrerPolicy } = request;
    const settings = { ...init, headers, referrer, referrerPolicy };
    const returned = sendIfReturned(original, request, { ...settings, body: reusableBody(init), signal });
    if (returned) return returned;
    if (headers.has('x-stainless-lang')) signal?.addEventListener('abort', noteClientTimeout, { once: true });
    const repeatable = isRepeatable(request, init);
    let body: Blob | Promise<Blob> | undefined = reusableBody(init);
    let sent: Promise<Response> | undefined;

    async function attempt(context: ExecutionContext): Promise<Response> {
      if (repeatable && request.body !== null) body ??= request.blob();
      const payload = await body;
      return abortable(
        (own) => sendThrough(send, request, { ...settings, body: payload, signal: own }),
        context.signal,
        signal,
      );
    }

    /** A third-party policy cannot know that a request is not repeatable, and gets the first outcome again. */
    function attemptOnce(context: ExecutionContext): Promise<Response> {
      sent ??= attempt(context);
      return sent;
    }

    const fn = repeatable ? attempt : attemptOnce;
    const context = Context.of(fn, { ...callOptions, signal }).with({ repeatable });
    if (until !== 'body') return guarded.execute(fn, context);
    return executeUntilBody(guarded, (inner) => headersTimeout.execute(fn, inner), context, timeoutMs);
  };
}

/** A `Request` listens to its signal until it is collected. `init` may itself be a `Request`, which cannot be spread. */
function withoutSignal(init: RequestInit | undefined): RequestInit {
  return new Proxy({}, { get: (_, field: keyof RequestInit) => (field === 'signal' ? null : init?.[field]) });
}

/** A `Blob` can be sent as it is. Any other body now belongs to the `Request`. */
function reusableBody(init: RequestInit | undefined): Blob | undefined {
  return init?.body instanceof Blob ? init.body : undefined;
}

/**
 * OpenAI's and Anthropic's clients, known by their `X-Stainless` headers, abort with no reason both at their timeout
 * and when their caller aborts. Only the stack tells the two apart. If it cannot, the abort counts as the caller's.
 */
function noteClientTimeout(this: AbortSignal): void {
  const abortedBy = /AbortController\.abort .*\n(.*)/.exec(String(new Error().stack))?.[1];
  if (abortedBy?.includes('_onTimeout') && isError(this.reason)) unnamedTimeouts.add(this.reason);
}

function isRepeatable({ method, headers }: Request, init: RequestInit | undefined): boolean {
  // A stream may be endless, so it is never held in memory for another attempt.
  if (Symbol.asyncIterator in Object(init?.body)) return false;
  return IDEMPOTENT_METHODS.has(method) || Boolean(headers.get('idempotency-key'));
}

/** The attempt's signal covers the wait for headers. As with `fetch`, the caller's goes on to cover the body. */
async function abortable(
  send: (signal: AbortSignal) => Promise<Response>,
  attemptSignal: AbortSignal,
  callerSignal: AbortSignal | undefined,
): Promise<Response> {
  if (callerSignal === undefined) return send(attemptSignal);
  const controller = new AbortController();
  const response = await send(controller.signal).finally(forward(attemptSignal, controller));
  if (response.body instanceof ReadableStream) {
    const unwatch = forward(callerSignal, controller);
    abandonedBodies.register(response.body, unwatch);
    // Node accepts a web stream here, though its types do not say so.
    finished(response.body as unknown as NodeJS.ReadableStream, unwatch);
  }
  return response;
}

/** A function of its own, so that the callback does not keep the response from being collected. */
function forward(signal: AbortSignal, controller: AbortController): () => void {
  if (signal.aborted) controller.abort(signal.reason);
  return onAbort(signal, () => controller.abort(signal.reason));
}
