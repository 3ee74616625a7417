// `switchgear/express`: the middleware for Express.

import type { ErrorRequestHandler, NextFunction, Request, RequestHandler, Response } from 'express';
import { errorAnswer, type HttpAnswer, JSON_TYPE } from './answers.js';
import type { CommonConcurrencyLimitOptions } from './concurrency-limit.js';
import { type HealthOptions, healthProbes, probeFor } from './health.js';
import { concurrencyStep, isForwarded, isGivenUp, step, whenAnswered } from './node.js';
import { type CommonRateLimitOptions, headersOf, rateLimiter } from './rate-limit.js';
import type { Addressing } from './requests.js';

export type { HeaderDialect } from './headers.js';
export type { HealthCheck, HealthOptions, Readiness } from './health.js';
export { decisionOf } from './rate-limit.js';
export { addressSubject } from './requests.js';

/** The options of `rateLimit`. `subject` defaults to `request.ip`. */
export type RateLimitOptions = CommonRateLimitOptions<Request, Response>;

/** The options of `concurrencyLimit`. */
export type ConcurrencyLimitOptions = CommonConcurrencyLimitOptions<Request, Response>;

/** Middleware for an application or one route. It is generic so that a route's handlers keep their own types. */
export type Middleware = <Params, Query>(
  request: Request<Params, unknown, unknown, Query>,
  response: Response,
  next: NextFunction,
) => void;

const addressing: Addressing<Request> = {
  address: (request) => request.ip,
  ignoresForwarding: (request) => isForwarded(request) && request.ips.length === 0,
  trustSetting: "Express's 'trust proxy'",
};

const rawOf = (response: Response): Response => response;

function send(response: Response, { status, headers, body }: HttpAnswer): void {
  if (!response.headersSent) response.status(status).set(headers).type(JSON_TYPE).send(body);
}

/** Middleware that charges each request to a limiter, and answers 429 when it refuses. */
export function rateLimit(options: RateLimitOptions): Middleware {
  const charge = rateLimiter(options, addressing);
  return step<Request, Response>(rawOf, async (request, response) => {
    const rejection = await charge(request, response, (review) => whenAnswered(response, () => review(response)));
    if (rejection === undefined && isGivenUp(response)) return false;
    // Middleware further out may have begun its answer.
    if (response.headersSent) return rejection === undefined;
    response.set(headersOf(request));
    if (rejection === undefined) return true;

    const { answer, decision } = rejection;
    if (decision && options.onRefused) {
      await options.onRefused(request, response.status(answer.status).set(answer.headers), decision);
    }
    send(response, answer);
    return false;
  }) as Middleware;
}

/** Middleware that holds a bulkhead's permit until the request is answered, and answers 503 when there is none. */
export function concurrencyLimit(options: ConcurrencyLimitOptions): Middleware {
  return step(rawOf, concurrencyStep(options, rawOf, send)) as Middleware;
}

/** Error middleware that answers refusals with 429 or 503 and timeouts with 504. It passes other errors on. */
export function errorHandler(): ErrorRequestHandler {
  return (error, _request, response, next) => {
    const answer = errorAnswer(error);
    if (answer === undefined || response.headersSent) next(error);
    else send(response, answer);
  };
}

/** Middleware that serves liveness and readiness. Mount it before any limit or authentication. */
export function healthChecks(options: HealthOptions = {}): RequestHandler {
  const probes = healthProbes(options);
  return (request, response, next) => {
    const probe = probeFor(probes, request.method, request.path);
    if (probe === undefined) return next();
    probe()
      .then((answer) => send(response, answer))
      .catch(next);
  };
}
