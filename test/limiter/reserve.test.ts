import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { connect, connectFleet, recordEvents, sharedStores, stores, testClock } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { frozen, HOUR } from './timeline.js';

const ONE_A_SECOND = { algorithm: 'token-bucket', limit: 1, windowMs: 1000 } as const;

const reserveMany = (limiter, count, options = {}) =>
  Promise.all(Array.from({ length: count }, () => limiter.reserve('host', options)));
const delays = (reservations) => reservations.map(({ delayMs }) => delayMs);

describe.each(stores)('on $name', ({ connect }) => {
  test('100 jobs get a slot each, in order, and a take waits behind them all', async () => {
    const { limiter, clock } = await frozen(connect, ONE_A_SECOND);
    const reservations = await reserveMany(limiter, 100);
    expect(delays(reservations)).toEqual(Array.from({ length: 100 }, (_, index) => index * 1000));
    expect(reservations[99]).toMatchObject({ allowed: true, reason: null, retryAfterMs: 0, remaining: 0 });
    clock.advance(50_500);
    expect(await limiter.take('host')).toMatchObject({ allowed: false, retryAfterMs: 49_500 });
    expect((await limiter.reserve('host')).delayMs).toBe(49_500);
    expect(await limiter.peek('host')).not.toHaveProperty('delayMs');
  });

  test('beyond maxWaitMs it is refused, spends nothing, and says when to ask again', async () => {
    const { limiter, gear, clock } = await frozen(connect, ONE_A_SECOND);
    const refusals = recordEvents(gear, 'refused');
    const reserve = (options) => limiter.reserve('host', { maxWaitMs: 2000, ...options });
    expect(delays(await reserveMany(limiter, 3, { maxWaitMs: 2000 }))).toEqual([0, 1000, 2000]);
    expect(await reserve({})).toMatchObject({ allowed: false, reason: 'limit', delayMs: 0, retryAfterMs: 1000 });
    expect(await reserve({ maxWaitMs: 0 })).toMatchObject({ allowed: false, retryAfterMs: 3000 });
    expect(await reserve({ cost: 2 })).toMatchObject({ reason: 'cost', retryAfterMs: null });
    expect(refusals).toHaveLength(3);
    clock.advance(1000);
    expect(await reserve({})).toMatchObject({ allowed: true, delayMs: 2000 });
  });

  test('a slot is given back once every slot after it has been', async () => {
    const { limiter } = await frozen(connect, ONE_A_SECOND);
    const [first, second, third, fourth] = await reserveMany(limiter, 4);
    const nextSlot = async () => (await limiter.peek('host')).retryAfterMs;
    await limiter.settle(first, 0);
    await limiter.settle(second, 0);
    expect(await nextSlot()).toBe(4000);
    await limiter.settle(fourth, 0);
    expect(await nextSlot()).toBe(3000);
    await limiter.settle(third, 0);
    expect(await nextSlot()).toBe(0);
  });

  test.each([
    ['oldest first', (index) => index],
    ['newest first', (index) => 49 - index],
    ['in no order', (index) => (index * 37) % 50],
  ])('slots that are all given back leave no debt in any rule: %s', async (_, nth) => {
    const rules = { slow: { ...ONE_A_SECOND, limit: 3, burst: 2 }, fast: { ...ONE_A_SECOND, limit: 70 } };
    const { limiter, clock } = await frozen(connect, { rules });
    const slots = await reserveMany(limiter, 50);
    for (const index of slots.keys()) {
      clock.advance(7);
      await limiter.settle(slots[nth(index)], 0);
    }
    expect((await limiter.peek('host')).rules).toMatchObject({ slow: { remaining: 2 }, fast: { remaining: 70 } });
  });

  test('a slot that is kept holds the queue up to itself, and no further', async () => {
    const { limiter } = await frozen(connect, ONE_A_SECOND);
    const slots = await reserveMany(limiter, 10);
    await Promise.all(slots.filter((_, index) => index !== 3).map((slot) => limiter.settle(slot, 0)));
    expect((await limiter.reserve('host')).delayMs).toBe(4000);
  });

  test.each([
    [{ limit: 6 }, 167],
    [{ limit: 1000, burst: 1000 }, 1],
    [{ burst: 100 }, 200],
    [{ windowMs: 500 }, 100],
    [{ limit: 1 }, 1000],
  ])('after a change to %o, new slots follow the last one given', async (plan, stepMs) => {
    const { limiter, clock } = await frozen(connect, { ...ONE_A_SECOND, limit: 5, burst: 1 });
    const limits = { default: plan };
    const last = (await reserveMany(limiter, 51)).at(-1);
    clock.advance(4000);
    expect(await limiter.take('host', { limits })).toMatchObject({ allowed: false, retryAfterMs: 6000 + stepMs });
    const slot = await limiter.reserve('host', { limits });
    expect(slot.delayMs).toBe(6000 + stepMs);
    await limiter.settle(slot, 0);
    await limiter.settle(last, 0);
    expect((await limiter.reserve('host', { limits })).delayMs).toBe(5800 + stepMs);
  });

  test('callers that disagree on the rate each add their own step', async () => {
    const { limiter } = await frozen(connect, { ...ONE_A_SECOND, burst: 1 });
    const slots = [1, 1, 2, 1, 2, 1].map((limit) => limiter.reserve('host', { limits: { default: { limit } } }));
    expect(delays(await Promise.all(slots))).toEqual([0, 1000, 1500, 2500, 3000, 4000]);
  });

  test('an overrun moves later slots back, however long the queue is', async () => {
    const { limiter } = await frozen(connect, ONE_A_SECOND);
    const [first] = await reserveMany(limiter, 10);
    await limiter.settle(first, 2);
    expect((await limiter.reserve('host')).delayMs).toBe(11_000);
  });

  test('with several rules, every rule holds at the time of the slot', async () => {
    const rules = { all: ONE_A_SECOND, each: { ...ONE_A_SECOND, windowMs: 10_000, perMember: true } };
    const { limiter } = await frozen(connect, { rules });
    const slots = await Promise.all(['a', 'b', 'a', 'b'].map((member) => limiter.reserve('host', { member })));
    expect(delays(slots)).toEqual([0, 1000, 10_000, 11_000]);
  });

  test('a debt too large to store is refused', async () => {
    const { limiter } = await frozen(connect, { algorithm: 'token-bucket', limit: 1e9, windowMs: 1000 });
    const reservations = await reserveMany(limiter, 5, { cost: 1e9 });
    expect(delays(reservations)).toEqual([0, 1000, 2000, 3000, 0]);
    expect(reservations[4]).toMatchObject({ allowed: false, retryAfterMs: 4000 });
  });

  test('only a refusal starts a lockout', async () => {
    const { limiter } = await frozen(connect, { ...ONE_A_SECOND, blockMs: HOUR });
    const reservations = await reserveMany(limiter, 3, { maxWaitMs: 1000 });
    expect(reservations).toMatchObject([{ allowed: true }, { allowed: true }, { retryAfterMs: HOUR }]);
    expect(await limiter.reserve('host')).toMatchObject({ reason: 'blocked', delayMs: 0 });
  });

  test('a take that waits starts no lockout, unless the wait is more than it accepts', async () => {
    const { limiter, clock } = await frozen(connect, { ...ONE_A_SECOND, windowMs: 20, blockMs: HOUR });
    await limiter.take('host');
    const waiting = limiter.take('host', { maxWaitMs: 60_000 });
    expect((await limiter.peek('host')).reason).toBe('limit');
    clock.advance(20);
    expect((await waiting).allowed).toBe(true);
    expect((await limiter.take('host', { maxWaitMs: 19 })).retryAfterMs).toBe(HOUR);
  });

  test('under shadow nothing waits, and no debt is left', async () => {
    const { limiter } = await frozen(connect, { ...ONE_A_SECOND, shadow: true });
    expect(await reserveMany(limiter, 50)).toMatchObject(Array(50).fill({ allowed: true, delayMs: 0, reason: null }));
    expect(await limiter.reserve('host', { maxWaitMs: 999 })).toMatchObject({ allowed: true, reason: 'limit' });
    expect((await limiter.peek('host')).resetAfterMs).toBe(1000);
  });
});

describe.each(sharedStores)('on $name', ({ connect, url }) => {
  test('replicas never share a slot', async () => {
    const fleet = await connectFleet(4, { redis: await url(), clock: testClock() });
    const all = await Promise.all(fleet.map((gear) => reserveMany(gear.limiter('api', ONE_A_SECOND), 25)));
    expect(delays(all.flat()).sort((a, b) => a - b)).toEqual(Array.from({ length: 100 }, (_, index) => index * 1000));
  });

  test('slots that several replicas give back leave no debt', async () => {
    const fleet = await connectFleet(2, { redis: await url(), clock: testClock() });
    const limiters = fleet.map((gear) => gear.limiter('api', ONE_A_SECOND));
    const slots = [];
    for (let index = 0; index < 10; index++) slots.push(await limiters[index % 2].reserve('host'));
    for (const [index, slot] of slots.entries()) await limiters[index % 2].settle(slot, 0);
    expect((await limiters[0].peek('host')).resetAfterMs).toBe(0);
  });

  test("operators see a reserved bucket's plan", async () => {
    const { limiter, gear } = await frozen(connect, ONE_A_SECOND);
    await Promise.all([reserveMany(limiter, 10, { limits: { default: { limit: 2 } } }), gear.ready()]);
    const usage = await createAdmin(gear).limiters.usage('api', 'host');
    expect(usage).toMatchObject({ used: { default: 10 }, limits: { default: { limit: 2 } } });
  });

  test('operators see the queue, and can change its pace, stop it or clear it', async () => {
    const { limiter, gear } = await frozen(connect, ONE_A_SECOND);
    const { limiters } = createAdmin(gear);
    await Promise.all([reserveMany(limiter, 10), gear.ready()]);
    expect(await limiters.usage('api', 'host')).toMatchObject({ used: { default: 10 }, retryAfterMs: 10_000 });
    await limiters.patch('api', { options: { windowMs: 2000 } });
    expect((await limiter.reserve('host')).delayMs).toBe(11_000);
    await limiters.override('api', 'host', { limits: { default: { limit: 0 } } });
    expect((await limiter.reserve('host')).reason).toBe('cost');
    await limiters.clearOverride('api', 'host');
    await limiters.ban('api', 'host');
    expect(await limiter.reserve('host')).toMatchObject({ reason: 'blocked', delayMs: 0 });
    expect((await limiters.clearBan('api', 'host')).used).toEqual({ default: 7 });
    await limiters.clearUsage('api', 'host');
    expect(await limiter.reserve('host')).toMatchObject({ allowed: true, delayMs: 0 });
  });
});

test.each([
  ['local', [3000, 4000].map((delayMs) => ({ allowed: true, delayMs, degraded: true }))],
  ['allow', Array(2).fill({ allowed: true, delayMs: 0, degraded: true })],
  ['deny', Array(2).fill({ allowed: false, delayMs: 0, reason: 'store-unavailable', retryAfterMs: null })],
])('reservations while Redis is down, under %s', async (whenRedisDown, expected) => {
  const proxy = await startProxy(redisUrl());
  const limiter = (await connect({ redis: proxy.url, clock: testClock(), whenRedisDown })).limiter('api', ONE_A_SECOND);
  await reserveMany(limiter, 3);
  await proxy.close();
  expect(await reserveMany(limiter, 2)).toMatchObject(expected);
});

test('in an outage, new slots follow those that Redis gave at another rate, and can all be given back', async () => {
  const proxy = await startProxy(redisUrl());
  const gears = await connectFleet(2, { redis: proxy.url, clock: testClock() });
  const [limiter] = gears.map((gear) => gear.limiter('api', { ...ONE_A_SECOND, limit: 5 }));
  for (let round = 0; round < 2; round++) await Promise.all(gears.map((gear) => gear.ready()));
  await reserveMany(limiter, 55);
  await proxy.close();
  expect(await limiter.reserve('host', { limits: { default: { limit: 10 } } })).toMatchObject({
    degraded: true,
    delayMs: 10_100,
  });
  const slots = await Promise.all(Array.from({ length: 20 }, () => limiter.reserve('other')));
  for (const slot of slots) await limiter.settle(slot, 0);
  expect((await limiter.peek('other')).resetAfterMs).toBe(0);
});

test('a reservation that cannot work names the cause', async () => {
  const gear = await connect({ redis: 'memory' });
  const mixed = gear.limiter('mixed', { rules: { a: ONE_A_SECOND, b: { ...ONE_A_SECOND, algorithm: 'sliding-log' } } });
  await expect(mixed.reserve('host')).rejects.toThrow('b is a sliding-log');
  const bucket = gear.limiter('bucket', ONE_A_SECOND);
  await expect(bucket.reserve('host', { maxWaitMs: -1 })).rejects.toMatchObject({ field: 'maxWaitMs' });
  await expect(bucket.reserve('host', { maxWait: 1 })).rejects.toMatchObject({ field: 'maxWait' });
});
