// `until: 'body'`: the caller is answered at the response's headers, while the policies go on until the body ends.

import { type Context, onAbort, reportActivity } from '../../core/context.js';
import { TimeoutError } from '../../core/errors.js';
import type { Guarded, Policy } from '../../core/policy.js';
import { discard, withBody } from '../../core/responses.js';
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

/** The watcher for a `Response`. `idleMs` limits each pause in its body: the server's, and the reader's. */
export function responseWatcher(idleMs: number): BodyWatcher<Response> {
  return (response, context, call) => {
    if (response.status >= 400 || !(response.body instanceof ReadableStream)) return undefined;
    const body = new WatchedBody(response, context, idleMs);
    return { response: body.response(call), ended: body.ended };
  };
}

/** Passes a body on as the caller reads it, and says how it ended. */
class WatchedBody {
  /** Rejects if the body broke, stalled or was aborted. A caller who stops reading is no fault of the dependency. */
  readonly ended: Promise<void>;
  readonly #reader: ReadableStreamDefaultReader<Uint8Array>;
  #settle!: { resolve(): void; reject(error: unknown): void };
  #timer: NodeJS.Timeout | undefined;
  #unwatch: (() => void) | undefined;
  #hasEnded = false;
  /** What the caller's next read throws. */
  #failure: { error: unknown } | undefined;

  constructor(
    private readonly original: Response,
    private readonly context: Context,
    private readonly idleMs: number,
  ) {
    this.#reader = (original.body as ReadableStream<Uint8Array>).getReader();
    this.ended = new Promise((resolve, reject) => {
      this.#settle = { resolve, reject };
    });
    this.#expectRead();
    const signal = context.abortSignal;
    this.#unwatch = onAbort(signal, () => this.#fail(signal?.reason));
    if (signal?.aborted) this.#fail(signal.reason);
    this.#reader.closed.catch((error) => this.#fail(error));
  }

  /** The response for the caller. Its body ends after `call`, so a breaker has counted this call before the next. */
  response(call: Promise<unknown>): Response {
    return withOriginOf(this.original, withBody(this.original, this.#stream(call)));
  }

  #stream(call: Promise<unknown>): ReadableStream<Uint8Array> {
    let isCancelled = false;
    return new ReadableStream(
      {
        pull: async (controller) => {
          const chunk = await this.#read();
          if (chunk === undefined) await call;
          if (isCancelled) return;
          if (chunk !== undefined) controller.enqueue(chunk);
          else if (this.#failure) controller.error(this.#failure.error);
          else controller.close();
        },
        cancel: async (reason) => {
          isCancelled = true;
          this.#end(reason);
          await call;
        },
      },
      { highWaterMark: 0 },
    );
  }

  /** Gives nothing once the body has ended, in whatever way. */
  async #read(): Promise<Uint8Array | undefined> {
    if (this.#hasEnded) return undefined;
    this.#whenIdle(() => {
      const error = new TimeoutError(this.idleMs);
      this.#fail(error);
      reportActivity(this.context, 'timeout', error);
    });
    try {
      const { done, value } = await this.#reader.read();
      if (done) this.#end();
      else this.#expectRead();
      return value;
    } catch (error) {
      this.#fail(error);
      return undefined;
    }
  }

  #expectRead(): void {
    this.#whenIdle(() => {
      const error = new DOMException(`The response's body was not read for ${this.idleMs} ms`, 'AbortError');
      this.#failure = { error };
      this.#end(error);
    })?.unref();
  }

  #whenIdle(callback: () => void): NodeJS.Timeout | undefined {
    clearTimeout(this.#timer);
    this.#timer = this.#hasEnded ? undefined : setTimeout(callback, this.idleMs);
    return this.#timer;
  }

  #fail(error: unknown): void {
    if (this.#hasEnded) return;
    this.#failure = { error };
    this.#settle.reject(error);
    this.#end(error);
  }

  #end(reason?: unknown): void {
    this.#hasEnded = true;
    clearTimeout(this.#timer);
    this.#unwatch?.();
    // This fails only if the body has already broken, and then it needs no freeing.
    this.#reader.cancel(reason).catch(() => {});
    this.#settle.resolve();
  }
}

/** The constructor cannot set these fields to every value, and `clone` would drop them again. */
function withOriginOf(original: Response, copy: Response): Response {
  return Object.defineProperties(copy, {
    url: { value: original.url },
    redirected: { value: original.redirected },
    statusText: { value: original.statusText },
    type: { value: original.type },
    clone: { value: () => withOriginOf(original, Response.prototype.clone.call(copy)) },
  });
}
