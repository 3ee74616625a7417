import { describe, expect, test } from 'vitest';
import { stores } from '../support/gear.js';
import { ALGORITHMS, frozen, HOUR, timeline } from './timeline.js';

describe.each(stores)('on $name', ({ connect }) => {
  test('a bucket refills continuously', () =>
    timeline(connect, { algorithm: 'token-bucket', limit: 2, windowMs: 1000 }, [
      { at: 0, cost: 2, allowed: true, remaining: 0, resetAfterMs: 1000 },
      { at: 499, allowed: false, retryAfterMs: 1, reason: 'limit' },
      { at: 500, allowed: true, remaining: 0 },
      { at: 5000, allowed: true, remaining: 1, resetAfterMs: 500 },
    ]));

  test('a bucket holds its burst, and reports it as the limit', () =>
    timeline(connect, { algorithm: 'token-bucket', limit: 10, windowMs: 1000, burst: 100 }, [
      { at: 0, cost: 100, allowed: true, limit: 100, resetAfterMs: 10_000, rules: { default: { windowMs: 10_000 } } },
      { at: 1000, cost: 11, allowed: false, remaining: 10, retryAfterMs: 100 },
    ]));

  test('a bucket loses no fraction of a token to frequent calls', () =>
    timeline(connect, { algorithm: 'token-bucket', limit: 3, windowMs: 1000 }, [
      { at: 0, cost: 3, allowed: true },
      { at: 334, allowed: true },
      { at: 666, allowed: false, retryAfterMs: 1 },
      { at: 667, allowed: true },
      { at: 999, allowed: false, retryAfterMs: 1 },
      { at: 1000, allowed: true },
    ]));

  test('a wait of 0.4 ms is rounded up to 1', () =>
    timeline(connect, { algorithm: 'token-bucket', limit: 2500, windowMs: 1000 }, [
      { at: 0, cost: 2500, allowed: true },
      { at: 0, allowed: false, retryAfterMs: 1 },
    ]));

  test('a bucket is exact where the products pass 2^53', async () => {
    const [limit, windowMs, at] = [999_999_937, 31_622_399_999, 12_345_678_901];
    const refilled = Number((BigInt(at) * BigInt(limit)) / BigInt(windowMs));
    const nextAt = Number((BigInt(refilled + 1) * BigInt(windowMs) + BigInt(limit - 1)) / BigInt(limit));
    await timeline(connect, { algorithm: 'token-bucket', limit, windowMs }, [
      { at: 0, cost: limit, allowed: true, resetAfterMs: windowMs },
      { at, cost: refilled + 1, allowed: false, remaining: refilled, retryAfterMs: nextAt - at },
      { at, cost: refilled, allowed: true, remaining: 0 },
      { at: nextAt - 1, allowed: false, retryAfterMs: 1 },
      { at: nextAt, allowed: true },
    ]);
  });

  test.each(['token-bucket', 'fixed-window'])('a %s of 10^9 in 10^9 ms is exact', (algorithm) =>
    timeline(connect, { algorithm, limit: 1e9, windowMs: 1e9 }, [
      { at: 0, cost: 1e9 - 1, allowed: true, remaining: 1 },
      { at: 0, allowed: true, remaining: 0, resetAfterMs: 1e9 },
      { at: 0, allowed: false },
      { at: 1e9, cost: 1e9, allowed: true },
    ]),
  );

  test('a log counts each call while it is younger than the window', () =>
    timeline(connect, { algorithm: 'sliding-log', limit: 5, windowMs: 1000 }, [
      { at: 0, cost: 2, allowed: true, remaining: 3 },
      { at: 300, cost: 1, allowed: true },
      { at: 600, cost: 2, allowed: true, remaining: 0, resetAfterMs: 1000 },
      { at: 700, cost: 3, allowed: false, retryAfterMs: 600, resetAfterMs: 900 },
      { at: 999, allowed: false, retryAfterMs: 1 },
      { at: 1000, cost: 2, allowed: true, remaining: 0 },
      { at: 1600, cost: 0, allowed: true, remaining: 3 },
      { at: 2000, cost: 5, allowed: true },
    ]));

  test('a window starts at the first call', () =>
    timeline(connect, { algorithm: 'fixed-window', limit: 2, windowMs: 1000 }, [
      { at: 250, allowed: true, resetAfterMs: 1000 },
      { at: 900, allowed: true, remaining: 0 },
      { at: 1249, allowed: false, retryAfterMs: 1 },
      { at: 1250, cost: 2, allowed: true },
    ]));

  test("a window with align 'clock' starts at a multiple of its length", () =>
    timeline(connect, { algorithm: 'fixed-window', limit: 1, windowMs: 1000, align: 'clock' }, [
      { at: 250, allowed: true, resetAfterMs: 750 },
      { at: 999, allowed: false, retryAfterMs: 1 },
      { at: 1000, allowed: true, resetAfterMs: 1000 },
    ]));

  describe.each(ALGORITHMS)('%s', (algorithm) => {
    const rule = { algorithm, limit: 5, windowMs: 1000 };

    test.each([1, 2, 10])('call %i passes with 0 left, and the next does not', (limit) =>
      timeline(connect, { ...rule, limit }, [
        ...Array.from({ length: limit }, (_, i) => ({ at: 0, allowed: true, remaining: limit - i - 1, reason: null })),
        { at: 0, allowed: false, remaining: 0, reason: 'limit' },
      ]),
    );

    test('a refusal, a cost of 0 and a cost that can never fit spend nothing', () =>
      timeline(connect, rule, [
        { at: 0, cost: 6, allowed: false, reason: 'cost', retryAfterMs: null, remaining: 5 },
        { at: 0, cost: 0, allowed: true, remaining: 5, resetAfterMs: 0 },
        { at: 0, cost: 3, allowed: true },
        { at: 0, cost: 3, allowed: false, remaining: 2 },
        { at: 0, cost: 2, allowed: true },
      ]));

    test('a limit of 0 refuses all', () =>
      timeline(connect, { ...rule, limit: 0 }, [{ at: 0, allowed: false, limit: 0, retryAfterMs: null }]));

    test('a small step back of the clock creates no capacity, then or on its return', () =>
      timeline(connect, rule, [
        { at: 0, cost: 5, allowed: true },
        { at: -900, allowed: false },
        { at: 0, allowed: false },
        { at: 1000, cost: 5, allowed: true },
      ]));

    test('a step back of an hour creates no capacity, and locks out for one window', () =>
      timeline(connect, rule, [
        { at: 0, cost: 5, allowed: true },
        { at: -HOUR, cost: 5, allowed: false, retryAfterMs: 1000 },
        { at: -HOUR + 999, cost: 5, allowed: false },
        { at: -HOUR + 1000, cost: 5, allowed: true },
      ]));

    test('peek gives the decision unspent, and reset forgets one subject', async () => {
      const { limiter } = await frozen(connect, rule);
      await Promise.all([limiter.take('a', { cost: 4 }), limiter.take('b', { cost: 4 })]);
      expect(await limiter.peek('a')).toMatchObject({ allowed: true, remaining: 1 });
      expect(await limiter.peek('a', { cost: 2 })).toMatchObject({ allowed: false, remaining: 1 });
      await limiter.reset('a');
      expect([(await limiter.peek('a')).remaining, (await limiter.peek('b')).remaining]).toEqual([5, 1]);
    });
  });

  test('a decision is a plain object with exactly the documented fields', async () => {
    const { limiter } = await frozen(connect, { algorithm: 'fixed-window', limit: 3, windowMs: 1000 });
    const figures = { limit: 3, remaining: 2, retryAfterMs: 0, resetAfterMs: 1000 };
    expect(await limiter.take(42)).toStrictEqual({
      ...figures,
      allowed: true,
      rule: 'default',
      rules: { default: { ...figures, windowMs: 1000 } },
      reason: null,
      degraded: false,
    });
    expect((await limiter.take('42')).remaining).toBe(1);
  });
});
