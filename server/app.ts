import Fastify, {
  type FastifyBaseLogger,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
  LogController,
} from 'fastify';
import type { Switchgear } from '../client/gear.js';
import { NotFoundError } from './admin/errors.js';
import { requireTokens } from './auth.js';
import { dashboard } from './dashboard/index.js';
import { MAX_BODY_BYTES, sendError } from './errors.js';
import { readInput } from './input.js';
import { describeRoutes } from './openapi.js';
import { breakerRoutes } from './routes/breakers.js';
import { bulkheadRoutes } from './routes/bulkheads.js';
import { eventRoutes } from './routes/events.js';
import { exportRoutes } from './routes/export.js';
import { fleetRoutes } from './routes/fleet.js';
import { healthRoutes } from './routes/health.js';
import { limiterRoutes } from './routes/limiters.js';
import { metricRoutes } from './routes/metrics.js';
import { topRoutes } from './routes/top.js';
import { type Token, TokenSet } from './tokens.js';

export interface AppOptions {
  gear: Switchgear;
  namespace: string;
  tokens: readonly Token[] | TokenSet;
  logger?: FastifyBaseLogger | undefined;
}

/** Above a name of 128 characters, each of four percent-encoded bytes, so that a longer one gets a 400 that says so. */
const MAX_PARAM_LENGTH = 16_384;
const REQUEST_TIMEOUT_MS = 30_000;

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
    breakerRoutes(scope);
    limiterRoutes(scope);
    topRoutes(scope);
    bulkheadRoutes(scope);
    fleetRoutes(scope, namespace, accepted);
    eventRoutes(scope, gear);
    metricRoutes(scope, gear);
    await scope.register(exportRoutes);
  });
  return app;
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
