import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { connect, rawRedis, stores, testClock, uniqueNamespace } from '../support/gear.js';
import { outageSwitch, startProxy } from '../support/proxy.js';
import { ALGORITHMS, frozen, HOUR } from './timeline.js';

const rule = { algorithm: 'fixed-window', limit: 1, windowMs: 100 };
const doubling = { ...rule, blockMs: 1000, maxBlockMs: 5000 };

/** Goes over the limit, and gives the length of the lockout. */
async function offend(limiter, options = {}) {
  expect(await limiter.take('user', options)).toMatchObject({ reason: null });
  const { reason, resetAfterMs } = await limiter.take('user', options);
  expect(reason).toBe('limit');
  return resetAfterMs;
}

describe.each(stores)('on $name', ({ connect }) => {
  test.each([
    ['a subject', doubling, {}],
    ['a member', { ...doubling, perMember: true }, { member: 'ann' }],
    ['a subject under shadow', { ...doubling, shadow: true }, {}],
  ])('the lockouts of %s double up to maxBlockMs, and a quiet spell forgets them', async (_, declared, options) => {
    const { clock, limiter } = await frozen(connect, declared);
    for (const lengthMs of [1000, 2000, 4000, 5000, 5000]) {
      expect(await offend(limiter, options)).toBe(lengthMs);
      clock.advance(lengthMs - 1);
      expect(await limiter.take('user', options)).toMatchObject({ reason: 'blocked', resetAfterMs: 1 });
      clock.advance(5000);
    }
    clock.advance(1);
    expect(await offend(limiter, options)).toBe(1000);
    clock.advance(1000);
    await limiter.reset('user');
    expect(await offend(limiter, options)).toBe(1000);
  });

  test("one member's lockouts do not lengthen another's", async () => {
    const { clock, limiter } = await frozen(connect, { ...doubling, perMember: true });
    clock.advance(await offend(limiter, { member: 'ann' }));
    expect(await offend(limiter, { member: 'ann' })).toBe(2000);
    expect(await offend(limiter, { member: 'bo' })).toBe(1000);
  });

  test.each(ALGORITHMS)(
    'a refund to a %s takes back a lockout that it alone caused, and its count',
    async (algorithm) => {
      const { limiter } = await frozen(connect, {
        algorithm,
        limit: 2,
        windowMs: 500,
        blockMs: HOUR,
        maxBlockMs: 9 * HOUR,
      });
      await limiter.take('user');
      const success = await limiter.take('user');
      expect(await limiter.take('user')).toMatchObject({ retryAfterMs: HOUR });
      await limiter.settle(success, 0);
      expect(await offend(limiter)).toBe(HOUR);
    },
  );

  test('a lockout stays until all that its take lacked has been refunded', async () => {
    const { limiter } = await frozen(connect, { ...doubling, limit: 2, perMember: true });
    const take = (member, cost = 1) => limiter.take('user', { member, cost });
    const [first, second, others] = [await take('ann'), await take('ann'), await take('bo')];
    await take('ann', 2);
    for (const decision of [others, first]) await limiter.settle(decision, 0);
    expect(await take('ann')).toMatchObject({ reason: 'blocked' });
    await limiter.settle(second, 0);
    expect(await take('ann')).toMatchObject({ allowed: true });
  });

  test('a refund of a later take, or of one in an ended window, takes no lockout back', async () => {
    const { clock, limiter } = await frozen(connect, doubling);
    const early = await limiter.take('user');
    clock.advance(100);
    await offend(limiter);
    await limiter.settle(early, 0);
    expect(await limiter.take('user')).toMatchObject({ reason: 'blocked' });
    clock.advance(1000);
    await limiter.settle(await limiter.take('user'), 0);
    expect(await offend(limiter)).toBe(2000);
  });
});

test('in an outage, lockouts go on doubling from the count that Redis last showed', async () => {
  const proxy = await startProxy();
  const { clock, gear, limiter } = await frozen((options) => connect({ ...options, redis: proxy.url }), doubling);
  await gear.ready();
  clock.advance(await offend(limiter));
  await limiter.take('user', { cost: 0 });
  await outageSwitch(proxy, gear).cut();
  clock.advance(100);
  expect(await offend(limiter)).toBe(2000);
  clock.advance(2000);
  const success = await limiter.take('user');
  expect(await limiter.take('user')).toMatchObject({ degraded: true, retryAfterMs: 4000 });
  await limiter.settle(success, 0);
  expect(await offend(limiter)).toBe(4000);
});

test('operators see the count, and patch maxBlockMs', async () => {
  const clock = testClock();
  const gear = await connect({ clock });
  const [limiter, { limiters }] = [gear.limiter('api', { ...doubling, maxBlockMs: HOUR }), createAdmin(gear)];
  await gear.ready();
  for (let round = 0; round < 3; round++) clock.advance(await offend(limiter));
  expect(await limiters.usage('api', 'user')).toMatchObject({ lockouts: 3, lockedUntil: null, stored: true });
  await offend(limiter);
  expect(await limiters.usage('api', 'user')).toMatchObject({ lockouts: 4, lockedUntil: clock() + 8000 });

  await expect(limiters.patch('api', { options: { maxBlockMs: 10 } })).rejects.toThrow('maxBlockMs');
  expect(await limiters.patch('api', { options: { maxBlockMs: 3000 } })).toMatchObject({
    options: { maxBlockMs: 3000 },
  });
  await gear.ready();
  expect(await limiters.usage('api', 'user')).toMatchObject({ lockedUntil: clock() + 3000 });
  expect(await limiter.take('user')).toMatchObject({ retryAfterMs: 3000 });
  expect(await limiters.clearUsage('api', 'user')).toMatchObject({ lockouts: 0, stored: false });
});

test("a member's lockout, and its place in the list of members, live until it is forgotten", async () => {
  const [namespace, redis] = [uniqueNamespace(), rawRedis()];
  const gear = await connect({ namespace });
  const limiter = gear.limiter('api', { ...doubling, windowMs: 60_000, maxBlockMs: HOUR, perMember: true });
  await offend(limiter, { member: 'ann' });
  for (const key of ['lock:ann', 'members']) {
    expect((await redis.pttl(`${namespace}:v1:limiter:{api:user}:${key}`)) / HOUR).toBeCloseTo(1, 1);
  }
});

test('maxBlockMs needs a blockMs that is no longer', async () => {
  const gear = await connect({ redis: 'memory' });
  expect(() => gear.limiter('api', { ...rule, maxBlockMs: 5000 })).toThrow('maxBlockMs needs blockMs');
  expect(() => gear.limiter('api', { ...doubling, maxBlockMs: 999 })).toThrow('maxBlockMs must be at least blockMs');
});
