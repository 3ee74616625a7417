// Puts the admin server together: its routes, which of them need a token, and its request log.
import type { FastifyBaseLogger, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { Switchgear } from '../client/gear.js';
import { requireTokens, TokenSet } from './auth.js';
import { dashboard } from './dashboard/index.js';
import { createFastify, pathWithoutQuery, readInput } from './http.js';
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

const REQUEST_TIMEOUT_MS = 30_000;

/** The admin server, not yet listening. Closing it leaves `gear` open. */
export async function createApp({ gear, namespace, tokens, logger }: AppOptions): Promise<FastifyInstance> {
  const app = createFastify({ loggerInstance: logger, requestTimeout: REQUEST_TIMEOUT_MS });
  readInput(app);
  app.addHook('onRequest', async (_request, reply) => void reply.header('x-content-type-options', 'nosniff'));
  app.addHook('onResponse', async (request, reply) => logRequest(request, reply));

  await describeRoutes(app, 'Switchgear admin API', { type: 'http', scheme: 'bearer' });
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

function logRequest(request: FastifyRequest, { statusCode: status, elapsedTime }: FastifyReply): void {
  const { method, ip, caller } = request;
  const fields = {
    method,
    path: pathWithoutQuery(request),
    status,
    ms: Math.round(elapsedTime),
    ip,
    actor: caller?.name,
  };
  request.log[method === 'GET' && status < 400 ? 'debug' : 'info'](fields, 'Answered a request');
}
