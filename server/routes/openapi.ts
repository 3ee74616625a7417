// How a route says what it does and answers, and the OpenAPI document that is made from that.
import swagger from '@fastify/swagger';
import type { TypeBoxTypeProvider } from '@fastify/type-provider-typebox';
import type { TSchema } from '@sinclair/typebox';
import type {
  FastifyBaseLogger,
  FastifyInstance,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
import { ErrorBody } from '../admin/schemas.js';

/** A Fastify instance whose handlers are typed by their schemas. */
export type Routes = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  TypeBoxTypeProvider
>;

/** The part of a route's schema that says what it does and what it answers. */
export function answers<Schema extends TSchema>(
  operationId: string,
  summary: string,
  schema: Schema,
): { operationId: string; summary: string; response: { 200: Schema } } {
  return { operationId, summary, response: { 200: schema, ...{ default: ErrorBody } } };
}

interface Operation {
  requestBody?: { required?: boolean; content: Record<string, { schema: { required?: string[] } }> };
}

type TokenScheme = { type: 'http'; scheme: 'bearer' } | { type: 'apiKey'; in: 'header'; name: string };

/** Describes, at `/openapi.json`, every route that is added afterwards and has a summary. */
export async function describeRoutes(app: FastifyInstance, title: string, token: TokenScheme): Promise<void> {
  await app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title, version: '1' },
      components: { securitySchemes: { token } },
      security: [{ token: [] }],
    },
    transform: ({ schema, url }) => ({ schema: { ...schema, hide: schema?.summary === undefined }, url }),
    transformObject(document) {
      const { openapiObject } = document as Extract<typeof document, { openapiObject: unknown }>;
      const operations = Object.values(openapiObject.paths ?? {}).flatMap(
        (path) => Object.values(path ?? {}) as Operation[],
      );
      // The generator calls every body required, even one with no required field.
      for (const { requestBody } of operations) {
        if (!requestBody) continue;
        requestBody.required = Boolean(requestBody.content['application/json']?.schema.required?.length);
      }
      return openapiObject;
    },
  });
  app.get('/openapi.json', () => app.swagger());
}
