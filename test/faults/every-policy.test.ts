import { setTimeout as sleep } from 'node:timers/promises';
import { fallback, pipeline, timeout } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { expect, test, vi } from 'vitest';
import { allowConcurrentTests } from '../support/concurrent.js';
import { connect, recordEvents } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { clusterUrl } from '../support/redis.js';
import { until } from '../support/until.js';
import { yearly } from './traffic.js';

allowConcurrentTests();

test.concurrent('after a script flush, 50 calls at once to breakers, bulkheads and the admin each count once', async () => {
  const redis = await ownRedis();
  const gear = await connect({ redis: redis.url });
  const problems = [recordEvents(gear, 'degraded'), recordEvents(gear, 'warning')];
  const circuit = gear.breaker('db', { trip: { consecutiveFailures: 1000 }, consistency: 'strict' });
  const slots = gear.bulkhead('db', { maxConcurrent: 100 });
  gear.limiter('api', yearly(5));
  await gear.ready();
  const admin = createAdmin(gear);
  const afterFlush = async (call) => {
    await redis.command('SCRIPT', 'FLUSH');
    return Promise.all(Array.from({ length: 50 }, (_, index) => call(index)));
  };

  const calls = await afterFlush(() => circuit.acquire());
  await afterFlush((index) => calls[index].failure());
  expect(await circuit.status()).toMatchObject({ consecutiveFailures: 50 });

  await afterFlush(() => slots.acquire());
  const [{ active, permits }] = await afterFlush(() => admin.bulkheads.get('db'));
  await afterFlush((index) => admin.bulkheads.revoke('db', permits[index].id));
  expect([active, (await slots.status()).active]).toEqual([50, 0]);

  await afterFlush((subject) => admin.breakers.trip('db', { subject }));
  await afterFlush((subject) => admin.limiters.ban('api', subject));
  const listed = [await admin.breakers.holds('db'), await admin.limiters.overrides('api')];
  expect(listed.map(({ items }) => items.length)).toEqual([50, 50]);

  await afterFlush((index) => gear.limiter(`new-${index}`, yearly(5)).take('user').then(gear.ready));
  await afterFlush((index) => admin.limiters.patch(`new-${index}`, { options: { limit: 9 } }));
  const [patched] = await afterFlush(() => admin.limiters.list({ prefix: 'new-49' }));
  expect(patched.items).toMatchObject([{ counters: { allowed: 1 }, options: { limit: 9 } }]);
  expect(await admin.replicas()).toMatchObject({ revision: 50 });
  const [audit] = await afterFlush(() => admin.audit({ limit: 500 }));
  expect(audit.items.map(({ outcome }) => outcome)).toEqual(Array(200).fill('applied'));

  await afterFlush(() => gear.close());
  expect(await redis.command('KEYS', '*:replicas')).toEqual([]);
  expect(problems.flat().filter(({ code }) => !['REDIS_NOT_PERSISTENT', 'LEASE_LOST'].includes(code))).toEqual([]);
});

test.concurrent.each(['local', 'allow', 'deny'])(
  "with Redis stopped during guarded calls, under '%s', callers get their function's own value or error",
  async (whenRedisDown) => {
    const redis = await ownRedis();
    const gear = await connect({ redis: redis.url, whenRedisDown });
    const guarded = pipeline(
      gear.limiter('api', yearly(5)).for('user'),
      gear.bulkhead('db', { maxConcurrent: 2 }),
      gear.breaker('cached'),
      gear.breaker('strict', { consistency: 'strict' }),
    );
    // Either call may start first.
    const endings = new Map();
    const results = Promise.allSettled(
      [0, 1].map((call) => guarded.execute(() => new Promise((...end) => endings.set(call, end)))),
    );
    await until(() => endings.size === 2);
    await redis.stop();
    const [[resolve], [, reject]] = [endings.get(0), endings.get(1)];
    const own = new Error('own');
    resolve('row');
    reject(own);
    expect((await results).map(({ value, reason }) => value ?? reason)).toEqual(['row', own]);
  },
);

test.concurrent.each(['a{b}', '{}', '}x'])(
  'on Cluster, %s names a breaker, a bulkhead and a subject of each',
  async (text) => {
    const gear = await connect({ redis: await clusterUrl() });
    const [circuit, slots] = [gear.breaker(text), gear.bulkhead(text, { maxConcurrent: 1 })];
    await gear.ready();
    const admin = createAdmin(gear);
    for (const subject of [text, undefined]) {
      const pick = (policy) => (subject ? policy.for(subject) : policy);
      await (await pick(circuit).acquire()).failure();
      expect(await pick(circuit).status()).toMatchObject({ state: 'closed', consecutiveFailures: 1, degraded: false });
      expect(await admin.breakers.trip(text, { subject })).toMatchObject({ state: 'open' });
      await pick(slots).acquire();
      expect(await admin.bulkheads.get(text, { subject })).toMatchObject({ active: 1 });
    }
  },
);

test.concurrent('a function that rejects 50 ms after its timeout of 50 ms is one fallback and one failure', async () => {
  const circuit = (await connect()).breaker('db');
  const spare = vi.fn(() => 'spare');
  let work: Promise<unknown> | undefined;
  const result = await pipeline(fallback(spare, { when: () => true }), circuit, timeout(50)).execute(async () => {
    work = sleep(100);
    await work;
    throw new Error('late');
  });
  await work;
  await circuit.status();
  expect([result, spare.mock.calls.length]).toEqual(['spare', 1]);
  expect(await circuit.status()).toMatchObject({ consecutiveFailures: 1 });
});
