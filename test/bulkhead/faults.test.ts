import { setTimeout as sleep } from 'node:timers/promises';
import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { connect, connectFleet, keysOf, rawRedis, testClock, uniqueNamespace } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { full, lossOf, settlesAt } from './support.js';

describe('operators', () => {
  test('a raised cap promotes a waiter, and a revoked permit is lost', async () => {
    const gear = await connect();
    const slots = gear.bulkhead('b', { maxConcurrent: 1, maxWaitMs: 60_000, leaseMs: 600_000 });
    await gear.ready();
    const held = await slots.acquire();
    const waiter = slots.acquire();
    const { bulkheads } = createAdmin(gear);
    await bulkheads.patch('b', { options: { maxConcurrent: 2 } });
    await waiter;
    await bulkheads.revoke('b', held.id);
    expect(await lossOf(held)).toBe('revoked');
    await settlesAt(slots, 1, 0);
  });
});

describe('leases', () => {
  test('releases that fall on renewals lose nothing and bring nothing back', async () => {
    const slots = (await connect({ clock: testClock() })).bulkhead('b', { maxConcurrent: 80, leaseMs: 100 });
    const calls = Array.from({ length: 80 }, (_, ms) => slots.execute(({ signal }) => sleep(ms, 0, { signal })));
    await Promise.all(calls);
    expect(await slots.status()).toMatchObject({ active: 0 });
  });

  test('a clock that steps back frees nothing, and keeps a silent holder for one more lease', async () => {
    const clock = testClock();
    const [silent, other] = (await connectFleet(2, { clock })).map((gear) =>
      gear.bulkhead('b', { maxConcurrent: 1, leaseMs: 600_000 }),
    );
    await silent.acquire();
    clock.advance(-3_600_000);
    expect(await other.status()).toMatchObject({ active: 1 });
    clock.advance(600_000);
    expect(await other.status()).toMatchObject({ active: 0 });
  });

  test.each(['holders', 'queue', 'leases', 'longest'])('every call settles when %s is deleted', async (part) => {
    const namespace = uniqueNamespace();
    const slots = (await connect({ namespace })).bulkhead('b', { maxConcurrent: 1, leaseMs: 300 });
    const held = await slots.acquire();
    const calls = Promise.all([slots.execute(() => 1), slots.execute(() => 2)]);
    await settlesAt(slots, 1, 2);
    await rawRedis().del(`${namespace}:v1:bulkhead:{b}:${part}`);
    await held.release();
    expect(await calls).toEqual([1, 2]);
    await expect.poll(() => keysOf(`${namespace}:v1:bulkhead`)).toEqual([]);
  });
});

describe('outages', () => {
  async function behindProxy(whenRedisDown: 'local' | 'allow' | 'deny') {
    const proxy = await startProxy();
    const gear = await connect({ redis: proxy.url, whenRedisDown });
    const slots = gear.bulkhead('b', { maxConcurrent: 2, maxQueue: 0, leaseMs: 600_000 });
    const cut = async () => {
      proxy.blackHole();
      proxy.dropConnections();
      await expect.poll(() => slots.status()).toMatchObject({ degraded: true });
    };
    return { proxy, slots, cut };
  }

  test('the twin counts permits already held, and recovery delivers releases and registers permits', async () => {
    const { proxy, slots, cut } = await behindProxy('local');
    const before = await Promise.all([slots.acquire(), slots.acquire()]);
    await cut();
    await expect(slots.acquire()).rejects.toMatchObject(full);
    await Promise.all(before.map(({ release }) => release()));
    expect(await slots.acquire()).toMatchObject({ degraded: true });
    proxy.restore();
    await settlesAt(slots, 1, 0);
  });

  test("'allow' admits past the cap, and aborts nothing on recovery", async () => {
    const { proxy, slots, cut } = await behindProxy('allow');
    await cut();
    const permits = await Promise.all([slots.acquire(), slots.acquire(), slots.acquire()]);
    proxy.restore();
    await settlesAt(slots, 2, 0);
    expect(permits.filter(({ signal }) => signal.aborted)).toEqual([]);
  });

  test("'deny' refuses a call whose reply was lost, and its grant is released", async () => {
    const { proxy, slots } = await behindProxy('deny');
    await slots.status();
    void proxy.cutBeforeReply('"acquire":["');
    await expect(slots.acquire()).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    await settlesAt(slots, 0, 0);
  });
});
