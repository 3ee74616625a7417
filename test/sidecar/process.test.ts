import { expect, test } from 'vitest';
import { readSidecarSettings } from '../../server/settings.js';
import { runCli } from '../cli/support.js';
import { startAdmin } from '../support/admin.js';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { startProxy } from '../support/proxy.js';
import { clusterUrl } from '../support/redis.js';
import { startSidecar } from './support.js';

allowConcurrentTests();

const policies = (limit = 1000, maxConcurrent = 1) => `
limiters:
  api: { algorithm: fixed-window, limit: ${limit}, windowMs: 1h }
  strict: { algorithm: fixed-window, limit: 9, windowMs: 1h, whenRedisDown: deny }
  lax: { algorithm: fixed-window, limit: 1, windowMs: 1h, whenRedisDown: allow }
checks:
  api: { limiter: api, subject: address }
  strict: { limiter: strict, subject: address }
  lax: { limiter: lax, subject: address }
bulkheads:
  exports: { maxConcurrent: ${maxConcurrent}, leaseMs: 1m, maxWaitMs: 1m }
`;
const ACQUIRE = '/v1/bulkheads/exports/acquire';

test.concurrent('a reload on Cluster drops no request, permit or waiter, and status shows a bad file', async () => {
  const redis = await clusterUrl();
  const { send, post, rewrite, namespace } = await startSidecar(policies(), { env: { REDIS_URL: redis } });
  const admin = await startAdmin({ namespace, redis });
  const first = (await post(ACQUIRE)).body;
  const waiting = post(ACQUIRE);
  await poll(async () => (await admin.request('GET', '/v1/bulkheads/exports')).body.queued).toBe(1);

  const checks = Array.from({ length: 50 }, () => send('/checks/api'));
  await rewrite(policies(2000, 2), { sighup: false });
  expect(new Set((await Promise.all(checks)).map(({ status }) => status))).toEqual(new Set([200]));
  expect((await send('/checks/api')).headers['x-ratelimit-remaining']).toBe('1949');
  expect((await waiting).status).toBe(200);

  await rewrite(policies(5).replace('limit: 5', 'limt: 5'));
  expect((await send('/checks/api')).headers['x-ratelimit-limit']).toBe('2000');
  expect(await send('/readyz')).toMatchObject({ status: 200, body: { status: 'degraded', policyFile: 'bad' } });
  const problem = async () => (await admin.request('GET', '/v1/replicas')).body.items[0].configProblem;
  await poll(problem).toBeDefined();
  expect((await runCli(admin.url, ['status'])).stdout).toMatch(/keeps its old policies: .*line 3: limiters.api.limt/);

  await rewrite(policies().replace(/bulkheads:.*/s, ''));
  await poll(problem).toBeUndefined();
  expect((await post(ACQUIRE)).status).toBe(404);
  expect((await post(`/v1/permits/${first.permit}/release`)).status).toBe(200);
  expect((await admin.request('GET', '/v1/bulkheads/exports')).body.active).toBe(1);
});

test.concurrent('without Redis it stays ready, and each policy follows its whenRedisDown', async () => {
  const proxy = await startProxy();
  const { send, rewrite } = await startSidecar(policies(2), { env: { REDIS_URL: proxy.url } });
  const statusOf = async (check) => (await send(`/checks/${check}`)).status;
  expect([await statusOf('api'), await statusOf('api')]).toEqual([200, 200]);
  await proxy.close();
  await poll(() => send('/readyz')).toMatchObject({ status: 200, body: { status: 'degraded', redis: 'down' } });
  await rewrite(policies(3));
  const statuses = [];
  for (const check of ['api', 'api', 'strict', 'lax', 'lax']) statuses.push(await statusOf(check));
  expect(statuses).toEqual([200, 429, 503, 200, 200]);
});

test.concurrent('on SIGTERM it waits for its permits, serves checks meanwhile, and leaves the fleet', async () => {
  const { send, post, child, exited, namespace } = await startSidecar(policies());
  const admin = await startAdmin({ namespace });
  const { permit } = (await post(ACQUIRE)).body;
  child.kill('SIGTERM');
  await poll(() => send('/readyz')).toMatchObject({ status: 503, body: { status: 'stopping' } });
  const answers = await Promise.all([send('/healthz'), send('/checks/api'), post(ACQUIRE)]);
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 503]);
  expect((await post(`/v1/permits/${permit}/release`)).status).toBe(200);
  expect(await exited).toBe(0);
  expect((await admin.request('GET', '/v1/replicas')).body).toMatchObject({ items: [], vanished: [] });
});

test.concurrent('without a token it refuses what a web page can send, and serves a gateway', async () => {
  const { send, post, url } = await startSidecar(policies());
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  const fromPages = [
    { origin: 'https://page.example' },
    { 'sec-fetch-site': 'cross-site' },
    { host: 'page.example:7422', 'x-forwarded-for': '192.0.2.1' },
    { host: '127.0.0.1.page.example' },
  ];
  for (const headers of fromPages) {
    const answers = [await send('/checks/api', { headers }), await post(ACQUIRE, {}, { headers })];
    expect(answers.map(({ status }) => status)).toEqual([403, 403]);
  }
  const headers = { origin: 'https://page.example', 'x-forwarded-for': '192.0.2.1', host: 'localhost:7422' };
  expect((await send('/checks/api', { headers })).headers['x-ratelimit-remaining']).toBe('999');
});

test.concurrent('with a token, all but the probes need it, and it is never logged', async () => {
  const token = 'sidecar-secret-for-tests';
  const { send, post, output } = await startSidecar(policies(), { env: { SWITCHGEAR_SIDECAR_TOKEN: token } });
  const statuses = async (headers) => {
    const answers = [send('/checks/api', { headers }), post('/v1/limiters/api/take', { subject: 1 }, { headers })];
    return (await Promise.all([...answers, send('/readyz', { headers })])).map(({ status }) => status);
  };
  expect(await statuses({})).toEqual([401, 401, 200]);
  expect(await statuses({ 'Switchgear-Token': token.toUpperCase() })).toEqual([401, 401, 200]);
  expect(await statuses({ 'Switchgear-Token': token, host: 'sidecar:7422' })).toEqual([200, 200, 200]);
  expect(output()).not.toMatch(/sidecar-secret/i);
});

test.concurrent('a setting that is put in the policy file is reported as a mistake in the file', async () => {
  await expect(startSidecar(`namespace: shop${policies()}`)).rejects.toThrow(
    /^error: [\w-]+\.yaml, line 1: namespace is not a known field/,
  );
});

test("any address but loopback needs a token, and the service's PORT and HOST are not the sidecar's", () => {
  const env = { REDIS_URL: 'redis://127.0.0.1', PORT: '80', HOST: '0.0.0.0' };
  expect(readSidecarSettings({}, env)).toMatchObject({ host: '127.0.0.1', port: 7422, token: undefined });
  expect(() => readSidecarSettings({ host: '0.0.0.0' }, env)).toThrow('SWITCHGEAR_SIDECAR_TOKEN must be set');
  expect(() => readSidecarSettings({}, { ...env, SWITCHGEAR_SIDECAR_TOKEN: 'short' })).toThrow('under 16');
});
