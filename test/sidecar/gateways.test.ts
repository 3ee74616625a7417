import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { allowConcurrentTests, atTestEnd } from '../support/concurrent.js';
import { findGateway, startGateway } from '../support/gateways.js';
import { startProxy } from '../support/proxy.js';
import { send, startSidecar } from './support.js';

allowConcurrentTests();

const policies = (limit, whenRedisDown = 'deny') =>
  readFileSync(new URL('../../deploy/switchgear.yaml', import.meta.url), 'utf8').replace(
    'limit: 100, windowMs: 1m',
    `limit: ${limit}, windowMs: 1d, whenRedisDown: ${whenRedisDown}`,
  );
const byAddress = (file) =>
  file.replace('subject: { header: X-Api-Key }', 'subject: address, trustedProxies: [127.0.0.1]');

test.concurrent.for(['nginx', 'traefik', 'caddy'])(
  '%s enforces a check with its file in deploy/',
  async (name, { skip }) => {
    if (!findGateway(name)) {
      console.warn(`Skipped the test of the ${name} configuration: ${name} is not installed.`);
      skip();
    }
    const service = createServer(async (request, response) => {
      const body = await text(request);
      response.writeHead(request.url === '/private' ? 403 : 200).end(`${request.method} ${request.url} ${body}`);
    });
    await once(service.listen(0, '127.0.0.1'), 'listening');
    atTestEnd(() => service.close().closeAllConnections());
    const redis = await startProxy();
    const sidecar = await startSidecar(policies(2), { env: { REDIS_URL: redis.url } });
    const url = await startGateway(name, {
      sidecar: sidecar.url,
      service: `http://127.0.0.1:${service.address().port}`,
      atEnd: atTestEnd,
    });
    const browser = { host: 'shop.test', origin: 'https://shop.test', 'sec-fetch-site': 'same-origin' };
    const ask = (headers, path = '/', options = {}) =>
      send(url, path, { headers: { ...browser, ...headers }, ...options });
    const ada = { 'x-api-key': 'ada' };

    const allowed = await ask(ada, '/orders?cost=0', { method: 'POST', body: 'a lamp' });
    expect([allowed.status, allowed.body]).toEqual([200, 'POST /orders?cost=0 a lamp']);
    if (name !== 'traefik') {
      expect(allowed.headers).toMatchObject({
        'x-ratelimit-remaining': '1',
        ratelimit: expect.stringContaining('r=1'),
      });
    }
    expect((await ask(ada, '/private')).status).toBe(403);
    expect(await ask(ada)).toMatchObject({
      status: 429,
      headers: {
        'x-ratelimit-limit': '2',
        'retry-after': expect.stringMatching(/^\d+$/),
        'switchgear-refusal': 'RATE_LIMITED',
      },
    });
    expect((await ask({ 'x-api-key': 'bob' })).status).toBe(200);
    expect((await ask({})).status).toBe(400);
    expect((await ask({ 'x-api-key': ['eve', 'bob'] })).status).toBe(400);

    // The client is not at the gateway's address, so what it writes in X-Forwarded-For is not believed.
    await sidecar.rewrite(byAddress(policies(2)));
    const statuses = [];
    for (const [localAddress, claimed] of [
      ['127.0.0.2', 1],
      ['127.0.0.2', 2],
      ['127.0.0.2', 3],
      ['127.0.0.3', 3],
    ]) {
      statuses.push((await ask({ 'x-forwarded-for': `192.0.2.${claimed}` }, '/', { localAddress })).status);
    }
    expect(statuses).toEqual([200, 200, 429, 200]);

    await redis.close();
    expect((await ask(ada)).status).toBe(503);
    await sidecar.rewrite(policies(2, 'allow'));
    const degraded = await ask(ada);
    expect(degraded.status).toBe(200);
    expect(Object.values(degraded.headers).join()).not.toMatch('{');
  },
);
