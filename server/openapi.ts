import swagger from '@fastify/swagger';
import type { FastifyInstance } from 'fastify';

interface Operation {
  requestBody?: { required?: boolean; content: Record<string, { schema: { required?: string[] } }> };
}

/** Describes, at `/openapi.json`, every route that is added afterwards and has a summary. */
export async function describeRoutes(app: FastifyInstance): Promise<void> {
  await app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title: 'Switchgear admin API', version: '1' },
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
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
        if (requestBody)
          requestBody.required = Boolean(requestBody.content['application/json']?.schema.required?.length);
      }
      return openapiObject;
    },
  });
  app.get('/openapi.json', () => app.swagger());
}
