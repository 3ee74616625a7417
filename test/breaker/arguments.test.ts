import { expect, test } from 'vitest';
import { connect } from '../support/gear.js';

const rate = { failureRate: 0.5, minimumCalls: 10, windowMs: 1000 };
const naming = (field) => expect.objectContaining({ name: 'ConfigError', field });

test.each([
  ['openMS', { openMS: 1 }],
  ['openMs', { openMs: 0 }],
  ['openMs', { openMs: 1.5 }],
  ['openMs', { openMs: Infinity }],
  ['maxOpenMs', { maxOpenMs: 29_999 }],
  ['probes', { probes: 0 }],
  ['successesToClose', { successesToClose: Number.NaN }],
  ['probeTimeoutMs', { probeTimeoutMs: '1s' }],
  ['minimumReplicas', { minimumReplicas: 0 }],
  ['classify', { classify: 'failure' }],
  ['consistency', { consistency: 'eventual' }],
  ['shadow', { shadow: 1 }],
  ['whenRedisDown', { whenRedisDown: 'open' }],
  ['trip', { trip: 5 }],
  ['trip.consecutiveFailures', { trip: { consecutiveFailures: 0 } }],
  ['trip.windowMs', { trip: { failures: 5 } }],
  ['trip.windowMs', { trip: { failures: 5, windowMs: 9 } }],
  ['trip.windowMs', { trip: { consecutiveFailures: 5, windowMs: 1000 } }],
  ['trip.failureRate', { trip: { ...rate, failureRate: 50 } }],
  ['trip.minimumCalls', { trip: { failureRate: 0.5, windowMs: 1000 } }],
  ['trip.slowCallMs', { trip: { ...rate, slowCallRate: 0.5 } }],
  ['trip.slowMs', { trip: { ...rate, slowMs: 5 } }],
  ['options', null],
])('a bad %s is named (%j)', async (field, options) => {
  const gear = await connect({ redis: 'memory' });
  expect(() => gear.breaker('b', options)).toThrow(naming(field));
});

test('bad arguments are named, and count for nothing', async () => {
  const gear = await connect({ whenRedisDown: 'allow' });
  const breaker = gear.breaker('b');
  expect(() => gear.breaker('')).toThrow(naming('name'));
  expect(() => gear.breaker('b', { openMs: 1 })).toThrow(naming('name'));
  for (const subject of [undefined, '', Number.NaN, {}, 'x'.repeat(513), '\ud800']) {
    expect(() => breaker.for(subject)).toThrow(naming('subject'));
  }
  await expect(breaker.execute(Promise.resolve())).rejects.toEqual(naming('fn'));
  await expect(breaker.execute(() => 1, { signal: {} })).rejects.toEqual(naming('signal'));
  await expect(breaker.acquire({ timeout: 1 })).rejects.toEqual(naming('timeout'));
  await expect(breaker.acquire(AbortSignal.abort())).rejects.toEqual(naming('options'));
  expect(await breaker.status()).toMatchObject({ state: 'closed', since: null });
});
