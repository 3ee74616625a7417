import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { freePort } from '../../server/dev-redis/port.js';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { connect } from '../support/gear.js';
import { startSidecar } from './support.js';

allowConcurrentTests();

const POLICIES = `
limiters:
  api: { algorithm: fixed-window, limit: 2, windowMs: 1h }
  tokens: { algorithm: token-bucket, limit: 100, windowMs: 300d }
breakers:
  search: { trip: { consecutiveFailures: 2 }, openMs: 1h }
bulkheads:
  exports: { maxConcurrent: 1, maxQueue: 1, leaseMs: 1m, maxWaitMs: 1m }
  brief: { maxConcurrent: 1, leaseMs: 1s }
checks:
  key: { limiter: api, subject: { header: X-Api-Key } }
  nginx: { limiter: api, subject: { header: X-Api-Key }, refusalStatus: 403 }
  direct: { limiter: api, subject: address }
  proxied: { limiter: api, subject: address, trustedProxies: [127.0.0.1, 10.0.0.0/8] }
`;
const API = { algorithm: 'fixed-window', limit: 2, windowMs: 3_600_000 };

async function setUp() {
  const sidecar = await startSidecar(POLICIES);
  const gear = await connect({ namespace: sidecar.namespace });
  return { ...sidecar, gear, api: gear.limiter('api', API), admin: createAdmin(gear) };
}

test.concurrent('a check shares its limit with Node, whatever the method, path and body', async () => {
  const { send, api, admin, output } = await setUp();
  const headers = { 'X-Api-Key': 'secret-key', 'content-type': 'not a type' };
  await api.take('secret-key');
  expect(await send('/checks/key/a/%zz?cost=0', { method: 'PROPFIND', headers, body: '{' })).toMatchObject({
    status: 200,
    body: '',
    headers: { 'x-ratelimit-limit': '2', 'x-ratelimit-remaining': '0', 'ratelimit-policy': '"default";q=2;w=3600' },
  });
  const refusal = { 'retry-after': expect.stringMatching(/^\d+$/), 'switchgear-refusal': 'RATE_LIMITED' };
  expect(await send('/checks/key?subject=x', { headers })).toMatchObject({ status: 429, body: '', headers: refusal });
  expect(await send('/checks/nginx', { headers })).toMatchObject({ status: 403, body: '', headers: refusal });

  for (const unusable of [{}, { 'X-Api-Key': '' }, { 'X-Api-Key': ['a', 'b'] }, { 'X-Api-Key': 'a, b' }]) {
    const refused = { body: '', headers: { 'switchgear-refusal': 'INVALID_SUBJECT' } };
    expect(await send('/checks/key', { headers: unusable })).toMatchObject({ status: 400, ...refused });
    expect(await send('/checks/nginx', { headers: unusable })).toMatchObject({ status: 403, ...refused });
  }
  expect(await send('/checks/kye')).toMatchObject({
    status: 404,
    body: { error: { message: expect.stringContaining('Did you mean "key"'), suggestions: ['key'] } },
  });

  await admin.limiters.patch('api', { options: { shadow: true } });
  await poll(async () => (await send('/checks/key', { headers })).status).toBe(200);
  expect(output()).not.toContain('secret-key');
});

test.concurrent('an address is believed only from configured proxies', async () => {
  const { send, api, output } = await setUp();
  const from = (check, hops) => send(`/checks/${check}`, { headers: { 'X-Forwarded-For': hops } });
  await from('direct', '192.0.2.1');
  await from('proxied', '192.0.2.1, 192.0.2.2:4000, 10.1.1.1:80');
  await from('proxied', ['192.0.2.1', '2001:db8::1']);
  const left = async (subject) => (await api.peek(subject, { cost: 0 })).remaining;
  expect(await Promise.all(['192.0.2.1', '127.0.0.1', '192.0.2.2', '2001:db8::/56'].map(left))).toEqual([2, 1, 1, 1]);
  expect((await from('proxied', 'unknown')).status).toBe(400);
  await poll(output).toContain('UNTRUSTED_PROXY');
});

test.concurrent('take, peek, reserve and settle, and what a bad request is told', async () => {
  const { post, send } = await setUp();
  const taken = await post('/v1/limiters/tokens/take', { subject: 7, cost: 60, settle: true, member: null });
  expect(taken).toMatchObject({ status: 200, body: { allowed: true, remaining: 40, degraded: false } });
  expect(await post('/v1/limiters/tokens/take', { subject: '7', cost: 60, settle: true })).toMatchObject({
    status: 200,
    body: { allowed: false, reason: 'limit', receipt: null },
  });
  const settle = (cost) => post(`/v1/receipts/${taken.body.receipt}/settle`, { cost });
  expect([(await settle(-1)).status, (await settle(10)).status, (await settle(0)).status]).toEqual([400, 200, 404]);
  expect((await post('/v1/limiters/tokens/peek', { subject: 7, cost: 0 })).body.remaining).toBe(90);
  expect((await post('/v1/limiters/tokens/reserve', { subject: 7, cost: 91 })).body.delayMs).toBeGreaterThan(0);

  const errorOf = async (path, body) => (await post(path, body)).body.error;
  expect(await errorOf('/v1/limiters/apu/take', { subject: 1 })).toMatchObject({ suggestions: ['api'] });
  for (const [field, body] of [
    ['subject', {}],
    ['subject', { subject: 2 ** 60 }],
    ['cots', { subject: 1, cots: 1 }],
    ['limits.day', { subject: 1, limits: { day: { limit: 1 } } }],
  ]) {
    expect(await errorOf('/v1/limiters/api/take', body)).toMatchObject({ code: 'INVALID_CONFIG', field });
  }
  expect(await errorOf('/v1/bulkheads/exports/acquire', { maxConcurrent: 9 })).toMatchObject({ field: 'subject' });
  expect((await errorOf('/v1/limiters/api/take', { subject: 'x'.repeat(70_000) })).code).toBe('PAYLOAD_TOO_LARGE');

  const { paths } = (await send('/openapi.json')).body;
  expect(Object.keys(paths)).toHaveLength(8);
  const described = paths['/v1/limiters/{name}/take'].post.responses[200].content['application/json'].schema;
  expect(Object.keys(described.properties)).toEqual(expect.arrayContaining(Object.keys(taken.body)));
});

test.concurrent("a caller's failures open the circuit for Node", async () => {
  const { post, gear } = await setUp();
  for (let i = 0; i < 2; i++) {
    const { body } = await post('/v1/breakers/search/acquire');
    expect(body).toMatchObject({ leaseMs: 30_000, probe: false });
    expect((await post(`/v1/permits/${body.permit}/release`)).body.error.field).toBe('outcome');
    expect((await post(`/v1/permits/${body.permit}/release`, { outcome: 'failure' })).status).toBe(200);
  }
  expect(await post('/v1/breakers/search/acquire')).toMatchObject({
    status: 503,
    headers: { 'retry-after': expect.any(String) },
    body: { error: { code: 'CIRCUIT_OPEN' } },
  });
  expect((await gear.breaker('search').status()).state).toBe('open');
  expect((await post('/v1/breakers/search/acquire', { subject: 'other' })).status).toBe(200);
});

test.concurrent('a caller that hangs up leaves the queue, and a permit that ends says why', async () => {
  const { post, admin, output } = await setUp();
  const load = () => admin.bulkheads.get('exports');
  const reasonOf = async ({ permit }) => (await post(`/v1/permits/${permit}/renew`)).body.error?.reason;
  const first = (await post('/v1/bulkheads/exports/acquire')).body;
  expect((await post(`/v1/permits/${first.permit}/renew`)).body).toEqual({ leaseMs: 60_000 });

  const caller = new AbortController();
  const leaving = post('/v1/bulkheads/exports/acquire', {}, { signal: caller.signal }).catch(() => {});
  await poll(load).toMatchObject({ active: 1, queued: 1 });
  expect((await post('/v1/bulkheads/exports/acquire')).body.error.code).toBe('BULKHEAD_FULL');
  caller.abort();
  await leaving;
  await poll(load).toMatchObject({ active: 1, queued: 0 });

  const waiting = post('/v1/bulkheads/exports/acquire');
  await post(`/v1/permits/${first.permit}/release`);
  const second = (await waiting).body;
  expect(await reasonOf(first)).toBe('released');
  await admin.bulkheads.revoke('exports', (await load()).permits[0].id);
  await poll(() => reasonOf(second)).toBe('revoked');
  expect(await post('/v1/permits/none/release')).toMatchObject({ status: 404, body: { error: { reason: 'unknown' } } });

  // The second call gets its permit only because nobody renews the first.
  const forgotten = (await post('/v1/bulkheads/brief/acquire')).body;
  expect((await post('/v1/bulkheads/brief/acquire')).status).toBe(200);
  expect(await reasonOf(forgotten)).toBe('expired');
  expect(output()).not.toContain('"level":50');
});

test.concurrent('a check follows an assigned plan, a call may name one, and a receipt outlasts its plan', async () => {
  const file = (plans) => `
limiters:
  api: { algorithm: fixed-window, limit: 2, windowMs: 1h, plans: ${plans} }
bulkheads:
  jobs: { maxConcurrent: 0, plans: { pro: { maxConcurrent: "1" } } }
checks:
  key: { limiter: api, subject: { header: X-Api-Key } }
`;
  const { send, post, rewrite, namespace } = await startSidecar(file('{ pro: { default: { limit: 1_000 } } }'));
  await createAdmin(await connect({ namespace })).limiters.assignPlan('api', 'ada', { plan: 'pro' });
  const limitOf = async (key) =>
    (await send('/checks/key?plan=pro', { headers: { 'X-Api-Key': key } })).headers['x-ratelimit-limit'];
  expect([await limitOf('ada'), await limitOf('bob')]).toEqual(['1000', '2']);
  expect((await post('/v1/bulkheads/jobs/acquire', { subject: 'ada', plan: 'pro' })).status).toBe(200);

  const { receipt } = (await post('/v1/limiters/api/take', { subject: 'cy', plan: 'pro', cost: 9, settle: true })).body;
  await rewrite(file('{}'));
  expect((await post(`/v1/receipts/${receipt}/settle`, { cost: 1 })).status).toBe(200);
  expect((await post('/v1/limiters/api/peek', { subject: 'cy', cost: 0 })).body.remaining).toBe(1);
});

test.concurrent("an upstream's breaker, limiter and bulkhead serve decisions too, and follow a reload", async () => {
  const port = await freePort();
  const file = (breaker) => `
upstreams:
  pay:
    url: http://127.0.0.1:${port}
    breaker: ${breaker}
    limiter: { algorithm: fixed-window, limit: 2, windowMs: 1h }
    bulkhead: { maxConcurrent: 1, maxQueue: 0 }
`;
  const { send, post, rewrite } = await startSidecar(file('{}'));
  expect((await post('/v1/limiters/pay/take', { subject: 'all' })).body.remaining).toBe(1);
  const held = (await post('/v1/bulkheads/pay/acquire')).body;
  expect((await send('/upstreams/pay')).headers['switchgear-refusal']).toBe('BULKHEAD_FULL');
  await post(`/v1/permits/${held.permit}/release`);

  await rewrite(file('{ trip: { consecutiveFailures: 1 }, openMs: 1h }'));
  const { permit } = (await post('/v1/breakers/pay/acquire')).body;
  await post(`/v1/permits/${permit}/release`, { outcome: 'failure' });
  expect((await send('/upstreams/pay')).headers['switchgear-refusal']).toBe('CIRCUIT_OPEN');

  await rewrite(file('false'));
  expect((await post('/v1/breakers/pay/acquire')).status).toBe(404);
});
