// What is particular to `fetch` in an attempt: whether a request may be repeated, keeping its body, and its signals.

import { randomUUID } from 'node:crypto';
import { finished } from 'node:stream';
import { contextOf, onAbort } from '../../core/context.js';
import { unnamedTimeouts } from '../../core/failures.js';
import type { ExecutionContext } from '../../core/policy.js';
import { isError } from '../../core/responses.js';
import { isBuiltIn, sendIfReturned, sendThrough } from './global.js';

const IDEMPOTENT_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE']);

/** Whether an `Idempotency-Key` is what makes this method safe to repeat. */
export const takesKey = (method: string): boolean => method === 'POST' || method === 'PATCH';

export const isSafeToRepeat = (method: string, idempotencyKey: unknown): boolean =>
  IDEMPOTENT_METHODS.has(method) || Boolean(idempotencyKey);

/** Stops watching the caller's signal for a body that is dropped unread. */
const abandonedBodies = new FinalizationRegistry<() => void>((unwatch) => unwatch());

/** The arguments of one call of `fetch`, in a form that can be sent more than once. */
export class OutgoingRequest {
  /** The caller's. */
  readonly signal: AbortSignal | undefined;
  readonly isRepeatable: boolean;
  readonly #send: typeof fetch;
  readonly #request: Request | PlainRequest;
  readonly #init: RequestInit = {};
  /** A `Blob` can be sent as it is. Any other body belongs to the `Request`, and is copied if it may be needed again. */
  #body: Blob | Promise<Blob> | undefined;

  constructor(input: string | URL | Request, init: RequestInit | undefined, send: typeof fetch, addsKey: boolean) {
    this.#send = send;
    this.#request = (isBuiltIn(send) && plainRequest(input, init)) || new Request(input, withoutSignal(init));
    const { method, headers } = this.#request;
    if (addsKey && takesKey(method) && !headers?.get('idempotency-key')) headers?.set('idempotency-key', randomUUID());
    if (this.#request instanceof Request) {
      const { referrer, referrerPolicy } = this.#request;
      this.#init = { ...init, headers, referrer, referrerPolicy };
      this.#body = init?.body instanceof Blob ? init.body : undefined;
    }
    this.signal = init?.signal === undefined && input instanceof Request ? input.signal : (init?.signal ?? undefined);
    // A stream may be endless, so it is never held in memory for another attempt.
    const isStream = Symbol.asyncIterator in Object(init?.body);
    this.isRepeatable = !isStream && isSafeToRepeat(method, headers?.get('idempotency-key'));
  }

  /** With its port, unless that is the scheme's usual one. A URL with no host, such as `data:`, gives its scheme. */
  get host(): string {
    const { host, protocol } = new URL(this.#request.url);
    return host || protocol;
  }

  /** Sends the request at once, if it is one that `resilientFetch` itself has sent: see global.ts. */
  sendIfReturned(earlier: typeof fetch): Promise<Response> | undefined {
    return sendIfReturned(earlier, this.#request, (send) => {
      return this.#sendWith(send, this.#body instanceof Blob ? this.#body : undefined, this.signal);
    });
  }

  /** Gives the function that a policy calls for each attempt. */
  attempts(): (context: ExecutionContext) => Promise<Response> {
    if (this.signal && this.#request.headers?.has('x-stainless-lang')) {
      this.signal.addEventListener('abort', noteClientTimeout, { once: true });
    }
    let attempt: Promise<Response> | undefined;
    return (context) => {
      // A third-party policy cannot know that a request is not repeatable, and gets the first outcome again.
      if (this.isRepeatable) return this.#attempt(context);
      attempt ??= this.#attempt(context);
      return attempt;
    };
  }

  async #attempt(context: ExecutionContext): Promise<Response> {
    const [request, send] = [this.#request, this.#send];
    if (this.isRepeatable && request instanceof Request && request.body !== null) this.#body ??= request.blob();
    const body = this.#body && (await this.#body);
    const sendWith = (signal: AbortSignal): Promise<Response> =>
      sendThrough(send, request, () => this.#sendWith(send, body, signal));
    // `context.signal` also records the deadline in a `WeakMap`, which is slow and of no use to `fetch`.
    const signal = contextOf(context)?.abortSignal ?? context.signal;
    return this.signal ? abortable(sendWith, signal, this.signal) : sendWith(signal);
  }

  #sendWith(send: typeof fetch, body: Blob | undefined, signal: AbortSignal | undefined): Promise<Response> {
    const request = this.#request;
    if (request instanceof Request) return send(request, { ...this.#init, body, signal });
    return send(request.url, { method: request.method, headers: request.headers, body: request.body, signal });
  }
}

/** A `Request` is slow to make, and `fetch` makes one of its own anyway. Most requests need no more than this. */
interface PlainRequest {
  url: string;
  method: string;
  headers: Headers | undefined;
  body: string | undefined;
}

const PLAIN_FIELDS = ['method', 'headers', 'body', 'signal'];

/** Gives nothing unless `fetch` is sure to accept the request. `Request` then judges it, and words the error. */
function plainRequest(input: unknown, init: RequestInit = {}): PlainRequest | undefined {
  if (typeof input !== 'string' && !(input instanceof URL)) return undefined;
  if (init?.constructor !== Object) return undefined;
  for (const field in init) if (!PLAIN_FIELDS.includes(field)) return undefined;
  const { method = 'GET', body } = init;
  if (!IDEMPOTENT_METHODS.has(method) && !takesKey(method)) return undefined;
  if (body !== undefined && (typeof body !== 'string' || method === 'GET' || method === 'HEAD')) return undefined;
  try {
    const { href, username, password } = new URL(input);
    const headers = init.headers === undefined && !takesKey(method) ? undefined : new Headers(init.headers);
    return username || password ? undefined : { url: href, method, headers, body };
  } catch {
    return undefined;
  }
}

/** A `Request` listens to its signal until it is collected. `init` may itself be a `Request`, which cannot be spread. */
function withoutSignal(init: RequestInit | undefined): RequestInit {
  return new Proxy({}, { get: (_, field: keyof RequestInit) => (field === 'signal' ? null : init?.[field]) });
}

/**
 * OpenAI's and Anthropic's clients, known by their `X-Stainless` headers, abort with no reason both at their timeout
 * and when their caller aborts. Only the stack tells the two apart. If it cannot, the abort counts as the caller's.
 */
function noteClientTimeout(this: AbortSignal): void {
  const abortedBy = /AbortController\.abort .*\n(.*)/.exec(String(new Error().stack))?.[1];
  if (abortedBy?.includes('_onTimeout') && isError(this.reason)) unnamedTimeouts.add(this.reason);
}

/** The attempt's signal covers the wait for headers. As with `fetch`, the caller's goes on to cover the body. */
async function abortable(
  send: (signal: AbortSignal) => Promise<Response>,
  attemptSignal: AbortSignal,
  callerSignal: AbortSignal,
): Promise<Response> {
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
