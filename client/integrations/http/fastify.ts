// `switchgear/fastify`: the hooks, error handler and plugin for Fastify.

import { subscribe } from 'node:diagnostics_channel';
import type { ServerResponse } from 'node:http';
import type { FastifyError, FastifyPluginAsync, FastifyReply, FastifyRequest } from 'fastify';
import { CallbackSchema } from '../../core/options.js';
import { validate } from '../../core/validate.js';
import { errorAnswer, type HttpAnswer, JSON_TYPE } from './answers.js';
import type { CommonConcurrencyLimitOptions } from './concurrency-limit.js';
import { type HealthOptions, healthProbes } from './health.js';
import { concurrencyStep, handlerOf, isForwarded, isGivenUp, step, whenAnswered } from './node.js';
import { type CommonRateLimitOptions, headersOf, rateLimiter } from './rate-limit.js';
import type { Addressing } from './requests.js';

export type { HeaderDialect } from './headers.js';
export type { HealthCheck, HealthOptions, Readiness } from './health.js';
export { decisionOf } from './rate-limit.js';
export { addressSubject } from './requests.js';

/** The options of `rateLimit`. `subject` defaults to `request.ip`. */
export type RateLimitOptions<Request = FastifyRequest> = CommonRateLimitOptions<Request, FastifyReply>;

/** The options of `concurrencyLimit`. */
export type ConcurrencyLimitOptions<Request = FastifyRequest> = CommonConcurrencyLimitOptions<Request, FastifyReply>;

/** A hook for `onRequest`, `preValidation` or `preHandler`, on an instance or on one route. */
export type Hook<Request = FastifyRequest> = (
  request: Request,
  reply: FastifyReply,
  done: (error?: Error) => void,
) => void;

/** What `setErrorHandler` takes. */
export type ErrorHandler = (error: FastifyError, request: FastifyRequest, reply: FastifyReply) => unknown;

/** Marks the health routes' config. A hook on the root reaches every route, whichever was registered first. */
const PROBE = 'switchgearProbe';

const addressing: Addressing<FastifyRequest> = {
  address: (request) => request.ip,
  // `ips` starts with the socket's own address.
  ignoresForwarding: (request) => isForwarded(request) && (request.ips?.length ?? 1) === 1,
  trustSetting: "Fastify's trustProxy",
};

const rawOf = (reply: FastifyReply): ServerResponse => reply.raw;

function send(reply: FastifyReply, { status, headers, body }: HttpAnswer): void {
  if (!reply.sent) reply.code(status).headers(headers).type(JSON_TYPE).send(body);
}

function hook<Request extends FastifyRequest>(
  mayGoOn: (request: Request, reply: FastifyReply) => Promise<boolean>,
): Hook<Request> {
  const run = step(rawOf, mayGoOn);
  return (request, reply, done) => (PROBE in request.routeOptions.config ? done() : run(request, reply, done));
}

/** Whether `respond` sent the reply. `reply.sent` cannot tell: it stays false while an `onSend` hook is at work. */
async function sends(reply: FastifyReply, respond: () => unknown): Promise<boolean> {
  const sendReply = reply.send.bind(reply);
  let called = false;
  reply.send = (...payload) => {
    called = true;
    return sendReply(...payload);
  };
  const result = respond();
  // A reply is a thenable that settles only once it has been sent.
  if (result !== reply) await result;
  return called;
}

/** A hook that charges each request to a limiter, and answers 429 when it refuses. */
export function rateLimit<Request extends FastifyRequest = FastifyRequest>(
  options: RateLimitOptions<Request>,
): Hook<NoInfer<Request>> {
  const charge = rateLimiter<Request, FastifyReply>(options, addressing);
  const { onRefused } = options;
  return hook(async (request, reply) => {
    const rejection = await charge(request, reply, (review) => whenAnswered(reply.raw, () => review(reply)));
    reply.headers(headersOf(request));
    if (rejection === undefined) return !isGivenUp(reply.raw);

    const { answer, decision } = rejection;
    reply.code(answer.status).headers(answer.headers);
    const answered = decision && onRefused && (await sends(reply, () => onRefused(request, reply, decision)));
    if (!answered) send(reply, answer);
    return false;
  });
}

let isWatchingHandlers = false;

/** No hook runs when a handler returns nothing to a client that has left, but Fastify's diagnostics channels tell. */
function watchHandlers(): void {
  if (isWatchingHandlers) return;
  isWatchingHandlers = true;
  type Message = { reply: FastifyReply; async: boolean };
  const on = (event: string, listener: (message: Message) => void): void =>
    subscribe(`tracing:fastify.request.handler:${event}`, (message) => listener(message as Message));

  on('start', ({ reply }) => {
    const handler = handlerOf(reply.raw);
    if (handler === undefined) return;
    handler.isWatched = true;
    // A handler that returns or awaits its reply may never settle once the client has left.
    const then = reply.then;
    Reflect.set(reply, 'then', (...callbacks: Parameters<typeof then>) => {
      handler.isWatched = false;
      then.apply(reply, callbacks);
    });
  });
  on('end', ({ reply, async }) => {
    const handler = handlerOf(reply.raw);
    if (handler !== undefined && !async) handler.isWatched = false;
  });
  on('asyncEnd', ({ reply }) => handlerOf(reply.raw)?.end());
}

/** A hook that holds a bulkhead's permit until the request is answered, and answers 503 when there is none. */
export function concurrencyLimit<Request extends FastifyRequest = FastifyRequest>(
  options: ConcurrencyLimitOptions<Request>,
): Hook<NoInfer<Request>> {
  watchHandlers();
  return hook(concurrencyStep(options, rawOf, send));
}

/**
 * An error handler that answers refusals with 429 or 503 and timeouts with 504.
 * Other errors go to `otherwise`, or else to the parent scope's handler or Fastify's own.
 */
export function errorHandler(otherwise?: ErrorHandler): ErrorHandler {
  if (otherwise !== undefined) validate(CallbackSchema, otherwise, 'otherwise');
  return function (this: unknown, error, request, reply) {
    const answer = errorAnswer(error);
    if (answer !== undefined) return send(reply, answer);
    if (otherwise === undefined) throw error;
    return otherwise.call(this, error, request, reply);
  };
}

/** A plugin that serves liveness and readiness. `rateLimit` and `concurrencyLimit` leave its routes alone. */
export function healthChecks(options: HealthOptions = {}): FastifyPluginAsync {
  const probes = healthProbes(options);
  return async (app) => {
    for (const [path, probe] of probes) {
      app.get(path, { config: { [PROBE]: true } }, async (_request, reply) => {
        send(reply, await probe());
        return reply;
      });
    }
  };
}
