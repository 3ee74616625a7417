import { createSwitchgear } from 'switchgear';
import { expect, onTestFinished, test } from 'vitest';
import { uniqueNamespace } from '../support/gear.js';
import { redisUrl } from '../support/redis.js';
import { until } from '../support/until.js';

test('a client that connects while every turn of the event loop is longer than timeoutMs shares its calls', async () => {
  const stall = () => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 80);
    turn = setImmediate(stall);
  };
  let turn = setImmediate(stall);
  const gear = createSwitchgear({ redis: redisUrl(), namespace: uniqueNamespace(), timeoutMs: 50 });
  const warnings = [];
  gear.on('warning', ({ message }) => warnings.push(message));
  onTestFinished(() => gear.close());
  const limiter = gear.limiter('api', { algorithm: 'fixed-window', limit: 5, windowMs: 60_000 });
  try {
    await until(async () => !(await limiter.peek('user')).degraded, 'sharing');
    expect(warnings.filter((text) => text.includes('deadline'))).toEqual([]);
  } finally {
    clearImmediate(turn);
  }
});
