import { firstValueFrom, of } from 'rxjs';
import { ConfigError, fallback, gather, pipeline, retry, shedLoad, timeout } from 'switchgear';
import { expect, test, vi } from 'vitest';
import { connect } from '../support/gear.js';

const gathered = (run) => gather({ optional: { only: { run, default: 0 } } }).then(({ values }) => values.only);

test.each([
  ['a breaker', (gear) => gear.breaker('b')],
  ['a bulkhead', (gear) => gear.bulkhead('b', { maxConcurrent: 1 })],
  ['a limiter', (gear) => gear.limiter('l', { algorithm: 'token-bucket', limit: 9, windowMs: 1000 }).for('a')],
  ['retry', () => retry()],
  ['timeout', () => timeout(20_000)],
  ['fallback', () => fallback(() => 0, { when: () => true })],
  ['shedLoad', () => shedLoad({ maxInFlight: 1 })],
  ['an empty pipeline', () => pipeline()],
  ['gather', () => ({ execute: gathered })],
])('%s refuses an Observable, and names firstValueFrom', async (_, policyOf) => {
  const policy = policyOf(await connect());
  for (const fn of [vi.fn(() => of(1)), vi.fn(async () => of(1))]) {
    const error = await policy.execute(fn).catch((error) => error);
    expect(error).toBeInstanceOf(ConfigError);
    expect(error.message).toContain('firstValueFrom');
    expect(fn).toHaveBeenCalledOnce();
  }
  expect(await policy.execute(() => firstValueFrom(of(1)))).toBe(1);
});

test('a breaker counts an Observable as neither a success nor a failure', async () => {
  const breaker = (await connect()).breaker('b');
  await (await breaker.acquire()).failure();
  await expect(breaker.execute(() => of(1))).rejects.toThrow(ConfigError);
  expect(await breaker.status()).toMatchObject({ consecutiveFailures: 1 });
});
