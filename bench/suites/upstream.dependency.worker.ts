import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { serve } from '../../test/support/worker.js';

const SLOWDOWN = 20;
let requests = 0;

const methods = serve({
  /** Resolves to the URL of a server that answers after `latencyMs`, and far later for `slowShare` of its requests. */
  async listen(latencyMs: number, slowShare: number): Promise<string> {
    const server = createServer({ keepAliveTimeout: 600_000 }, (_request, response) => {
      requests++;
      const answer = () => response.end('{"hello":"world"}');
      if (latencyMs === 0) answer();
      else setTimeout(answer, Math.random() < slowShare ? SLOWDOWN * latencyMs : latencyMs);
    });
    process.once('disconnect', () => server.close().closeAllConnections());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  },

  requests: (): number => requests,
});

export type Dependency = typeof methods;
