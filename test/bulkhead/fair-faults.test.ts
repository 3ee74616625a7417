import type { BulkheadOptions } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { connect, connectFleet, keysOf, rawRedis, testClock, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { startProxy } from '../support/proxy.js';
import { callLog, fair, lossOf, proxiedAndDirect, settlesAt } from './support.js';

allowConcurrentTests();

async function twoReplicas(limits: BulkheadOptions, ofOther: Partial<BulkheadOptions> = {}) {
  const shared = { namespace: uniqueNamespace(), clock: testClock() };
  const replicas = await proxiedAndDirect(await startProxy(), shared, { ...fair, ...limits }, ofOther);
  const key = `${shared.namespace}:v1:bulkhead:{b}`;
  const members = () => rawRedis().zrange(key, 0, -1);
  return { ...replicas, ...callLog(), key, members };
}

describe.concurrent('when Redis is down', () => {
  test("'local' keeps the order within its share, and Redis takes it over again", async () => {
    const { slots, other, proxy, cut, log, enter, release, granted } = await twoReplicas({
      maxConcurrent: 4,
      maxQueue: 4,
    });
    await Promise.all([other.acquire(), other.acquire()]);
    for (const name of ['a1', 'a2', 'a3', 'a4']) await enter(slots, name, { tenant: 'a' });
    await cut();
    await enter(slots, 'b1', { tenant: 'b' });
    await release('a1');
    expect(await granted('b1')).toMatchObject({ degraded: true });
    await enter(slots, 'paid', { priority: 1 });
    proxy.restore();
    await settlesAt(slots, 4, 2);
    await release('a2');
    expect(await granted('paid')).toMatchObject({ degraded: false });
    expect(log).toEqual(['a1', 'a2', 'a4 BULKHEAD_FULL', 'b1', 'paid']);
  });

  test.each([
    ['allow', ['paid', 'free']],
    ['deny', ['paid STORE_UNAVAILABLE', 'free STORE_UNAVAILABLE']],
  ] as const)("'%s' answers every waiter, and leaves nothing behind", async (whenRedisDown, answers) => {
    const { slots, proxy, cut, log, enter, release, members } = await twoReplicas({ maxConcurrent: 1, whenRedisDown });
    const held = await slots.acquire();
    await enter(slots, 'free');
    await enter(slots, 'paid', { priority: 1 });
    await cut();
    await poll(() => log).toEqual(answers);
    proxy.restore();
    await settlesAt(slots, 1, whenRedisDown === 'allow' ? 2 : 0);
    if (whenRedisDown === 'allow') await Promise.all(answers.map(release));
    await held.release();
    expect(await members()).toEqual([]);
  });
});

test.concurrent('a call whose reply is lost leaves nothing in the index', async () => {
  const { slots, other, proxy, members } = await twoReplicas({ maxConcurrent: 1, whenRedisDown: 'deny' });
  await other.acquire();
  const before = await members();
  proxy.blackHole('replies');
  const refused = expect(slots.acquire({ tenant: 'a' })).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
  await settlesAt(other, 1, 1);
  proxy.dropConnections();
  await refused;
  proxy.restore();
  await settlesAt(slots, 1, 0);
  expect(await members()).toEqual(before);
});

test.concurrent('with no messages, a replica still learns which of its waiters were promoted and displaced', async () => {
  const redis = await ownRedis();
  const gears = await connectFleet(2, { redis: redis.url });
  const [slots, other] = gears.map((gear) => gear.bulkhead('b', { ...fair, maxConcurrent: 1, maxQueue: 3 }));
  await redis.command('ACL', 'SETUSER', 'default', '-publish');
  const { log, enter } = callLog();
  const held = await other.acquire();
  for (const [name, priority] of Object.entries({ first: 0, newest: 0, paid: 2 }))
    await enter(slots, name, { priority });
  await enter(other, 'displacing', { priority: 1 });
  await held.release();
  await poll(() => log.toSorted()).toEqual(['newest BULKHEAD_FULL', 'paid']);
});

test.concurrent.each(['fair', 'fifo'] as const)(
  "a dead replica's holders and waiters stop counting, when a %s replica finds them",
  async (order) => {
    const limits = { maxConcurrent: 2 };
    const { slots, other, proxy, clock, namespace, log, enter, release, granted, members } = await twoReplicas(limits);
    const finder = (await connect({ namespace, clock })).bulkhead('b', { ...fair, ...limits, order });
    await enter(slots, 'dead1', { tenant: 'a' });
    // Served after 'a', so it comes first only if the dead permit still counts.
    await other.execute(() => {}, { tenant: 'b' });
    await other.status();
    await enter(slots, 'dead2', { tenant: 'dead' });
    slots.acquire({ tenant: 'dead', priority: 9 }).catch(() => {});
    await settlesAt(slots, 2, 1);
    proxy.blackHole();
    clock.advance(fair.leaseMs);
    await Promise.all([enter(finder, 'x'), enter(finder, 'y')]);
    await enter(other, 'a', { tenant: 'a' });
    await enter(other, 'b', { tenant: 'b' });
    await release('x');
    await granted('a');
    expect(log).toEqual(['dead1', 'dead2', 'x', 'y', 'a']);
    expect((await members()).join()).not.toContain((await granted('dead1')).id.split('-')[0]);
    proxy.close();
  },
);

test.concurrent('a revoked permit goes to the next in turn, and stops counting against its tenant', async () => {
  const { slots, other, direct, log, enter, release, granted } = await twoReplicas({ maxConcurrent: 1 });
  const held = await slots.acquire({ tenant: 'a' });
  await enter(other, 'b', { tenant: 'b' });
  await enter(other, 'a', { tenant: 'a' });
  await enter(slots, 'paid', { priority: 1, tenant: 'b' });
  await createAdmin(direct).bulkheads.revoke('b', held.id);
  expect(await lossOf(held)).toBe('revoked');
  await release('paid');
  await granted('a');
  expect(log).toEqual(['paid', 'a']);
});

test.concurrent('after Redis loses its data, holders and waiters come back with their tenants and priorities', async () => {
  const { slots, key, log, enter, release, granted } = await twoReplicas({ maxConcurrent: 2 });
  for (const name of ['a1', 'a2', 'a3', 'a4']) await enter(slots, name, { tenant: 'a' });
  await enter(slots, 'b1', { tenant: 'b' });
  await enter(slots, 'paid', { priority: 1 });
  await rawRedis().del(key);
  await slots.status();
  await settlesAt(slots, 2, 4);
  for (const name of ['a1', 'paid', 'b1']) await release(name);
  await granted('a3');
  expect(log).toEqual(['a1', 'a2', 'paid', 'b1', 'a3']);
});

describe.concurrent('beside a replica that is first in, first out', () => {
  test('its waiter is not starved by higher priorities, and fair order returns once it is served', async () => {
    const { slots, other, log, enter, release, granted } = await twoReplicas({ maxConcurrent: 1 }, { order: 'fifo' });
    await enter(slots, 'holder');
    await enter(slots, 'early');
    await enter(other, 'fifo');
    await enter(slots, 'free');
    await enter(slots, 'paid', { priority: 1 });
    for (const name of ['holder', 'early']) await release(name);
    await granted('fifo');
    // Its own release is first in, first out too.
    await enter(slots, 'urgent', { priority: 2 });
    for (const name of ['fifo', 'free', 'urgent', 'paid']) await release(name);
    expect(log).toEqual(['holder', 'early', 'fifo', 'free', 'urgent', 'paid']);
  });

  test('the cap holds under load, every call is served, and nothing is left', async () => {
    const { slots, other, namespace } = await twoReplicas({ maxConcurrent: 3 }, { order: 'fifo' });
    let [running, peak] = [0, 0];
    const work = async () => {
      peak = Math.max(peak, ++running);
      await new Promise(setImmediate);
      running--;
    };
    const caller = async (_: unknown, n: number) => {
      for (let i = 0; i < 20; i++) await (n % 4 ? slots : other).execute(work, { priority: i % 3, tenant: n % 5 });
    };
    await Promise.all(Array.from({ length: 16 }, caller));
    expect(peak).toBeLessThanOrEqual(3);
    await Promise.all([slots.status(), other.status()]);
    expect(await keysOf(`${namespace}:v1:bulkhead`)).toEqual([]);
  });
});
