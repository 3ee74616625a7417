// How the admin server and the sidecar answer a request that has failed.
import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify';
import { ConfigError, SwitchgearError } from '../client/core/errors.js';
import { NotFoundError } from './admin/errors.js';
import type { ErrorBody } from './admin/schemas.js';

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

/** Without the query, which holds subjects, and where people try putting their token. */
export function pathOf({ url }: FastifyRequest): string {
  return url.split('?', 1)[0] as string;
}

export function noSuchRoute(request: FastifyRequest): never {
  throw new NotFoundError(`route ${request.method} ${pathOf(request)}`);
}
