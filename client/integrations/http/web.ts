// `switchgear/web`: the middleware for Hono, Next.js, and any other function from a `Request` to a `Response`.

import type { ServerResponse } from 'node:http';
import { CallbackSchema } from '../../core/options.js';
import { isResponse, withBody } from '../../core/responses.js';
import { validate } from '../../core/validate.js';
import type { Decision } from '../../limiter/types.js';
import { CLIENT_CLOSED_REQUEST, errorAnswer, type HeaderFields, type HttpAnswer, JSON_TYPE } from './answers.js';
import { type CommonConcurrencyLimitOptions, concurrencyLimiter } from './concurrency-limit.js';
import { type HealthOptions, healthProbes, probeFor } from './health.js';
import { isGivenUp } from './node.js';
import { type CommonRateLimitOptions, type FoundSubject, headersOf, type Review, rateLimiter } from './rate-limit.js';
import { type FromRequest, PassedRequests } from './requests.js';

export type { HeaderDialect } from './headers.js';
export type { HealthCheck, HealthOptions, Readiness } from './health.js';
export { decisionOf } from './rate-limit.js';
export { addressSubject } from './requests.js';

/** The part of Hono's context that the middleware uses. */
interface HonoContext {
  readonly req: { readonly raw: Request };
  readonly error?: unknown;
  get res(): Response;
  set res(response: Response | undefined);
}

/** What a handler gives. Next.js middleware gives nothing to let the request go on. */
// biome-ignore lint/suspicious/noConfusingVoidType: a function with no `return` gives `void`.
type Handled = Response | null | undefined | void;

/** Hono middleware, which can also wrap any function from a `Request` to a `Response`. */
export interface Middleware {
  (context: HonoContext, next: () => Promise<void>): Promise<void>;
  /** Guards a handler, such as a Next.js route's. Callbacks get the handler's second argument as their `context`. */
  wrap<Incoming extends Request, Rest extends unknown[], Result extends Handled = Response>(
    handler: (request: Incoming, ...rest: Rest) => Result | PromiseLike<Result>,
  ): (request: Incoming, ...rest: Rest) => Promise<Response | Exclude<Result, Response>>;
}

/** Answers a request, with or without the help of `next`. */
type Around<Context> = (request: Request, context: Context, next: () => Promise<Handled>) => Promise<Handled>;

function wrapper<Context>(around: Around<Context>): Middleware['wrap'] {
  return (handler) => {
    validate(CallbackSchema, handler, 'handler');
    // `around` gives a `Response`, or else what the handler gave.
    return (request, ...rest) =>
      around(request, rest[0] as Context, async () => handler(request, ...rest)) as Promise<never>;
  };
}

function middleware<Context>(around: Around<Context>): Middleware {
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

/** The options of `rateLimit`. `Context` is Hono's context, or a wrapped handler's second argument. */
export interface RateLimitOptions<Context = unknown> extends CommonRateLimitOptions<Request, Context, Response> {
  /** Whose usage the request counts against. There is no default, since a `Request` has no client address. */
  subject: FromRequest<Request, Context, FoundSubject>;
  /** Called with each refused request. A `Response` that it gives replaces the standard one, and gets its headers. */
  onRefused?: ((request: Request, context: Context, decision: Decision) => unknown) | undefined;
}

/** The options of `concurrencyLimit`. */
export type ConcurrencyLimitOptions<Context = unknown> = CommonConcurrencyLimitOptions<Request, Context>;

function respond({ status, headers, body }: HttpAnswer): Response {
  return new Response(body, { status, headers: { ...headers, 'Content-Type': JSON_TYPE } });
}

/** Aborts when the client leaves. Hono's server for Node misses a client that left before the signal was first read. */
function goneSignal(request: Request, context: unknown): AbortSignal {
  type Bindings = { outgoing?: ServerResponse; env?: Bindings } | undefined;
  const outgoing = (context as Bindings)?.outgoing ?? (context as Bindings)?.env?.outgoing;
  return outgoing && isGivenUp(outgoing) ? AbortSignal.abort() : request.signal;
}

function withHeaders(response: Response, headers: HeaderFields): Response {
  const setOn = (target: Response): Response => {
    for (const [name, value] of Object.entries(headers)) target.headers.set(name, value);
    return target;
  };
  try {
    return setOn(response);
  } catch {
    // The headers of a fetched response or a redirect are immutable, and nothing but trying reveals it.
    return setOn(withBody(response, response.body));
  }
}

/** Middleware that charges each request to a limiter, and answers 429 when it refuses. */
export function rateLimit<Context = unknown>(options: RateLimitOptions<Context>): Middleware {
  const passed = new PassedRequests();
  const charge = rateLimiter(options, undefined, passed);
  return middleware<Context>(async (request, context, next) => {
    const gone = goneSignal(request, context);
    let review: Review<Response> | undefined;
    const rejection = await charge(request, context, (given) => {
      review = given;
    });
    if (rejection === undefined) {
      try {
        if (gone.aborted) return new Response(null, { status: CLIENT_CLOSED_REQUEST });
        const response = await next();
        // The refund comes first, since a serverless host may freeze the process once it has the response.
        if (review && response && !goneSignal(request, context).aborted) await review(response);
        return response ? withHeaders(response, headersOf(request)) : response;
      } finally {
        // A handler may be called again with the same `Request`, and that is another request.
        passed.delete(request);
      }
    }

    const { answer, decision } = rejection;
    const custom = decision && (await options.onRefused?.(request, context, decision));
    const response = isResponse(custom) ? custom : respond(answer);
    return withHeaders(response, { ...headersOf(request), ...answer.headers });
  });
}

/** Middleware that holds a bulkhead's permit until the response's body ends, and answers 503 when there is none. */
export function concurrencyLimit<Context = unknown>(options: ConcurrencyLimitOptions<Context>): Middleware {
  const admit = concurrencyLimiter(options);
  return middleware<Context>(async (request, context, next) => {
    const admission = await admit(request, context, goneSignal(request, context));
    if (admission.outcome === 'skipped') return next();
    if (admission.outcome === 'rejected') return respond(admission.answer);
    if (admission.outcome === 'abandoned') return new Response(null, { status: CLIENT_CLOSED_REQUEST });
    try {
      const value = await next();
      return whenSent(request, value, () => admission.release({ value }));
    } catch (error) {
      admission.release({ error });
      throw error;
    }
  });
}

function whenSent({ method, signal }: Request, response: Handled, release: () => void): Handled {
  // A server drops the body of its answer to HEAD, or to a client that has left, without reading or cancelling it.
  if (method === 'HEAD' || signal.aborted || !response || response.body === null) {
    release();
    return response;
  }
  const done = (): void => {
    signal.removeEventListener('abort', done);
    release();
  };
  // Reading ahead lets a body of one chunk end, and free its permit, even if later middleware discards it.
  const { readable, writable } = new TransformStream({}, {}, { highWaterMark: 2 });
  response.body.pipeTo(writable).then(done, done);
  signal.addEventListener('abort', done);
  return withBody(response, readable);
}

/** The response for a refusal (429 or 503) or a timeout (504), and `undefined` for any other error. */
export function errorResponse(error: unknown): Response | undefined {
  const answer = errorAnswer(error);
  return answer && respond(answer);
}

/** Middleware that answers refusals with 429 or 503 and timeouts with 504. It passes other errors on. */
export function errorHandler(): Middleware {
  const forHono = async (context: HonoContext, next: () => Promise<void>): Promise<void> => {
    // Hono catches what a handler throws, and leaves it on the context.
    await next();
    const response = errorResponse(context.error);
    if (response !== undefined) context.res = response;
  };
  const wrap = wrapper((request, _context, next) =>
    next().catch((error) => {
      const response = errorResponse(error);
      if (response === undefined) throw error;
      return withHeaders(response, headersOf(request));
    }),
  );
  return Object.assign(forHono, { wrap });
}

/** Middleware that serves liveness and readiness. Mount it before any limit or authentication. */
export function healthChecks(options: HealthOptions = {}): Middleware {
  const probes = healthProbes(options);
  return middleware(async (request, _context, next) => {
    const probe = probeFor(probes, request.method, new URL(request.url).pathname);
    return probe === undefined ? next() : respond(await probe());
  });
}
