// What is particular to `fetch` in an attempt: whether a request may be repeated, keeping its body, and its signals.

import { finished } from 'node:stream';
import { onAbort } from '../../../core/context.js';
import { unnamedTimeouts } from '../../../core/failures.js';
import type { ExecutionContext } from '../../../core/policy.js';
import { isError } from '../../../core/responses.js';
import { sendIfReturned, sendThrough } from './global.js';

const IDEMPOTENT_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'PUT', 'DELETE']);

/** Stops watching the caller's signal for a body that is dropped unread. */
const abandonedBodies = new FinalizationRegistry<() => void>((unwatch) => unwatch());

/** The arguments of one call of `fetch`, in a form that can be sent more than once. */
export class OutgoingRequest {
  /** The caller's. */
  readonly signal: AbortSignal | undefined;
  readonly isRepeatable: boolean;
  readonly #request: Request;
  readonly #init: RequestInit;
  /** A `Blob` can be sent as it is. Any other body belongs to the `Request`, and is copied if it may be needed again. */
  #body: Blob | Promise<Blob> | undefined;

  constructor(input: string | URL | Request, init: RequestInit | undefined) {
    this.#request = new Request(input, withoutSignal(init));
    const { headers, referrer, referrerPolicy } = this.#request;
    this.#init = { ...init, headers, referrer, referrerPolicy };
    this.#body = init?.body instanceof Blob ? init.body : undefined;
    this.signal = init?.signal === undefined && input instanceof Request ? input.signal : (init?.signal ?? undefined);
    this.isRepeatable = isRepeatable(this.#request, init);
  }

  /** Sends the request at once, if it is one that `resilientFetch` itself has sent: see global.ts. */
  sendIfReturned(earlier: typeof fetch): Promise<Response> | undefined {
    const body = this.#body instanceof Blob ? this.#body : undefined;
    return sendIfReturned(earlier, this.#request, { ...this.#init, body, signal: this.signal });
  }

  /** Gives the function that a policy calls for each attempt. */
  attemptsThrough(send: typeof fetch): (context: ExecutionContext) => Promise<Response> {
    if (this.#request.headers.has('x-stainless-lang')) {
      this.signal?.addEventListener('abort', noteClientTimeout, { once: true });
    }
    let attempt: Promise<Response> | undefined;
    return (context) => {
      // A third-party policy cannot know that a request is not repeatable, and gets the first outcome again.
      if (this.isRepeatable) return this.#attempt(send, context);
      attempt ??= this.#attempt(send, context);
      return attempt;
    };
  }

  async #attempt(send: typeof fetch, context: ExecutionContext): Promise<Response> {
    const request = this.#request;
    if (this.isRepeatable && request.body !== null) this.#body ??= request.blob();
    const body = await this.#body;
    const sendWith = (signal: AbortSignal): Promise<Response> =>
      sendThrough(send, request, { ...this.#init, body, signal });
    return abortable(sendWith, context.signal, this.signal);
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
