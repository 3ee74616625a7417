import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { connect, stores } from '../support/gear.js';
import { frozen, HOUR } from './timeline.js';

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
