// How the server reads a request's body and query, and checks them against the route's schema.
import type { TObject } from '@sinclair/typebox';
import type { FastifyInstance, FastifySchemaCompiler } from 'fastify';
import { ConfigError, SwitchgearError } from '../client/core/errors.js';
import { validate } from '../client/core/validate.js';

/** Above a name of 128 characters, each of four percent-encoded bytes, so that a longer one gets a 400 that says so. */
export const MAX_PARAM_LENGTH = 16_384;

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
