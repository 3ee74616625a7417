import { validate } from '../core/validate.js';
import { CallbackSchema } from '../policies/recovery.js';

/** The part of Hono's context that the middleware uses. */
export interface HonoContext {
  readonly req: { readonly raw: Request };
  readonly error?: unknown;
  get res(): Response;
  set res(response: Response | undefined);
}

/** Hono middleware, which can also wrap any function from a `Request` to a `Response`. */
export interface Middleware {
  (context: HonoContext, next: () => Promise<void>): Promise<void>;
  /** Guards a handler, such as a Next.js route's. Callbacks get the handler's second argument as their `context`. */
  wrap<Incoming extends Request, Rest extends unknown[]>(
    handler: (request: Incoming, ...rest: Rest) => Response | PromiseLike<Response>,
  ): (request: Incoming, ...rest: Rest) => Promise<Response>;
}

/** Answers a request, with or without the help of `next`. */
export type Around<Context> = (request: Request, context: Context, next: () => Promise<Response>) => Promise<Response>;

export function wrapper<Context>(around: Around<Context>): Middleware['wrap'] {
  return (handler) => {
    validate(CallbackSchema, handler, 'handler');
    return (request, ...rest) => around(request, rest[0] as Context, async () => handler(request, ...rest));
  };
}

export function middleware<Context>(around: Around<Context>): Middleware {
  const forHono = async (context: HonoContext, next: () => Promise<void>): Promise<void> => {
    let inner: Response | undefined;
    const response = await around(context.req.raw, context as Context, async () => {
      await next();
      inner = context.res;
      return inner;
    });
    if (response === inner) return;
    // Hono lays the old response's headers over the new one's. A copy of the old response has them already.
    if (inner !== undefined) context.res = undefined;
    context.res = response;
  };
  return Object.assign(forHono, { wrap: wrapper(around) });
}
