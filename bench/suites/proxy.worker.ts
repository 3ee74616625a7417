import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import Fastify from 'fastify';
import { serve } from '../../test/support/worker.js';
import * as peers from '../peers/index.js';

const methods = serve({
  /** Resolves to the URL of a service that echoes a POST, and answers anything else with a little JSON. */
  async service(): Promise<string> {
    const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
      if (request.method === 'POST') request.pipe(response);
      else response.setHeader('content-type', 'application/json').end('{"hello":"world"}');
    });
    await once(server.listen(0, '127.0.0.1').unref(), 'listening');
    process.once('disconnect', () => server.closeAllConnections());
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  },

  /** Resolves to the URL of the peer, in front of `upstream`. */
  async peer(upstream: string): Promise<string> {
    const app = await Fastify().register(peers.fastifyHttpProxy, { upstream });
    process.once('disconnect', () => app.close());
    return app.listen({ host: '127.0.0.1', port: 0 });
  },

  cpuUs(): number {
    const { user, system } = process.cpuUsage();
    return user + system;
  },
});

export type Server = typeof methods;
