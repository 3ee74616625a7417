import type { AddressInfo } from 'node:net';
import { createSwitchgear } from 'switchgear';
import { createApp } from '../../server/app.js';
import { atTestEnd } from './concurrent.js';
import { redisUrl } from './redis.js';

export const operatorToken = 'operator-secret-for-tests';
export const viewerToken = 'viewer-secret-for-tests';

interface RequestOptions {
  /** Sent as JSON. */
  body?: unknown;
  /** Default: the operator's. `null` sends none. */
  token?: string | null;
}

/** `request('POST', '/v1/breakers/payments/trip', { body })` gives the status, the headers, and the body, parsed if it is JSON. */
export function requester(url: string) {
  return async (method: string, path: string, { body, token = operatorToken }: RequestOptions = {}) => {
    const response = await fetch(url + path, {
      method,
      headers: {
        ...(token !== null && { authorization: `Bearer ${token}` }),
        ...(body !== undefined && { 'content-type': 'application/json' }),
      },
      body: JSON.stringify(body),
    });
    const { status, headers } = response;
    const text = await response.text();
    return { status, headers, body: text && headers.get('content-type')?.includes('json') ? JSON.parse(text) : text };
  };
}

/**
 * An admin server in this process, on a free loopback port, closed when the test ends. Its operator is named `alice`
 * and its viewer `victor`. Give it the fleet's `clock`, if the fleet has one.
 */
export async function startAdmin(options: {
  namespace: string;
  redis?: string;
  clock?: () => number;
  timeoutMs?: number;
  port?: number;
}) {
  const { namespace, redis = redisUrl(), clock, timeoutMs = 10_000, port = 0 } = options;
  const gear = createSwitchgear({ redis, namespace, clock, timeoutMs });
  const app = await createApp({
    gear,
    namespace,
    tokens: [
      { name: 'alice', role: 'operator', secret: operatorToken },
      { name: 'victor', role: 'viewer', secret: viewerToken },
    ],
  });
  async function close() {
    const closed = app.close();
    app.server.closeAllConnections();
    await closed;
    await gear.close();
  }
  atTestEnd(close);
  await Promise.all([app.listen({ host: '127.0.0.1', port }), gear.ready()]);

  const url = `http://127.0.0.1:${(app.server.address() as AddressInfo).port}`;
  return { url, operatorToken, viewerToken, request: requester(url), app, gear, close };
}
