import { pipeline, timeout } from 'switchgear';
import { describe, expect, test } from 'vitest';
import { recordEvents, stores } from '../support/gear.js';
import { full, lossOf, settlesAt } from './support.js';

describe.each(stores)('on $name', ({ connect }) => {
  test('calls fill the cap, then the queue, and the rest are refused', async () => {
    const slots = (await connect()).bulkhead('a{b}', { maxConcurrent: 1, maxQueue: 1 });
    const first = await slots.acquire();
    const second = slots.acquire();
    await expect(slots.acquire()).rejects.toMatchObject(full);
    await first.release();
    await first.release();
    await second;
    await settlesAt(slots, 1, 0);
  });

  test('a burst larger than one script call runs in order, within the cap', async () => {
    const slots = (await connect()).bulkhead('b', { maxConcurrent: 50, maxQueue: 2000, maxWaitMs: 60_000 });
    const numbers = Array.from({ length: 1500 }, (_, n) => n);
    const order: number[] = [];
    let [running, peak] = [0, 0];
    const work = async (n: number) => {
      order.push(n);
      peak = Math.max(peak, ++running);
      await new Promise(setImmediate);
      running--;
    };
    await Promise.all(numbers.map((n) => slots.execute(() => work(n))));
    expect({ order, peak }).toEqual({ order: numbers, peak: 50 });
    await settlesAt(slots, 0, 0);
  });

  test('20 waiters abort, one as its place is handed over, and nothing is left', async () => {
    const slots = (await connect()).bulkhead('b', { maxConcurrent: 1 });
    const held = await slots.acquire();
    const controller = new AbortController();
    const { signal } = controller;
    const waits = Promise.allSettled(Array.from({ length: 20 }, () => slots.execute(() => 'ran', { signal })));
    await settlesAt(slots, 1, 20);
    void held.release();
    controller.abort('gone');
    expect(await waits).toEqual(Array(20).fill({ status: 'rejected', reason: 'gone' }));
    await settlesAt(slots, 0, 0);
  });

  test('a wait ends at maxWaitMs, and a hold at maxHoldMs', async () => {
    const gear = await connect();
    const slow = gear.bulkhead('wait', { maxConcurrent: 1, maxWaitMs: 20 });
    await slow.acquire();
    await expect(slow.acquire()).rejects.toMatchObject(full);
    await settlesAt(slow, 1, 0);
    const stuck = gear.bulkhead('hold', { maxConcurrent: 1, maxHoldMs: 20 });
    expect(await lossOf(await stuck.acquire())).toBe('max-hold');
    await settlesAt(stuck, 0, 0);
  });

  test('a cap of 0 refuses at once, and a misspelt option is named', async () => {
    const gear = await connect();
    await expect(gear.bulkhead('b', { maxConcurrent: 0, maxWaitMs: 600_000 }).acquire()).rejects.toMatchObject(full);
    expect(() => gear.bulkhead('c', { maxConcurent: 1 } as never)).toThrow('maxConcurent');
  });

  test('a permit is held past an inner timeout, until the function settles', async () => {
    const slots = (await connect()).bulkhead('b', { maxConcurrent: 1 });
    let finish = (_: unknown) => {};
    const work = new Promise((resolve) => {
      finish = resolve;
    });
    await expect(pipeline(slots, timeout(5)).execute(() => work)).rejects.toMatchObject({ code: 'TIMEOUT' });
    expect(await slots.status()).toMatchObject({ active: 1 });
    finish(0);
    await settlesAt(slots, 0, 0);
  });

  test('each subject has its own cap', async () => {
    const slots = (await connect()).bulkhead('b', { maxConcurrent: 1, maxQueue: 0 });
    await Promise.all([slots.for(1).acquire(), slots.for('"two"').acquire(), slots.acquire()]);
    await expect(slots.for('1').acquire()).rejects.toMatchObject(full);
  });

  test('shadow lets every call through, and reports those it would refuse', async () => {
    const gear = await connect();
    const refused = recordEvents(gear, 'refused');
    const slots = gear.bulkhead('b', { maxConcurrent: 1, maxQueue: 1, shadow: true });
    const permits = await Promise.all([slots.acquire(), slots.acquire(), slots.acquire()]);
    expect(refused).toMatchObject([{ ...full, shadow: true }]);
    await Promise.all(permits.map(({ release }) => release()));
    await settlesAt(slots, 0, 0);
  });

  test('close refuses waiters and aborts holders', async () => {
    const gear = await connect();
    const slots = gear.bulkhead('b', { maxConcurrent: 1 });
    const held = await slots.acquire();
    await Promise.all([expect(slots.acquire()).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' }), gear.close()]);
    expect(await lossOf(held)).toBe('closed');
  });
});
