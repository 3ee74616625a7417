import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { connect, connectFleet, keysOf, rawRedis, testClock, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { spawnWorker } from '../support/process.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import type { Replica } from './replica.worker.js';
import { settlesAt } from './support.js';

const patient = { maxQueue: 1_000_000, maxWaitMs: 600_000, leaseMs: 600_000 };

function spawnReplica(namespace: string) {
  const args = { redis: redisUrl(), namespace, options: { maxConcurrent: 1, ...patient } };
  return spawnWorker<Replica>(new URL('./replica.worker.ts', import.meta.url), args, { execArgv: ['--expose-gc'] });
}

test.each([
  ['one bulkhead', 1],
  ['as many subjects', 100_000],
])('100,000 calls may be pending on %s, and the next is refused', async (_, subjects) => {
  const worker = await spawnReplica(uniqueNamespace());
  const [first] = await worker.call('flood', 100_001, subjects);
  expect(first.code).toBe('OVERLOADED');
  // A heartbeat can start at any moment, and is a pending call too.
  expect([100_000, 100_001]).toContain(first.call);
});

test('idle subjects hold no memory, and no key', async () => {
  const namespace = uniqueNamespace();
  const worker = await spawnReplica(namespace);
  const before = await worker.call('heapAfterVisiting', 0, 2000);
  const after = await worker.call('heapAfterVisiting', 2000, 22_000);
  // Keeping as little as the name of each would take over 1 MB.
  expect(after - before).toBeLessThan(700_000);
  expect(await keysOf(`${namespace}:v1:bulkhead`)).toEqual([]);
});

test('2,000 subjects with a waiter each send few polls between renewals', async () => {
  const redis = await ownRedis();
  const gears = await connectFleet(2, { redis: redis.url });
  const [holder, waiter] = gears.map((gear) => gear.bulkhead('b', { maxConcurrent: 1, ...patient }));
  const subjects = Array.from({ length: 2000 }, (_, n) => n);
  const held = await Promise.all(subjects.map((n) => holder.for(n).acquire()));
  const waits = Promise.all(subjects.map((n) => waiter.for(n).execute(() => n)));
  await settlesAt(waiter.for(1999), 1, 1);

  const stats = rawRedis(redis.url);
  await stats.config('RESETSTAT');
  await sleep(1100);
  // Each poll renews a lease, with one ZMSCORE.
  expect(Number(/zmscore:calls=(\d+)/.exec(await stats.info('commandstats'))?.[1] ?? 0)).toBeLessThan(50);
  await Promise.all(held.map(({ release }) => release()));
  expect(await waits).toEqual(subjects);
});

test("a silent replica's 3,000 waiters are cleared a part at a time, and the next in line is served", async () => {
  const [proxy, shared] = [await startProxy(), { clock: testClock(), namespace: uniqueNamespace() }];
  const gears = await Promise.all([connect({ ...shared, redis: proxy.url }), connect(shared)]);
  const [silent, other] = gears.map((gear) => gear.bulkhead('b', { maxConcurrent: 1, ...patient }));
  for (let n = 0; n <= 3000; n++) silent.acquire().catch(() => {});
  await settlesAt(silent, 1, 3000);
  proxy.close();
  shared.clock.advance(600_000);
  expect((await other.status()).queued).toBeGreaterThan(1000);
  await other.acquire();
  await settlesAt(other, 1, 0);
});

test('a cap raised over 3,000 waiters grants them all in order, and a newcomer after them', async () => {
  const gear = await connect();
  const slots = gear.bulkhead('b', { maxConcurrent: 1, ...patient });
  await gear.ready();
  const order: number[] = [];
  const enter = (n: number) => slots.acquire().then(() => order.push(n));
  const calls = Array.from({ length: 3001 }, (_, n) => enter(n));
  await settlesAt(slots, 1, 3000);
  calls.push(calls[1].then(() => enter(3001)));
  await createAdmin(gear).bulkheads.patch('b', { options: { maxConcurrent: 5000 } });
  await Promise.all(calls);
  expect(order).toEqual(Array.from({ length: 3002 }, (_, n) => n));
});

test('a newcomer does not take a free place that one call had no time to hand to the queue', async () => {
  const namespace = uniqueNamespace();
  const [old, deployed] = [await connect({ namespace }), await connect({ namespace })];
  const narrow = old.bulkhead('b', { maxConcurrent: 1, ...patient });
  for (let n = 0; n <= 1500; n++) narrow.acquire().catch(() => {});
  await settlesAt(narrow, 1, 1500);
  await deployed.bulkhead('b', { maxConcurrent: 5000, ...patient }).acquire();
  expect(await narrow.status()).toMatchObject({ active: 1502, queued: 0 });
});

test('a newcomer is answered while renewals fall due faster than they can be sent', async () => {
  const gear = await connect({ clock: testClock() });
  const slots = gear.bulkhead('b', { maxConcurrent: 1, ...patient, maxQueue: 20_000, leaseMs: 100 });
  for (let n = 0; n <= 20_000; n++) slots.acquire().catch(() => {});
  await nextTurn();
  await expect(slots.acquire()).rejects.toMatchObject({ code: 'BULKHEAD_FULL' });
});
