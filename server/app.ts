// Puts the admin server together: its routes, which of them need a token, its error responses and its request log.
import Fastify, {
  type FastifyBaseLogger,
  type FastifyError,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
  LogController,
} from 'fastify';
import { ConfigError, SwitchgearError } from '../client/core/errors.js';
import type { Switchgear } from '../client/gear.js';
import { NotFoundError } from './admin/errors.js';
import type { ErrorBody } from './admin/schemas.js';
import { requireTokens, TokenSet } from './auth.js';
import { dashboard } from './dashboard/index.js';
import { readInput } from './input.js';
import { eventRoutes } from './routes/events.js';
import { exportRoutes } from './routes/export.js';
import { fleetRoutes, healthRoutes } from './routes/fleet.js';
import { metricRoutes } from './routes/metrics.js';
import { describeRoutes } from './routes/openapi.js';
import { policyRoutes } from './routes/policies.js';
import type { Token } from './tokens.js';

interface AppOptions {
  gear: Switchgear;
  namespace: string;
  tokens: readonly Token[] | TokenSet;
  logger?: FastifyBaseLogger | undefined;
}

/** Above a name of 128 characters, each of four percent-encoded bytes, so that a longer one gets a 400 that says so. */
const MAX_PARAM_LENGTH = 16_384;
const REQUEST_TIMEOUT_MS = 30_000;
const MAX_BODY_BYTES = 64 * 1024;

const STATUSES: Record<string, number> = {
  INVALID_CONFIG: 400,
  BAD_REQUEST: 400,
  UNAUTHORIZED: 401,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  CONFLICT: 409,
  PAYLOAD_TOO_LARGE: 413,
  STORE_UNAVAILABLE: 503,
  OUTCOME_UNKNOWN: 503,
  OVERLOADED: 503,
};

/** The admin server, not yet listening. Closing it leaves `gear` open. */
export async function createApp({ gear, namespace, tokens, logger }: AppOptions): Promise<FastifyInstance> {
  const app = Fastify({
    loggerInstance: logger,
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: REQUEST_TIMEOUT_MS,
    // A request that arrives while the server drains can still be answered: Redis is closed last.
    return503OnClosing: false,
    routerOptions: { maxParamLength: MAX_PARAM_LENGTH, ignoreTrailingSlash: true },
    frameworkErrors: sendError,
  });
  readInput(app);
  // Response schemas are for OpenAPI. Compiling serializers from them would only slow the start.
  app.setSerializerCompiler(() => JSON.stringify);
  app.setErrorHandler(sendError);
  app.setNotFoundHandler((request) => {
    throw new NotFoundError(`route ${request.method} ${pathOf(request)}`);
  });
  app.addHook('onRequest', async (_request, reply) => void reply.header('x-content-type-options', 'nosniff'));
  app.addHook('onResponse', async (request, reply) => logRequest(request, reply));

  await describeRoutes(app);
  healthRoutes(app, gear);
  await app.register(dashboard);
  await app.register(async (scope) => {
    const accepted = tokens instanceof TokenSet ? tokens : new TokenSet(tokens);
    requireTokens(scope, gear, accepted);
    policyRoutes(scope);
    fleetRoutes(scope, namespace, accepted);
    eventRoutes(scope, gear);
    metricRoutes(scope, gear);
    await scope.register(exportRoutes);
  });
  return app;
}

function describeError(error: FastifyError | Error, request: FastifyRequest): ErrorBody['error'] {
  const { message } = error;
  if (error instanceof ConfigError) return { code: error.code, message, field: error.field };
  if (error instanceof NotFoundError) return { code: error.code, message, suggestions: error.suggestions };
  if (error instanceof SwitchgearError && error.code in STATUSES) return { code: error.code, message };
  const { statusCode = 500 } = error as FastifyError;
  if (statusCode === 413) {
    return { code: 'PAYLOAD_TOO_LARGE', message: `The body is over ${request.routeOptions.bodyLimit} bytes` };
  }
  if (statusCode < 500) return { code: 'BAD_REQUEST', message };
  return { code: 'INTERNAL', message: "The request failed; the server's log says why" };
}

function sendError(error: FastifyError | Error, request: FastifyRequest, reply: FastifyReply): void {
  const described = describeError(error, request);
  const status = STATUSES[described.code] ?? 500;
  if (status === 500) request.log.error({ err: error }, 'A request failed');
  if (status === 401) reply.header('www-authenticate', 'Bearer');
  reply.code(status).send({ error: described });
}

/** Without the query, which holds subjects, and where people try putting their token. */
function pathOf({ url }: FastifyRequest): string {
  return url.split('?', 1)[0] as string;
}

function logRequest(request: FastifyRequest, { statusCode: status, elapsedTime }: FastifyReply): void {
  const { method, ip, caller } = request;
  const fields = { method, path: pathOf(request), status, ms: Math.round(elapsedTime), ip, actor: caller?.name };
  request.log[method === 'GET' && status < 400 ? 'debug' : 'info'](fields, 'Answered a request');
}
