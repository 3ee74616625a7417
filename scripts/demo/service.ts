import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { UpstreamOptions } from '../../client/integrations/upstream/index.js';

/** How both the replicas and the sidecar call `/shipping`. Strict and without retries, so that the counts are exact. */
export const SHIPPING: UpstreamOptions = {
  retry: false,
  breaker: { trip: { consecutiveFailures: 5 }, openMs: 30_000, consistency: 'strict' },
};

export interface Service {
  url: string;
  /** Requests that have reached it. */
  calls: number;
  /** The paths that answer 503. */
  broken: Set<string>;
  /** Every answer waits for this. */
  gate: Promise<unknown>;
  close(): void;
}

/** The flaky dependency that the replicas call. */
export async function startService(): Promise<Service> {
  const server = createServer(async (request, response) => {
    service.calls++;
    await service.gate;
    response.writeHead(service.broken.has(String(request.url)) ? 503 : 200).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const service: Service = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    calls: 0,
    broken: new Set(),
    gate: Promise.resolve(),
    close: () => server.close().closeAllConnections(),
  };
  return service;
}
