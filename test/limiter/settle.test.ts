import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { connect, stores } from '../support/gear.js';
import { ALGORITHMS, admitted, frozen, HOUR } from './timeline.js';

const remaining = async (limiter) => (await limiter.peek('user', { cost: 0 })).remaining;

describe.each(stores)('on $name', ({ connect }) => {
  describe.each(ALGORITHMS)('%s', (algorithm) => {
    const setUp = () => frozen(connect, { algorithm, limit: 100, windowMs: 1000 });

    test('a refund comes back once, however often it is asked for', async () => {
      const { limiter } = await setUp();
      const decision = await limiter.take('user', { cost: 60 });
      await limiter.take('user', { cost: 30 });
      await Promise.all([limiter.settle(decision, 10), limiter.settle(decision, 10)]);
      await limiter.settle(decision, 0);
      expect(await remaining(limiter)).toBe(60);
    });

    test('an overrun is debt, capped at one capacity', async () => {
      const { limiter, clock } = await setUp();
      await limiter.settle(await limiter.take('user', { cost: 10 }), 1e9);
      const { allowed, resetAfterMs } = await limiter.take('user', { cost: 0 });
      expect([allowed, resetAfterMs]).toEqual([false, algorithm === 'token-bucket' ? 2000 : 1000]);
      clock.advance(resetAfterMs);
      expect(await remaining(limiter)).toBe(100);
    });

    test('a refund just after the window ends gives the next one nothing', async () => {
      const { limiter, clock } = await setUp();
      const decision = await limiter.take('user', { cost: 100 });
      clock.advance(1000);
      await limiter.take('user', { cost: 70 });
      await limiter.settle(decision, 0);
      expect(await admitted([limiter], 100)).toBe(30);
    });

    test('a refund does not reach a charge made after a reset', async () => {
      const { limiter } = await setUp();
      const decision = await limiter.take('user', { cost: 50 });
      await limiter.reset('user');
      await limiter.take('user', { cost: 50 });
      await limiter.settle(decision, 0);
      expect(await remaining(limiter)).toBe(50);
    });

    test('a refusal and a peek have nothing to settle', async () => {
      const { limiter } = await setUp();
      await limiter.take('user', { cost: 80 });
      await limiter.settle(await limiter.take('user', { cost: 50 }), 0);
      await limiter.settle(await limiter.peek('user', { cost: 10 }), 0);
      expect(await remaining(limiter)).toBe(20);
    });
  });

  test('a bucket refunds only what it has not already refilled', async () => {
    const { limiter, clock } = await frozen(connect, { algorithm: 'token-bucket', limit: 100, windowMs: 1000 });
    const decision = await limiter.take('user', { cost: 100 });
    clock.advance(800);
    await limiter.take('user', { cost: 80 });
    await limiter.settle(decision, 10);
    expect(await remaining(limiter)).toBe(20);
  });

  test('rules that the actual cost leaves out keep their charge, and a bad cost leaves the decision open', async () => {
    const minute = (limit) => ({ algorithm: 'token-bucket', limit, windowMs: 60_000 });
    const { limiter } = await frozen(connect, { rules: { requests: minute(10), tokens: minute(10_000) } });
    const decision = await limiter.take('user', { cost: { requests: 2, tokens: 4000 } });
    await expect(limiter.settle(decision, { token: 1 })).rejects.toMatchObject({ field: 'actualCost.token' });
    await expect(limiter.settle({ ...decision }, 1)).rejects.toMatchObject({ field: 'decision' });
    await limiter.settle(decision, { tokens: 1500 });
    expect((await limiter.peek('user')).rules).toMatchObject({
      requests: { remaining: 8 },
      tokens: { remaining: 8500 },
    });
  });
});

test('a refund after the limit was raised gives back only itself', async () => {
  const { gear, limiter } = await frozen(connect, { algorithm: 'token-bucket', limit: 10, windowMs: HOUR });
  await gear.ready();
  const early = await limiter.take('user', { cost: 5 });
  await createAdmin(gear).limiters.patch('api', { options: { limit: 1000 } });
  await limiter.take('user', { cost: 900 });
  await limiter.settle(early, 4);
  expect((await limiter.peek('user')).remaining).toBe(96);
});

test.each(stores)('on $name, a refund under an older, smaller plan gives back only itself', async ({ connect }) => {
  const { limiter } = await frozen(connect, { algorithm: 'token-bucket', limit: 10, windowMs: HOUR });
  const limits = { default: { limit: 1000 } };
  const early = await limiter.take('user', { cost: 5 });
  await limiter.take('user', { cost: 900, limits });
  await limiter.settle(early, 4);
  expect((await limiter.peek('user', { limits })).remaining).toBe(96);
});

test.each(['fixed-window', 'sliding-log'])(
  'an overrun after a %s was lengthened forgets nothing',
  async (algorithm) => {
    const { gear, clock, limiter } = await frozen(connect, { algorithm, limit: 100, windowMs: 1000 });
    await gear.ready();
    const early = await limiter.take('user');
    await createAdmin(gear).limiters.patch('api', { options: { windowMs: HOUR } });
    await limiter.take('user', { cost: 90 });
    clock.advance(2000);
    await limiter.settle(early, 2);
    expect((await limiter.peek('user')).remaining).toBe(8);
  },
);

test.each(stores)('on $name, a log drops a refund that 1,000 later calls have followed', async ({ connect }) => {
  const { clock, limiter } = await frozen(connect, { algorithm: 'sliding-log', limit: 2000, windowMs: HOUR });
  const first = await limiter.take('user', { cost: 10 });
  clock.advance(1);
  const second = await limiter.take('user', { cost: 100 });
  await Promise.all(Array.from({ length: 999 }, () => limiter.take('user')));
  await limiter.settle(first, 0);
  await limiter.settle(second, 0);
  expect((await limiter.peek('user')).remaining).toBe(2000 - 999 - 10);
});
