import { pipeline, timeout } from 'switchgear';
import { describe, expect, test } from 'vitest';
import { stores, testClock } from '../support/gear.js';
import { fail, succeed } from './calls.js';

describe.each(stores)('on $name', ({ connect }) => {
  const declare = async (options) => {
    const clock = testClock();
    const gear = await connect({ clock });
    return { clock, breaker: gear.breaker('b', { trip: { consecutiveFailures: 1 }, openMs: 1000, ...options }) };
  };

  test('a success breaks a streak, and a failed probe doubles the open period', async () => {
    const { clock, breaker } = await declare({ trip: { consecutiveFailures: 2 }, maxOpenMs: 3000 });
    for (const call of [fail, succeed, fail, fail]) expect(await call(breaker)).toBe('ran');
    for (const openMs of [1000, 2000, 3000]) {
      clock.advance(openMs - 1);
      await expect(breaker.acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN', retryAfterMs: 1 });
      clock.advance(1);
      expect(await fail(breaker)).toBe('ran');
    }
  });

  test('a probe frees its place when ignored, or after probeTimeoutMs', async () => {
    const { clock, breaker } = await declare({ probeTimeoutMs: 500 });
    await fail(breaker);
    clock.advance(1000);
    await (await breaker.acquire()).ignore();
    await breaker.acquire();
    expect(await succeed(breaker)).toBe('CIRCUIT_OPEN');
    clock.advance(500);
    for (let n = 0; n < 3; n++) await succeed(breaker);
    expect((await breaker.status()).state).toBe('closed');
  });

  test("an outer timeout is a failure, and the caller's abort is not", async () => {
    const { breaker } = await declare({});
    const controller = new AbortController();
    const abort = () => {
      controller.abort();
      throw new Error('cut short');
    };
    await expect(breaker.execute(abort, { signal: controller.signal })).rejects.toThrow('cut short');
    expect(await succeed(breaker)).toBe('ran');
    const hang = () => pipeline(timeout(50), breaker).execute(() => new Promise(() => {}));
    await expect.poll(() => hang().catch((error) => error.code)).toBe('CIRCUIT_OPEN');
  });

  test('subjects trip apart, and shadow lets calls through an open circuit', async () => {
    const { breaker } = await declare({ shadow: true });
    await fail(breaker.for('a'));
    expect(await succeed(breaker.for('a'))).toBe('ran');
    expect((await breaker.for('a').status()).state).toBe('open');
    expect((await breaker.for('b').status()).state).toBe('closed');
  });
});
