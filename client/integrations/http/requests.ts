// What `rateLimit` and `concurrencyLimit` both do with a request, in every framework.

/** Computes an option from a request. `context` is Fastify's reply, Express's response, or Hono's context. */
export type FromRequest<Request, Context, Value> = (request: Request, context: Context) => Value | PromiseLike<Value>;

/**
 * The requests that one middleware has let through, so that it counts a request once however often it is mounted on
 * the request's way. The mark is kept on the request: a WeakSet slows garbage collection.
 */
export class PassedRequests {
  readonly #mark = Symbol('switchgear.passed');

  has(request: object): boolean {
    return Reflect.get(request, this.#mark) === true;
  }

  add(request: object): void {
    Reflect.set(request, this.#mark, true);
  }

  delete(request: object): void {
    Reflect.set(request, this.#mark, false);
  }
}
