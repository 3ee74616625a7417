import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { BulkheadOptions } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { connect, connectFleet, rawRedis, testClock, uniqueNamespace } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { callLog, full, lossOf, proxiedAndDirect, settlesAt } from './support.js';

allowConcurrentTests();

async function behindProxy(limits: BulkheadOptions, clientOptions = {}) {
  // No renewal falls within a test.
  const options = { maxWaitMs: 600_000, leaseMs: 600_000, ...limits };
  return proxiedAndDirect(await startProxy(), { namespace: uniqueNamespace(), ...clientOptions }, options);
}

describe.concurrent('during an outage', () => {
  test('each of two replicas has half of the cap and of the queue, rounded up', async () => {
    const { slots, cut } = await behindProxy({ maxConcurrent: 5, maxQueue: 3 });
    await cut();
    const permits = await Promise.all([slots.acquire(), slots.acquire(), slots.acquire()]);
    const waiters = Promise.all([slots.acquire(), slots.acquire()]);
    await expect(slots.acquire()).rejects.toMatchObject(full);
    expect(await slots.status()).toMatchObject({ active: 3, queued: 2, degraded: true });
    for (const permit of permits) await permit.release();
    expect(await waiters).toMatchObject([{ degraded: true }, { degraded: true }]);
  });

  test('waiters stay waiting for the first leaseMs, and then start in order within the share', async () => {
    const { slots, other, cut } = await behindProxy({ maxConcurrent: 2, leaseMs: 1000 }, { clock: testClock() });
    await Promise.all([other.acquire(), other.acquire()]);
    const started: number[] = [];
    const [first, second] = [0, 1].map((n) => slots.acquire().finally(() => started.push(n)));
    await settlesAt(slots, 2, 2);
    const cutAt = performance.now();
    await cut();
    const permit = await first;
    expect(performance.now() - cutAt).toBeGreaterThanOrEqual(1000);
    expect(started).toEqual([0]);
    await permit.release();
    expect(await second).toMatchObject({ degraded: true });
  });

  test('a replica keeps the places that it had in a full bulkhead, even above its share', async () => {
    const { slots, other, cut } = await behindProxy({ maxConcurrent: 4 });
    const { log, enter, release, granted } = callLog();
    await other.acquire();
    for (const name of ['a', 'b', 'c', 'd', 'e']) await enter(slots, name);
    await cut();
    await release('a');
    await granted('d');
    expect(await slots.status()).toMatchObject({ active: 3, queued: 1, degraded: true });
    expect(log).toEqual(['a', 'b', 'c', 'd']);
  });

  test('a replica with no calls left goes on from how full it saw each subject', async () => {
    const { slots, other, cut } = await behindProxy({ maxConcurrent: 4, maxQueue: 0 });
    const held = { full: 4, nearlyFull: 3, emptied: 4 };
    for (const [subject, count] of Object.entries(held)) {
      const permits = await Promise.all(Array.from({ length: count }, () => other.for(subject).acquire()));
      await slots
        .for(subject)
        .acquire()
        .then(({ release }) => release(), String);
      if (subject !== 'emptied') continue;
      await Promise.all(permits.map(({ release }) => release()));
      await slots.for(subject).status();
    }
    await cut();
    const granted = async (subject: string) => {
      const answers = await Promise.allSettled(Array.from({ length: 4 }, () => slots.for(subject).acquire()));
      return answers.filter(({ status }) => status === 'fulfilled').length;
    };
    expect(await Promise.all(['full', 'nearlyFull', 'emptied', 'unseen'].map(granted))).toEqual([0, 1, 2, 2]);
  });

  test('what a replica saw more than leaseMs before the outage does not count', async () => {
    const options = { maxConcurrent: 1, maxQueue: 0, leaseMs: 100 };
    const { slots, other, cut } = await behindProxy(options, { clock: testClock() });
    await other.acquire();
    await expect(slots.acquire()).rejects.toMatchObject(full);
    await sleep(110);
    await cut();
    expect(await slots.acquire()).toMatchObject({ degraded: true });
  });

  test.each([
    ['fifo', undefined],
    ['fifo', 'customer'],
    ['fair', undefined],
  ] as const)('8 jobs under a cap of 2 run 2 at a time, and none is aborted (%s, %s)', async (order, subject) => {
    const proxy = await startProxy();
    const gears = await connectFleet(4, { redis: proxy.url });
    const bulkheads = gears.map((gear) => gear.bulkhead('b', { maxConcurrent: 2, maxWaitMs: 600_000, order }));
    const replicas = bulkheads.map((bulkhead) => (subject ? bulkhead.for(subject) : bulkhead));
    for (const gear of [...gears, ...gears]) await gear.ready();
    const running: (() => void)[] = [];
    let peak = 0;
    const work = async ({ signal }) => {
      await new Promise<void>((finish) => (peak = Math.max(peak, running.push(finish))));
      return signal.aborted;
    };
    const jobs = [];
    for (let n = 0; n < 8; n++) {
      jobs.push(replicas[n % 4].execute(work));
      await replicas[n % 4].status();
    }
    const degraded = gears.map((gear) => new Promise((resolve) => gear.on('degraded', resolve)));
    proxy.blackHole();
    proxy.dropConnections();
    await Promise.all(degraded);
    running.shift()();
    await until(() => running.length >= 2, 'the job that takes its place');
    proxy.restore();
    for (const replica of replicas) await poll(() => replica.status()).toMatchObject({ degraded: false });
    await settlesAt(replicas[0], 2, 5);
    for (let left = 7; left > 0; left--) {
      await until(() => running.length >= Math.min(2, left), 'the next job');
      running.shift()();
    }
    expect({ aborted: await Promise.all(jobs), peak }).toEqual({ aborted: Array(8).fill(false), peak: 2 });
  });

  test("'deny' refuses the waiters, and they leave the queue on recovery", async () => {
    const { proxy, slots, other, cut } = await behindProxy({ maxConcurrent: 1, whenRedisDown: 'deny' });
    await other.acquire();
    const refused = expect(slots.acquire()).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    await settlesAt(slots, 1, 1);
    await Promise.all([cut(), refused]);
    proxy.restore();
    await settlesAt(other, 1, 0);
  });
});

describe.concurrent('on recovery', () => {
  test('releases are delivered, and the permits that the local fallback granted are registered', async () => {
    const { proxy, slots, cut } = await behindProxy({ maxConcurrent: 4, maxQueue: 0 });
    const before = await Promise.all([slots.acquire(), slots.acquire()]);
    await cut();
    await expect(slots.acquire()).rejects.toMatchObject(full);
    await Promise.all(before.map(({ release }) => release()));
    expect(await slots.acquire()).toMatchObject({ degraded: true });
    proxy.restore();
    await settlesAt(slots, 1, 0);
  });

  test('a running call with no room takes the next free place, ahead of the queue', async () => {
    const { proxy, slots, other, cut } = await behindProxy({ maxConcurrent: 1, whenRedisDown: 'allow' });
    const held = await other.acquire();
    const waiter = other.acquire();
    await cut();
    const running = await slots.acquire();
    proxy.restore();
    await poll(() => slots.status()).toMatchObject({ degraded: false });
    await held.release();
    expect(await Promise.race([waiter, other.status()])).toMatchObject({ active: 1, queued: 1 });
    await running.release();
    await waiter;
    expect(running.signal.aborted).toBe(false);
  });

  test('a call with no room is not aborted, and nothing is granted until the count is under the cap', async () => {
    const { proxy, slots, other, cut } = await behindProxy({ maxConcurrent: 1, leaseMs: 300 }, { clock: testClock() });
    const held = await other.acquire();
    await cut();
    const running = await slots.acquire();
    proxy.restore();
    await settlesAt(slots, 1, 1);
    const { log, enter, granted } = callLog();
    await enter(other, 'next');
    await held.release();
    await settlesAt(slots, 1, 1);
    expect({ log, aborted: running.signal.aborted }).toEqual({ log: [], aborted: false });
    await running.release();
    await granted('next');
  });

  test.each([
    ['local', false],
    ['deny', true],
  ] as const)("under '%s', a holder whose place was given away meanwhile is aborted: %s", async (mode, aborted) => {
    const clock = testClock();
    const { proxy, slots, other, cut } = await behindProxy({ maxConcurrent: 1, whenRedisDown: mode }, { clock });
    const held = await slots.acquire();
    await cut();
    clock.advance(600_000);
    await other.acquire();
    proxy.restore();
    await settlesAt(slots, 1, aborted ? 0 : 1);
    expect(held.signal.aborted).toBe(aborted);
  });

  test("'allow' aborts nothing", async () => {
    const { proxy, slots, cut } = await behindProxy({ maxConcurrent: 2, maxQueue: 0, whenRedisDown: 'allow' });
    await cut();
    const permits = await Promise.all([slots.acquire(), slots.acquire(), slots.acquire()]);
    proxy.restore();
    await settlesAt(slots, 2, 1);
    expect(permits.filter(({ signal }) => signal.aborted)).toEqual([]);
  });

  test('a permit that was revoked meanwhile is lost, though there is room', async () => {
    const { proxy, direct, slots, cut } = await behindProxy({ maxConcurrent: 1 });
    const held = await slots.acquire();
    await cut();
    await createAdmin(direct).bulkheads.revoke('b', held.id);
    proxy.restore();
    expect(await lossOf(held)).toBe('revoked');
    await settlesAt(slots, 0, 0);
  });

  test("other replicas' calls do not shorten the time for which a revocation is kept", async () => {
    const [proxy, namespace] = [await startProxy(), uniqueNamespace()];
    const gears = [await connect({ namespace, redis: proxy.url }), await connect({ namespace })];
    const [absent, other] = gears.map((gear) => gear.bulkhead('b', { maxConcurrent: 1 }));
    const held = await absent.acquire();
    proxy.close();
    await createAdmin(gears[1]).bulkheads.revoke('b', held.id);
    await other.execute(() => {});
    await settlesAt(other, 0, 0);
    expect(await rawRedis().pttl(`${namespace}:v1:bulkhead:{b}`)).toBeGreaterThan(23 * 3_600_000);
  });
});

describe.concurrent('lost on the way', () => {
  test("'deny' refuses a call whose reply was lost, and its grant is released", async () => {
    const { proxy, slots } = await behindProxy({ maxConcurrent: 2, whenRedisDown: 'deny' });
    await slots.status();
    void proxy.cutBeforeReply(':bulkhead:{b}');
    await expect(slots.acquire()).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    await settlesAt(slots, 0, 0);
  });

  test('a burst whose replies are lost leaves no permit behind', async () => {
    const { proxy, slots } = await behindProxy({ maxConcurrent: 1000, maxQueue: 1000 });
    await slots.status();
    void proxy.cutBeforeReply(':bulkhead:{b}');
    await Promise.all(Array.from({ length: 700 }, () => slots.execute(() => nextTurn())));
    await settlesAt(slots, 0, 0);
  });

  test('a waiter whose wake-up message is lost finds its place by polling', async () => {
    const { proxy, slots, other } = await behindProxy({ maxConcurrent: 1 });
    const held = await other.acquire();
    let granted = false;
    const waiter = slots.acquire().finally(() => (granted = true));
    await settlesAt(other, 1, 1);
    proxy.dropSubscriberTraffic();
    await held.release();
    // The subscriber stays deaf, so it cannot be a new subscription that prompts the waiter.
    await until(() => granted, 'the poll', 8000);
    expect(await waiter).toMatchObject({ degraded: false });
  });

  test('20 waiters abort, one while its grant is in flight, and nothing is left', async () => {
    const { proxy, slots, other } = await behindProxy({ maxConcurrent: 1 });
    const held = await other.acquire();
    const controller = new AbortController();
    const waits = Promise.allSettled(Array.from({ length: 20 }, () => slots.acquire({ signal: controller.signal })));
    await settlesAt(other, 1, 20);
    proxy.delay(100);
    await held.release();
    controller.abort('gone');
    expect(await other.status()).toMatchObject({ active: 1, queued: 19 });
    expect(await waits).toEqual(Array(20).fill({ status: 'rejected', reason: 'gone' }));
    await settlesAt(other, 0, 0);
  });

  test('holders ask for their places again as soon as a reply shows that the state is gone', async () => {
    const { namespace, slots, other } = await behindProxy({ maxConcurrent: 3 });
    await Promise.all([slots.acquire(), slots.acquire()]);
    const redis = rawRedis();
    await redis.del(await redis.keys(`${namespace}:v1:bulkhead:*`));
    await slots.acquire();
    await settlesAt(other, 3, 0);
  });
});
