import { once } from 'node:events';
import express from 'express';
import Fastify from 'fastify';
import { createSwitchgear } from 'switchgear';
import * as forExpress from 'switchgear/express';
import * as forFastify from 'switchgear/fastify';
import { serve, workerArgs } from '../support/worker.js';

const { redis, namespace } = workerArgs<{ redis: string; namespace: string }>();
const gear = createSwitchgear({ redis, namespace, timeoutMs: 10_000 });
const limiter = gear.limiter('api', { algorithm: 'sliding-log', limit: 40, windowMs: 3_600_000 });
await gear.ready();

serve({
  fastify: () =>
    Fastify()
      .addHook('onRequest', forFastify.rateLimit({ limiter }))
      .get('/', async () => ({ ok: true }))
      .listen({ host: '127.0.0.1', port: 0 }),
  async express() {
    const server = express()
      .use(forExpress.rateLimit({ limiter }))
      .get('/', (_request, response) => response.json({ ok: true }))
      .listen(0, '127.0.0.1');
    await once(server, 'listening');
    return `http://127.0.0.1:${server.address().port}`;
  },
});
