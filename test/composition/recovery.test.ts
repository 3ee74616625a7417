import { CircuitOpenError, fallback, isRefusal, pipeline, retry, timeout } from 'switchgear';
import { describe, expect, test, vi } from 'vitest';
import { connect, connectFleet, testClock } from '../support/gear.js';

const unavailable = Object.assign(new Error('GET https://app:hunter2@partner failed'), { status: 503 });
const failing = () => vi.fn(() => Promise.reject(unavailable));
const retries = (maxRetries: number, more = {}) => retry({ maxRetries, backoff: 'immediate', ...more });
const cached = fallback(() => 'cached', { when: isRefusal });

describe.each(['cached', 'strict'])('retry, a %s breaker and fallback', (consistency) => {
  const options = { trip: { consecutiveFailures: 3 }, openMs: 30_000, successesToClose: 1, consistency };

  test('with the breaker outside, an operation counts once however often it is tried', async () => {
    const circuit = (await connect()).breaker('partner', options);
    const [guarded, call] = [pipeline(cached, circuit, retries(2)), failing()];
    for (let operation = 1; operation <= 3; operation++) {
      await expect(guarded.execute(call)).rejects.toBe(unavailable);
      expect(call).toHaveBeenCalledTimes(3 * operation);
    }
    expect(await guarded.execute(call)).toBe('cached');
    expect(call).toHaveBeenCalledTimes(9);
  });

  test('with the breaker outside, a retry that succeeds is no failure', async () => {
    const circuit = (await connect()).breaker('partner', { ...options, trip: { consecutiveFailures: 1 } });
    const call = vi.fn(async () => 'fresh').mockRejectedValueOnce(unavailable);
    expect(await pipeline(cached, circuit, retries(2)).execute(call)).toBe('fresh');
    expect(await circuit.status()).toMatchObject({ state: 'closed', consecutiveFailures: 0 });
  });

  test('with retry outside, every attempt counts, and the fallback takes over until the circuit closes', async () => {
    const clock = testClock();
    const circuit = (await connect({ clock })).breaker('partner', options);
    const [guarded, call] = [pipeline(cached, retries(10), circuit), failing()];
    expect(await guarded.execute(call)).toBe('cached');
    expect(call).toHaveBeenCalledTimes(3);

    clock.advance(30_000);
    await expect.poll(() => guarded.execute(() => 'fresh')).toBe('fresh');
    expect(await circuit.status()).toMatchObject({ state: 'closed' });
  });
});

test('one replica’s attempts spare another its own', async () => {
  const [first, second] = (await connectFleet(2)).map((gear) =>
    pipeline(retries(10), gear.breaker('partner', { trip: { consecutiveFailures: 3 }, consistency: 'strict' })),
  );
  const call = failing();
  await expect(first.execute(call)).rejects.toThrow(CircuitOpenError);
  await expect(second.execute(call)).rejects.toThrow(CircuitOpenError);
  expect(call).toHaveBeenCalledTimes(3);
});

test('a budget caps retries across the fleet, never first attempts, and callers keep their own error', async () => {
  const clock = testClock();
  const policies = (await connectFleet(2, { clock })).map((gear) => {
    const budget = gear.limiter('retries', { algorithm: 'fixed-window', limit: 5, windowMs: 60_000 });
    return retries(3, { budget: budget.for('partner') });
  });
  const call = failing();
  const outcomes = await Promise.allSettled(Array.from({ length: 10 }, (_, n) => policies[n % 2].execute(call)));
  expect(outcomes).toEqual(Array(10).fill({ status: 'rejected', reason: unavailable }));
  expect(call).toHaveBeenCalledTimes(10 + 5);

  clock.advance(60_000);
  await expect(policies[0].execute(call)).rejects.toBe(unavailable);
  expect(call).toHaveBeenCalledTimes(15 + 4);
});

test('a named pipeline logs its retries, timeouts and fallbacks, without the errors’ text', async () => {
  const lines = [];
  const log = (fields, message) => lines.push({ ...fields, message });
  const gear = await connect({ logger: { debug: log, info: log, warn: log, error: log } });
  const anyError = fallback(() => 'cached', { when: () => true });
  const guarded = gear.pipeline('partner', anyError, gear.breaker('partner', {}), retries(1), timeout(20));
  const call = vi.fn(() => new Promise(() => {})).mockRejectedValueOnce(unavailable);

  expect(await guarded.execute(call)).toBe('cached');
  expect(lines.filter((line) => line.pipeline === 'partner')).toMatchObject([
    { activity: 'retries', error: 'Error' },
    { activity: 'timeouts', code: 'TIMEOUT' },
    { activity: 'fallbacks', code: 'TIMEOUT' },
  ]);
  expect(JSON.stringify(lines)).not.toContain('hunter2');
});
