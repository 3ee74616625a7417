// Serves the dashboard. The page itself is in app/, which the build turns into assets.generated.ts.
import { extname } from 'node:path';
import type { FastifyInstance } from 'fastify';
import { assets } from './assets.generated.js';

const CONTENT_TYPES: Record<string, string> = {
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.css': 'text/css',
  '.svg': 'image/svg+xml',
};

const HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
  ].join('; '),
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  // The file names never change, so the browser has to ask whether the server was upgraded.
  'cache-control': 'no-cache',
};

/** Serves the page and its files. They hold no data, so they need no token. */
export async function dashboard(app: FastifyInstance): Promise<void> {
  for (const { file, etag, body } of assets) {
    const type = `${CONTENT_TYPES[extname(file)]}; charset=utf-8`;
    const bytes = Buffer.from(body);
    app.get(file === 'index.html' ? '/' : `/assets/${file}`, { schema: { hide: true } }, (request, reply) => {
      reply.headers({ ...HEADERS, etag });
      // A proxy that compresses weakens the tag, by putting W/ before it.
      return request.headers['if-none-match']?.includes(etag) ? reply.code(304).send() : reply.type(type).send(bytes);
    });
  }
}
