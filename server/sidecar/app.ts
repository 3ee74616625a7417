// Puts the sidecar's HTTP server together.
//
// A request to `/<section>/<name>...` carries somebody else's method, path and body. It goes straight to its handler
// in `RAW_ROUTES`, with nothing parsed or decoded. Fastify serves the rest: `/v1`, the probes and `/openapi.json`.
import { createServer, type IncomingMessage, type RequestListener, type Server, type ServerResponse } from 'node:http';
import type { FastifyBaseLogger, FastifyInstance } from 'fastify';
import { NotFoundError } from '../admin/errors.js';
import { createFastify } from '../http.js';
import { describeRoutes } from '../routes/openapi.js';
import { accessCheck } from './access.js';
import { errorOf, refuse } from './answers.js';
import { answerCheck } from './checks.js';
import { decisionRoutes } from './decisions.js';
import { proxyRequest } from './proxy.js';
import type { Sidecar } from './state.js';

/** `rest` is all that follows the name, with the query, as it was sent. */
type RawRoute = (
  sidecar: Sidecar,
  name: string,
  request: IncomingMessage,
  response: ServerResponse,
  rest: string,
) => Promise<void>;

const RAW_ROUTES = new Map<string | undefined, RawRoute>([
  ['checks', answerCheck],
  ['upstreams', proxyRequest],
]);

const SECTION_AND_NAME = /^\/(\w+)\/([^/?]*)(.*)$/s;
const OPEN_TO_ALL = /^\/(healthz|readyz|openapi\.json)(\?|$)/;
/** Gateways pass on their clients' cookies, and allow more than Node's 16 KiB. */
const MAX_HEADER_BYTES = 64 * 1024;
/** Longer than gateways keep an idle connection, so that they never reuse one just as it is closed. */
const KEEP_ALIVE_MS = 130_000;

const BAD_NAME = errorOf(400, 'BAD_REQUEST', 'The name is not percent-encoded UTF-8: write a % as %25');
const FAILED = errorOf(500, 'INTERNAL', "The request failed; the sidecar's log says why");

/** The sidecar's server, not yet listening. Closing it leaves the client open. */
export async function createSidecarApp(sidecar: Sidecar, token: string | undefined): Promise<FastifyInstance> {
  const app = createFastify({
    serverFactory: (toFastify) => serverFor(dispatcher(sidecar, token, toFastify)),
    loggerInstance: sidecar.logger as FastifyBaseLogger,
  });
  await describeRoutes(app, 'Switchgear sidecar', { type: 'apiKey', in: 'header', name: 'Switchgear-Token' });

  app.get('/healthz', () => ({ status: 'ok' }));
  // It stays ready without Redis: `whenRedisDown` decides then, and failing would take its service out of rotation.
  app.get('/readyz', (_request, reply) => {
    const { isStopping, isRedisDown, isFileBad } = sidecar;
    const status = isRedisDown || isFileBad ? 'degraded' : 'ok';
    const parts = { redis: isRedisDown ? 'down' : 'ok', policyFile: isFileBad ? 'bad' : 'ok' };
    reply.code(isStopping ? 503 : 200).send({ status: isStopping ? 'stopping' : status, ...parts });
  });
  await app.register(async (scope) => decisionRoutes(scope, sidecar));
  return app;
}

function serverFor(listener: RequestListener): Server {
  // A body that streams through may take any time.
  const options = { maxHeaderSize: MAX_HEADER_BYTES, keepAliveTimeout: KEEP_ALIVE_MS, requestTimeout: 0 };
  const server = createServer({ ...options, headersTimeout: 60_000 }, listener);
  // Node would drop the later headers unseen, and a repeated subject with them.
  server.maxHeadersCount = 0;
  return server;
}

function dispatcher(sidecar: Sidecar, token: string | undefined, toFastify: RequestListener): RequestListener {
  const denialOf = accessCheck(token);
  return (request, response) => {
    const { url = '/' } = request;
    const denial = denialOf(request);
    if (denial && !OPEN_TO_ALL.test(url)) return refuse(response, denial);

    const [, section, encodedName = '', rest = ''] = SECTION_AND_NAME.exec(url) ?? [];
    const route = RAW_ROUTES.get(section);
    if (route === undefined) return toFastify(request, response);
    const name = decoded(encodedName);
    if (name === undefined) return refuse(response, BAD_NAME);
    route(sidecar, name, request, response, rest).catch((err) => {
      if (err instanceof NotFoundError) {
        return refuse(response, errorOf(404, err.code, err.message, { suggestions: err.suggestions }));
      }
      sidecar.logger.error({ err }, 'A request failed');
      if (response.headersSent) response.destroy();
      else refuse(response, FAILED);
    });
  };
}

function decoded(name: string): string | undefined {
  try {
    return decodeURIComponent(name);
  } catch {
    return undefined;
  }
}
