// What the admin server and the sidecar both do as HTTP servers: how Fastify is set up, how a request's body and query
// are read, and how a request that has failed is answered.
import type { TObject } from '@sinclair/typebox';
import Fastify, {
  type FastifyError,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
  type FastifySchemaCompiler,
  type FastifyServerOptions,
  LogController,
} from 'fastify';
import { ConfigError, SwitchgearError } from '../client/core/errors.js';
import { validate } from '../client/core/validate.js';
import { NotFoundError } from './admin/errors.js';
import type { ErrorBody } from './admin/schemas.js';

const MAX_BODY_BYTES = 64 * 1024;
/** Above a name of 128 characters, each of four percent-encoded bytes, so that a longer one gets a 400 that says so. */
const MAX_PARAM_LENGTH = 16_384;

/** A server with no routes yet. */
export function createFastify(options: FastifyServerOptions): FastifyInstance {
  const app = Fastify({
    // Fastify would log the whole URL, which may hold a subject, a permit or a receipt.
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: MAX_BODY_BYTES,
    // A request that arrives while the server drains can still be answered: Redis is closed last.
    return503OnClosing: false,
    routerOptions: { maxParamLength: MAX_PARAM_LENGTH, ignoreTrailingSlash: true },
    frameworkErrors: sendError,
    ...options,
  });
  // Response schemas are for OpenAPI. Serializers made from them would slow the start, and drop any field they lack.
  app.setSerializerCompiler(() => JSON.stringify);
  app.setErrorHandler(sendError);
  app.setNotFoundHandler(noSuchRoute);
  return app;
}

// Input

/** Reads every body as JSON, whatever it is labelled, and checks requests as the SDK checks options. */
export function readInput(app: FastifyInstance): void {
  // `curl -d` labels JSON as a form. Trusting the body is safe here, since requests from web pages are refused earlier.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'string' }, async (_request: unknown, body: string) => parseBody(body));

  app.addHook('preValidation', async ({ url }) => checkQueryEncoding(url));

  app.setValidatorCompiler(compileValidator);
}

export const compileValidator: FastifySchemaCompiler<unknown> = ({ schema, httpPart }) => {
  const shape = schema as TObject;
  return (input) => {
    try {
      return { value: validate(shape, httpPart === 'querystring' ? withTypes(shape, input) : (input ?? {})) };
    } catch (error) {
      return { error: error as Error };
    }
  };
};

/** Fastify leaves a value that it cannot decode as it came, so the action would reach another subject. */
function checkQueryEncoding(url: string): void {
  const [, query = ''] = url.split(/\?(.*)/s);
  for (const pair of query.split('&')) {
    try {
      decodeURIComponent(pair);
    } catch {
      throw new ConfigError(pair.split('=', 1)[0] || 'query', 'is not percent-encoded UTF-8: write a % as %25');
    }
  }
}

function parseBody(text: string): unknown {
  let body: unknown;
  try {
    body = text.trim() === '' ? {} : JSON.parse(text);
  } catch {
    throw new SwitchgearError('BAD_REQUEST', 'The body is not valid JSON');
  }
  if (typeof body !== 'object' || Array.isArray(body)) throw new ConfigError('body', 'must be a JSON object');
  return body;
}

/** A query's values are all text. */
function withTypes({ properties }: TObject, query: Record<string, unknown>): Record<string, unknown> {
  const typed = (type: unknown, value: unknown): unknown => {
    if (type === 'integer' && /^\d+$/.test(String(value))) return Number(value);
    return type === 'boolean' && (value === 'true' || value === 'false') ? value === 'true' : value;
  };
  return Object.fromEntries(
    Object.entries(query).map(([field, value]) => [field, typed(properties[field]?.type, value)]),
  );
}

// Errors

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

export function sendError(error: FastifyError | Error, request: FastifyRequest, reply: FastifyReply): void {
  const described = describeError(error, request);
  const status = STATUSES[described.code] ?? 500;
  if (status === 500) request.log.error({ err: error }, 'A request failed');
  if (status === 401) reply.header('www-authenticate', 'Bearer');
  reply.code(status).send({ error: described });
}

/** The query holds subjects, and people try putting their token there. */
export function pathWithoutQuery({ url }: FastifyRequest): string {
  return url.split('?', 1)[0] as string;
}

function noSuchRoute(request: FastifyRequest): never {
  throw new NotFoundError(`route ${request.method} ${pathWithoutQuery(request)}`);
}
