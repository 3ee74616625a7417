// Export and import. Their bodies can be large, so they are read and sent in ways of their own.
import { Readable } from 'node:stream';
import type { FastifyReply } from 'fastify';
import { yieldIfDue } from '../../client/core/timers.js';
import { ExportDocument, ImportOptions, ImportResult, NoFields } from '../admin/schemas.js';
import { compileValidator } from '../http.js';
import { MAX_EXPORT_BYTES, readExport } from '../read-export.js';
import { answers, type Routes } from './openapi.js';

const ITEMS_PER_PIECE = 1000;

/** Needs a Fastify scope of its own, since it reads bodies in its own way. */
export async function exportRoutes(app: Routes): Promise<void> {
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, async (_request: unknown, body: Buffer) => readExport(body));

  app.get(
    '/v1/export',
    {
      schema: {
        ...answers('export', 'Every hold, patch, override, ban and assigned plan', ExportDocument),
        querystring: NoFields,
      },
    },
    async ({ admin }, reply) => {
      const { entries, ...rest } = await admin.export();
      return sendList(reply, rest, 'entries', entries);
    },
  );
  app.post(
    '/v1/import',
    {
      bodyLimit: MAX_EXPORT_BYTES,
      schema: {
        ...answers('import', 'Restore an export, with its end times', ImportResult),
        querystring: ImportOptions,
        body: ExportDocument,
      },
      // `admin.import` checks the body. It gives way to other requests, and its errors name the entry at fault.
      validatorCompiler: (part) => (part.httpPart === 'body' ? () => true : compileValidator(part)),
    },
    async ({ admin, body, query }, reply) => {
      const { items, ...rest } = await admin.import(body, query);
      return sendList(reply, rest, 'items', items);
    },
  );
}

/** Sends `{ ...fields, [name]: items }` a piece at a time, since so large an answer would hold up other requests. */
function sendList(reply: FastifyReply, fields: object, name: string, items: object[]): FastifyReply {
  async function* pieces(): AsyncGenerator<string> {
    yield `${JSON.stringify(fields).slice(0, -1)},"${name}":[`;
    for (let start = 0; start < items.length; start += ITEMS_PER_PIECE) {
      await yieldIfDue();
      yield (start > 0 ? ',' : '') + JSON.stringify(items.slice(start, start + ITEMS_PER_PIECE)).slice(1, -1);
    }
    yield ']}';
  }
  return reply.type('application/json; charset=utf-8').send(Readable.from(pieces()));
}
