import { getEventListeners } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { connect, uniqueNamespace } from '../support/gear.js';
import { spawnWorker } from '../support/process.js';
import { startRedis } from '../support/redis.js';
import { frozen, HOUR } from './timeline.js';

test('waiting callers all pass, at a few calls to Redis each', async () => {
  const redis = await startRedis();
  onTestFinished(() => redis.close());
  const limiter = (await connect({ redis: redis.url })).limiter('partner', {
    algorithm: 'sliding-log',
    limit: 1,
    windowMs: 10,
  });
  const order = [];
  const callers = Array.from({ length: 40 }, (_, index) => index);
  await Promise.all(
    callers.map(async (index) => (await limiter.take('all', { maxWaitMs: 20_000 })).allowed && order.push(index)),
  );
  expect(order.toSorted((a, b) => a - b)).toEqual(callers);
  // Each take looks at the log's last entry once, and a refusal reads three entries. All asking each time would be 820 takes.
  const reads = Number(/cmdstat_lindex:calls=(\d+)/.exec(await redis.command('INFO', 'commandstats'))[1]);
  expect(reads).toBeLessThan(40 * 4 * 3);
});

test('when there is room for many waiters they ask together, not one round trip after another', async () => {
  const redis = await startRedis();
  onTestFinished(() => redis.close());
  const rule = { algorithm: 'fixed-window', limit: 600, windowMs: 50 };
  const { limiter, clock } = await frozen((options) => connect({ redis: redis.url, ...options }), rule);
  await limiter.take('all', { cost: 600 });
  const passed = [];
  for (let index = 0; index < 400; index++) {
    void limiter.take('all', { cost: 3, maxWaitMs: 20_000 }).then(({ allowed }) => allowed && passed.push(index));
  }
  await limiter.peek('all');
  await redis.command('CONFIG', 'RESETSTAT');
  for (const count of [200, 400]) {
    clock.advance(50);
    await expect.poll(() => passed.length).toBe(count);
  }
  expect(passed).toEqual(Array.from({ length: 400 }, (_, index) => index));
  const batches = Number(/cmdstat_mget:calls=(\d+)/.exec(await redis.command('INFO', 'commandstats'))[1]);
  expect(batches).toBeLessThan(100);
});

test('a wait that cannot end in time is refused without waiting', async () => {
  const { limiter } = await frozen(connect, { algorithm: 'fixed-window', limit: 1, windowMs: 2 * HOUR });
  await limiter.take('all');
  expect(await limiter.take('all', { maxWaitMs: HOUR })).toMatchObject({ allowed: false, retryAfterMs: 2 * HOUR });
  expect(await limiter.take('all', { maxWaitMs: HOUR, cost: 2 })).toMatchObject({ allowed: false, reason: 'cost' });
});

test('an abort ends the wait with its own reason, spends nothing and leaves no listener', async () => {
  const { limiter, clock } = await frozen(connect, { algorithm: 'fixed-window', limit: 1, windowMs: HOUR });
  await limiter.take('all');
  const controller = new AbortController();
  const waits = [1, 2, 3].map(() =>
    limiter.take('all', { maxWaitMs: 2 * HOUR, signal: controller.signal }).catch((error) => error),
  );
  await limiter.peek('all');
  clock.advance(HOUR);
  controller.abort('gave up');
  expect(await Promise.all(waits)).toEqual(['gave up', 'gave up', 'gave up']);
  expect(getEventListeners(controller.signal, 'abort')).toEqual([]);
  expect((await limiter.peek('all')).remaining).toBe(1);
});

test.each([1, 100_000])(
  '100,000 waiting takes of %i subjects fit in a 256 MB heap',
  { timeout: 120_000 },
  async (subjects) => {
    const redis = await startRedis();
    onTestFinished(() => redis.close());
    const worker = await spawnWorker(
      new URL('./waiting.worker.ts', import.meta.url),
      { redis: redis.url, namespace: uniqueNamespace() },
      { execArgv: ['--max-old-space-size=256'] },
    );
    expect(await worker.call('wait', 100_000, subjects)).toEqual({ oneMore: 'OVERLOADED', refused: 100_000 });
  },
);
