import { describe, expect, test } from 'vitest';
import { stores } from '../support/gear.js';
import { ALGORITHMS, admitted, frozen } from './timeline.js';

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
