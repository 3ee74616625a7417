import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { episodesOf } from '../../server/describe/breaker.js';
import { statusOf } from '../../server/describe/policy.js';
import { startAdmin } from '../support/admin.js';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { connect, keysOf, rawRedis, sharedStores, testClock, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { FIVE_A_MINUTE, setUp } from './setup.js';

allowConcurrentTests();

const [MINUTE, DAY] = [60_000, 86_400_000];
const FRAGILE = { trip: { consecutiveFailures: 1 }, openMs: 1000, maxOpenMs: 1000, successesToClose: 1 };

const fail = async (circuit, code = 'ECONNRESET') =>
  (await circuit.acquire()).failure(Object.assign(new Error(), { code }));

async function call(circuit, times = 1) {
  for (let n = 0; n < times; n++) await circuit.execute(() => {}).catch(() => {});
}

describe.concurrent.each(sharedStores)('on $name', (store) => {
  test("traffic is the whole fleet's, in steps of 5 s and of a minute, for 24 hours; an idle policy stores none", async () => {
    const { admin, gear, replica, clock, namespace } = await setUp(store);
    const gears = [gear, await replica('web-2')];
    gear.limiter('idle', FIVE_A_MINUTE);
    async function take(times: number) {
      for (const each of gears) {
        for (let n = 0; n < times; n++) await each.limiter('api', FIVE_A_MINUTE).take('u');
        await each.flush();
      }
    }
    const start = clock();
    const steps = async (trafficMs: number) => (await admin.limiters.get('api', { trafficMs })).traffic?.steps;
    await take(2);
    clock.advance(7000);
    await take(2);
    clock.advance(2 * MINUTE);
    await take(1);
    const last = { at: start + 2 * MINUTE, counts: { allowed: 2 } };
    expect(await steps(15 * MINUTE)).toEqual([
      { at: start, counts: { allowed: 4 } },
      { at: start + 5000, counts: { allowed: 1, refused: 3 } },
      { ...last, at: last.at + 5000 },
    ]);
    expect(await steps(DAY)).toEqual([{ at: start, counts: { allowed: 5, refused: 3 } }, last]);
    clock.advance(DAY - MINUTE);
    expect(await steps(DAY)).toEqual([last]);

    expect((await admin.limiters.list({ trafficMs: DAY })).items.map(({ traffic }) => traffic?.steps)).toEqual([
      [last],
      [],
    ]);
    expect((await keysOf(namespace, await store.url())).filter((key) => key.includes('idle:traffic'))).toEqual([]);
    await expect(admin.limiters.get('api', { trafficMs: DAY + 1 })).rejects.toMatchObject({ field: 'trafficMs' });
  });

  test('an outage is one record, however many probes fail, with the calls that every replica refused', async () => {
    const { admin, gear, replica, clock } = await setUp(store);
    const other = await replica('web-2');
    const [mine, theirs] = [gear, other].map((each) => each.breaker('payments', FRAGILE).for('eu'));
    const at = clock();
    await fail(mine);
    await call(mine, 3);
    await call(theirs, 4);
    for (let probe = 0; probe < 100; probe++) {
      clock.advance(1000);
      await fail(mine, 'ETIMEDOUT');
    }
    await Promise.all([gear.flush(), other.flush()]);
    const outage = {
      name: 'payments',
      subject: 'eu',
      at,
      cause: 'consecutive-failures',
      failedProbes: 100,
      refused: 7,
    };
    expect((await admin.outages()).items).toMatchObject([{ ...outage, ongoing: true, durationMs: 100_000 }]);
    const detail = () => admin.breakers.get('payments', { subject: 'eu' });
    expect(statusOf(await detail(), String).why).toMatch(/^Probes now fail: .*ETIMEDOUT. At first: .*ECONNRESET/);

    clock.advance(1000);
    await call(mine);
    await gear.flush();
    clock.advance(MINUTE);
    expect((await admin.outages()).items).toMatchObject([
      { ...outage, ongoing: false, durationMs: 101_000, endCause: 'probes-succeeded' },
    ]);
    expect(episodesOf(await detail(), String).map(({ text }) => text)).toEqual([
      'The probes succeeded',
      'The open period ended',
      expect.stringMatching(/^100 probes failed/),
      expect.stringMatching(/^Too many failures in a row: .*ECONNRESET/),
    ]);
  });

  test('a timed trip is over when it ends, if every call has a subject, and the next is another outage', async () => {
    const { admin, gear, clock } = await setUp(store);
    const hooks = gear.breaker('hooks', FRAGILE);
    await call(hooks.for('eu'));
    await gear.flush();
    const { hold } = await admin.breakers.trip('hooks', { forMs: MINUTE });
    clock.advance(5 * MINUTE);
    const first = { at: hold.since, ongoing: false, durationMs: MINUTE, endCause: 'hold-expired' };
    expect(await admin.breakers.get('hooks')).toMatchObject({ state: 'closed', outage: null });
    expect((await admin.outages()).items).toMatchObject([first]);

    await admin.breakers.trip('hooks', { forMs: MINUTE });
    expect((await admin.outages()).items).toMatchObject([{ at: clock(), ongoing: true }, first]);
  });

  test('a timed trip of a breaker that is also called without a subject goes on until its probes succeed', async () => {
    const { admin, gear, clock } = await setUp(store);
    const hooks = gear.breaker('hooks', FRAGILE);
    await call(hooks.for('eu'));
    await call(hooks);
    await gear.flush();
    await admin.breakers.trip('hooks', { forMs: MINUTE });
    clock.advance(5 * MINUTE);
    expect((await admin.breakers.get('hooks')).state).toBe('half-open');
    expect((await admin.outages()).items).toMatchObject([{ ongoing: true }]);
  });

  test("an operator's trip is an outage, with its subjects' refused calls; shadow refusals are counted apart", async () => {
    const { admin, gear, clock } = await setUp(store);
    const [payments, trial] = [gear.breaker('payments'), gear.breaker('trial', { ...FRAGILE, shadow: true })];
    await gear.ready();
    await admin.breakers.trip('payments');
    await poll(async () => (await payments.status()).state).toBe('open');
    await call(payments, 2);
    await call(payments.for('eu'), 3);
    clock.advance(MINUTE);
    await admin.breakers.reset('payments');
    await fail(trial);
    await call(trial, 2);
    await gear.flush();
    const first = await admin.outages({ limit: 1 });
    expect(first.items).toMatchObject([{ name: 'trial', refused: 0, shadowRefused: 2 }]);
    expect(await admin.outages({ cursor: first.nextCursor as string })).toMatchObject({
      items: [{ name: 'payments', subject: null, by: 'alice', endCause: 'reset', durationMs: MINUTE, refused: 5 }],
      nextCursor: null,
    });
    await expect(admin.outages({ name: 'payment' })).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await expect(admin.outages({ subject: 'eu' })).rejects.toMatchObject({ field: 'name' });
  });

  test('an outage whose end nobody reported is not shown as ongoing', async () => {
    const { admin, gear, clock, namespace } = await setUp(store);
    const payments = gear.breaker('payments', FRAGILE);
    const paused = new Response(null, { status: 429, headers: { 'retry-after': '9' } });
    await gear.breaker('paused', { maxRetryAfterMs: MINUTE }).execute(() => paused);
    await fail(payments);
    await gear.flush();
    await rawRedis(await store.url()).del(`${namespace}:v1:breaker:{payments}`);
    clock.advance(MINUTE);
    expect((await admin.outages({ name: 'paused' })).items).toMatchObject([{ ongoing: false, durationMs: 9000 }]);
    expect((await admin.outages({ name: 'payments' })).items).toMatchObject([{ ongoing: false, durationMs: null }]);
  });
});

test.concurrent('a breaker keeps 1,000 outages of its subjects, and they do not push out its own', async () => {
  const { admin, gear, clock } = await setUp(sharedStores[0]);
  const payments = gear.breaker('payments', FRAGILE);
  await fail(payments);
  await fail(payments.for('first'));
  await gear.flush();
  clock.advance(1);
  await Promise.all(Array.from({ length: 1000 }, (_, subject) => fail(payments.for(subject))));
  await gear.flush();
  const page = (cursor?: string | null) => admin.outages({ name: 'payments', limit: 500, cursor: cursor ?? undefined });
  const last = await page((await page((await page()).nextCursor)).nextCursor);
  expect(last.items).toMatchObject([{ subject: null }]);
  expect((await admin.outages({ name: 'payments', subject: '99' })).items).toMatchObject([{ subject: '99' }]);
});

test.concurrent('traffic keeps a bounded number of steps, which expire', async () => {
  const { gear, clock, namespace } = await setUp(sharedStores[0]);
  const [redis, key] = [rawRedis(), `${namespace}:v1:fleet:{fleet}:limiter:api:traffic`];
  const old = Array.from({ length: 1500 }, () => '60 a1');
  await Promise.all([redis.rpush(key, ...old), redis.rpush(`${key}-day`, ...old)]);
  for (let step = 0; step < 2; step++) {
    await gear.limiter('api', FIVE_A_MINUTE).take('u');
    await gear.flush();
    clock.advance(MINUTE);
  }
  expect([await redis.llen(key), await redis.llen(`${key}-day`)]).toEqual([181, 1441]);
  for (const each of [key, `${key}-day`]) expect(await redis.pttl(each)).toBeGreaterThan(DAY);
});

test.concurrent('a server that starts afterwards has both, and totals that it puts back are not traffic', async () => {
  const options = { namespace: uniqueNamespace(), clock: testClock() };
  const gear = await connect(options);
  const payments = gear.breaker('payments', FRAGILE);
  await fail(payments);
  await call(payments, 6);
  await gear.close();

  const { request } = await startAdmin(options);
  expect((await request('GET', '/v1/outages')).body.items).toMatchObject([{ name: 'payments', refused: 6 }]);
  const counts = async () =>
    (await request('GET', `/v1/breakers/payments?trafficMs=${DAY}`)).body.traffic.steps[0].counts;
  expect(await counts()).toEqual({ failures: 1, refused: 6 });
  await request('GET', '/metrics');
  await rawRedis().hset(`${options.namespace}:v1:fleet:{fleet}:breaker:payments:counters`, 'refused', 2);
  await request('GET', '/metrics');
  expect(await counts()).toEqual({ failures: 1, refused: 2 });
});

test.concurrent('calls that are refused while Redis is down are added to the outage when it is back', async () => {
  const server = await ownRedis();
  const gear = await connect({ redis: server.url, timeoutMs: 1000 });
  const payments = gear.breaker('payments', { ...FRAGILE, openMs: DAY, maxOpenMs: DAY });
  await fail(payments);
  await gear.flush();
  const redis = rawRedis(server.url);
  await redis.config('SET', 'maxmemory', 1);
  await poll(async () => (await payments.status()).degraded).toBe(true);
  await call(payments, 4);
  await gear.flush();
  await redis.config('SET', 'maxmemory', 0);
  await poll(() =>
    createAdmin(gear)
      .outages()
      .catch(() => ({})),
  ).toMatchObject({ items: [{ refused: 4 }] });
});
