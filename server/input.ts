import type { TObject } from '@sinclair/typebox';
import type { FastifyInstance } from 'fastify';
import { ConfigError, SwitchgearError } from '../client/core/errors.js';
import { validate } from '../client/core/validate.js';

/** Reads every body as JSON, whatever it is labelled, and checks requests as the SDK checks options. */
export function readInput(app: FastifyInstance): void {
  // `curl -d` labels JSON as a form. Trusting the body is safe here, since no browser adds a bearer token unasked.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'string' }, async (_request: unknown, body: string) => parseBody(body));

  app.setValidatorCompiler<TObject>(({ schema, httpPart }) => (input) => {
    try {
      return { value: validate(schema, httpPart === 'querystring' ? withNumbers(schema, input) : (input ?? {})) };
    } catch (error) {
      return { error: error as Error };
    }
  });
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

function withNumbers({ properties }: TObject, query: Record<string, unknown>): Record<string, unknown> {
  const isNumber = (field: string, value: unknown): boolean =>
    properties[field]?.type === 'integer' && /^\d+$/.test(String(value));
  return Object.fromEntries(
    Object.entries(query).map(([field, value]) => [field, isNumber(field, value) ? Number(value) : value]),
  );
}
