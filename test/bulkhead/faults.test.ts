import { setTimeout as sleep } from 'node:timers/promises';
import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { connect, connectFleet, keysOf, rawRedis, testClock, uniqueNamespace } from '../support/gear.js';
import { lossOf, settlesAt } from './support.js';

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

  test('every call settles when the key is deleted', async () => {
    const namespace = uniqueNamespace();
    const slots = (await connect({ namespace })).bulkhead('b', { maxConcurrent: 1, leaseMs: 300 });
    const held = await slots.acquire();
    const calls = Promise.all([slots.execute(() => 1), slots.execute(() => 2)]);
    await settlesAt(slots, 1, 2);
    expect(await rawRedis().del(`${namespace}:v1:bulkhead:{b}`)).toBe(1);
    await held.release();
    expect(await calls).toEqual([1, 2]);
    await expect.poll(() => keysOf(`${namespace}:v1:bulkhead`)).toEqual([]);
  });
});
