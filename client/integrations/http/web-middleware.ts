import { validate } from '../../core/validate.js';
import { CallbackSchema } from '../../policies/recovery.js';

/** The part of Hono's context that the middleware uses. */
export interface HonoContext {
  readonly req: { readonly raw: Request };
  readonly error?: unknown;
  get res(): Response;
  set res(response: Response | undefined);
}

/** What a handler gives. Next.js middleware gives nothing to let the request go on. */
// biome-ignore lint/suspicious/noConfusingVoidType: a function with no `return` gives `void`.
export type Handled = Response | null | undefined | void;

/** Hono middleware, which can also wrap any function from a `Request` to a `Response`. */
export interface Middleware {
  (context: HonoContext, next: () => Promise<void>): Promise<void>;
  /** Guards a handler, such as a Next.js route's. Callbacks get the handler's second argument as their `context`. */
  wrap<Incoming extends Request, Rest extends unknown[], Result extends Handled = Response>(
    handler: (request: Incoming, ...rest: Rest) => Result | PromiseLike<Result>,
  ): (request: Incoming, ...rest: Rest) => Promise<Response | Exclude<Result, Response>>;
}

/** Answers a request, with or without the help of `next`. */
export type Around<Context> = (request: Request, context: Context, next: () => Promise<Handled>) => Promise<Handled>;

export function wrapper<Context>(around: Around<Context>): Middleware['wrap'] {
  return (handler) => {
    validate(CallbackSchema, handler, 'handler');
    // `around` gives a `Response`, or else what the handler gave.
    return (request, ...rest) =>
      around(request, rest[0] as Context, async () => handler(request, ...rest)) as Promise<never>;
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
    if (!response || response === inner) return;
    // Hono lays the old response's headers over the new one's. A copy of the old response has them already.
    if (inner !== undefined) context.res = undefined;
    context.res = response;
  };
  return Object.assign(forHono, { wrap: wrapper(around) });
}
