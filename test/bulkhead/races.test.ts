import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { connect, keysOf, recordEvents, testClock, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { startProxy } from '../support/proxy.js';
import { settlesAt } from './support.js';

allowConcurrentTests();

test.concurrent('an acquire that passes the release before it, which is resent, is not refused', async () => {
  const [redis, namespace] = [await ownRedis(), uniqueNamespace()];
  const proxy = await startProxy(redis.url);
  const gears = await Promise.all([proxy, redis].map(({ url }) => connect({ redis: url, namespace })));
  const [slots, other] = gears.map((gear) => gear.bulkhead('b', { maxConcurrent: 2, maxQueue: 0 }));
  const held = await slots.acquire();
  await other.acquire();
  await redis.command('SCRIPT', 'FLUSH');
  await redis.command('CONFIG', 'RESETSTAT');
  proxy.delay(300, 'replies');
  void held.release();
  // The release has met NOSCRIPT and its sender has yet to hear, when the other client loads the script again.
  await poll(() => redis.command('INFO', 'errorstats')).toContain('NOSCRIPT');
  await other.status();
  expect(await slots.acquire()).toMatchObject({ degraded: false });
  proxy.restore();
  await settlesAt(other, 2, 0);
});

test.concurrent.each([5, 350])(
  '3 clients racing aborts, renewals and resends keep to a cap of %i, and leave nothing',
  async (cap) => {
    const [redis, namespace, clock] = [await ownRedis(), uniqueNamespace(), testClock()];
    const gears = await Promise.all([0, 1, 2].map(() => connect({ redis: redis.url, namespace, clock })));
    const options = { maxConcurrent: cap, maxQueue: 1000, maxWaitMs: 60_000, leaseMs: 300 };
    const bulkheads = gears.map((gear) => gear.bulkhead('b', options));
    const warnings = gears.map((gear) => recordEvents(gear, 'warning'));
    const plans = fc.sample(fc.tuple(fc.noBias(fc.nat(3)), fc.noBias(fc.nat(9))), { seed: 11, numRuns: 3000 });
    const turns = async (count: number) => {
      for (let turn = 0; turn < count; turn++) await nextTurn();
    };

    let [running, peak] = [0, 0];
    const call = (client: number, [workTurns, abortTurns]: [number, number]) => {
      const controller = new AbortController();
      if (abortTurns < 4) void turns(abortTurns).then(() => controller.abort('gone'));
      if (plans.length % 500 === 250) void redis.command('SCRIPT', 'FLUSH');
      const work = async () => {
        peak = Math.max(peak, ++running);
        await turns(workTurns);
        running--;
      };
      return bulkheads[client]
        .execute(work, { signal: controller.signal })
        .catch((error) => expect(error).toBe('gone'));
    };
    const caller = async (_: unknown, n: number) => {
      for (let plan = plans.pop(); plan; plan = plans.pop()) await call(n % 3, plan);
    };
    await Promise.all(Array.from({ length: 450 }, caller));

    expect(peak).toBeLessThanOrEqual(cap);
    expect(warnings.flat()).not.toContainEqual(expect.objectContaining({ code: 'LEASE_LOST' }));
    for (const slots of bulkheads) await slots.status();
    expect(await bulkheads[0].status()).toMatchObject({ active: 0, queued: 0 });
    expect(await keysOf(`${namespace}:v1:bulkhead`, redis.url)).toEqual([]);
  },
);

test('a grant that was read late is renewed at once, before the rest of its lease runs out', async () => {
  const [clock, namespace] = [testClock(), uniqueNamespace()];
  const gears = await Promise.all([connect({ clock, namespace }), connect({ clock, namespace })]);
  const [slots, other] = gears.map((gear) => gear.bulkhead('b', { maxConcurrent: 1, maxQueue: 0, leaseMs: 900 }));
  await Promise.all(gears.map((gear) => gear.ready()));
  await slots.status();

  const asked = slots.acquire();
  await nextTurn();
  // The request is on its way, and the process pauses for less than a lease.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);
  clock.advance(800);
  expect(await asked).toMatchObject({ degraded: false });
  await slots.status();
  clock.advance(200);
  await expect(other.acquire()).rejects.toMatchObject({ code: 'BULKHEAD_FULL' });
});
