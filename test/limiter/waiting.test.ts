// Takes with `maxWaitMs`.
import { getEventListeners } from 'node:events';
import { expect, test } from 'vitest';
import { connect, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { spawnWorker } from '../support/process.js';
import { until } from '../support/until.js';
import { frozen, HOUR } from './timeline.js';

test('waiting callers all pass, at a few calls to Redis each', async () => {
  const redis = await ownRedis();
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
  const redis = await ownRedis();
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

test.each([
  ['a costly take before cheap ones', [8, 1, 1, 1, 5, 1, 1]],
  ['equal costs', Array(40).fill(1)],
])('waiters pass in order of arrival: %s', async (_, costs) => {
  const limiter = (await connect()).limiter('api', { algorithm: 'token-bucket', limit: 500, windowMs: 1000, burst: 8 });
  await limiter.take('user', { cost: 8 });
  const passed = [];
  const takes = [];
  for (const [index, cost] of costs.entries()) {
    takes.push(limiter.take('user', { cost, maxWaitMs: 20_000 }).then(({ allowed }) => allowed && passed.push(index)));
    if (index % 2) await limiter.peek('user');
  }
  await Promise.all(takes);
  expect(passed).toEqual([...costs.keys()]);
});

test('a take whose turn cannot come in time is refused, spends nothing and may go once the way is clear', async () => {
  const { limiter } = await frozen(connect, { algorithm: 'fixed-window', limit: 10, windowMs: HOUR });
  await limiter.take('user', { cost: 5 });
  const controller = new AbortController();
  const costly = limiter.take('user', { cost: 8, maxWaitMs: 2 * HOUR, signal: controller.signal }).catch(() => {});
  const patient = limiter.take('user', { maxWaitMs: 2 * HOUR });
  const hasty = await limiter.take('user', { maxWaitMs: HOUR / 2 });
  expect(hasty).toMatchObject({ allowed: false, reason: 'limit', remaining: 5 });
  expect(hasty.retryAfterMs).toBeGreaterThan(HOUR / 2);
  expect(await limiter.take('user', { cost: 11, maxWaitMs: 2 * HOUR })).toMatchObject({ reason: 'cost' });
  controller.abort();
  await costly;
  expect(await patient).toMatchObject({ allowed: true, remaining: 4 });
});

test('a member that waits for its own allowance holds no other member up', async () => {
  const rule = { algorithm: 'fixed-window', limit: 1, windowMs: HOUR, perMember: true };
  const { limiter } = await frozen(connect, rule);
  const passed = [];
  for (const member of ['a', 'a', 'b']) {
    void limiter.take('team', { member, maxWaitMs: 2 * HOUR }).then(({ allowed }) => allowed && passed.push(member));
  }
  await until(() => passed.length === 2);
  expect(passed).toEqual(['a', 'b']);
});

test('close() ends a queue of 10,000 waiting takes, each with a refusal', async () => {
  const { gear, limiter } = await frozen(connect, { algorithm: 'token-bucket', limit: 1, windowMs: HOUR });
  await limiter.take('user');
  const takes = Array.from({ length: 10_000 }, () => limiter.take('user', { maxWaitMs: 2 * HOUR }));
  // Each round trip lets at least a thousand more ask.
  for (let asked = 0; asked < takes.length; asked += 1000) await limiter.peek('other');
  await gear.close();
  expect((await Promise.all(takes)).filter(({ reason }) => reason === 'limit')).toHaveLength(10_000);
});

test('100,000 waiting takes fit in a 256 MB heap, even with a queue each', { timeout: 120_000 }, async () => {
  const worker = await spawnWorker(
    new URL('./waiting.worker.ts', import.meta.url),
    { redis: (await ownRedis()).url, namespace: uniqueNamespace() },
    { execArgv: ['--max-old-space-size=256'] },
  );
  expect(await worker.call('wait', 100_000)).toEqual({ oneMore: 'OVERLOADED', refused: 100_000 });
});
