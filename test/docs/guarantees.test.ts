// The edges that docs/guarantees.md describes: what is lost, and what each mode still honours.
import { createSwitchgear } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { expect, onTestFinished, test } from 'vitest';
import { yearly } from '../faults/traffic.js';
import { connect, connectFleet, recordEvents, testClock } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { until } from '../support/until.js';

const outcome = (policy) => policy.execute(() => 'ran').catch(({ code }) => code);

test('a Redis that is behind undoes the last writes, with a warning, and holders register again', async () => {
  const [redis, clock] = [await ownRedis(), testClock()];
  const gear = await connect({ redis: redis.url, clock });
  const [admin, warnings, recovered] = [
    createAdmin(gear),
    recordEvents(gear, 'warning'),
    recordEvents(gear, 'recovered'),
  ];
  const [limiter, breaker] = [gear.limiter('api', yearly(10)), gear.breaker('payments')];
  const slots = gear.bulkhead('slots', { maxConcurrent: 5, leaseMs: 600 });
  await gear.ready();
  await limiter.take('user', { cost: 2 });
  await admin.limiters.ban('api', 'pardoned');
  const released = await slots.acquire();

  // The snapshot stands for a replica that heard nothing after this.
  await redis.command('SAVE');
  await limiter.take('user', { cost: 8 });
  await admin.limiters.clearBan('api', 'pardoned');
  await admin.limiters.patch('api', { options: { limit: 77 } });
  await admin.breakers.trip('payments');
  await released.release();
  const held = await slots.acquire();
  await redis.kill();
  await redis.start();
  await until(() => recovered.length > 0);

  await expect.poll(() => limiter.peek('user')).toMatchObject({ degraded: false, limit: 10, remaining: 8 });
  expect((await limiter.peek('pardoned')).reason).toBe('blocked');
  await expect.poll(() => outcome(breaker)).toBe('ran');
  expect((await admin.audit()).items).toHaveLength(1);
  await expect.poll(() => slots.status()).toMatchObject({ active: 2, degraded: false });
  clock.advance(601);
  await expect.poll(() => slots.status()).toMatchObject({ active: 1, degraded: false });
  expect(held.signal.aborted).toBe(false);
  expect(warnings.map(({ code }) => code)).toContain('REDIS_DATA_LOST');
});

test.each([
  ['local', { closed: 'ran', open: 'CIRCUIT_OPEN', bypassed: 'ran' }],
  ['allow', { closed: 'ran', open: 'ran', bypassed: 'ran' }],
  ['deny', { closed: 'STORE_UNAVAILABLE', open: 'STORE_UNAVAILABLE', bypassed: 'STORE_UNAVAILABLE' }],
])("each mode answers in its own way, and all keep a trip and a ban: '%s'", async (whenRedisDown, expected) => {
  const redis = await ownRedis();
  const gear = await connect({ redis: redis.url, whenRedisDown });
  const [admin, degraded] = [createAdmin(gear), recordEvents(gear, 'degraded')];
  const breakers = ['closed', 'open', 'bypassed', 'tripped'].map((name) =>
    gear.breaker(name, { trip: { consecutiveFailures: 1 }, openMs: 600_000 }),
  );
  const limiter = gear.limiter('api', yearly(10));
  await gear.ready();
  await expect(breakers[1].execute(() => Promise.reject(new Error('down')))).rejects.toThrow('down');
  await admin.breakers.bypass('bypassed');
  await admin.breakers.trip('tripped');
  await admin.limiters.ban('api', 'abuser');
  await limiter.take('abuser');
  await redis.kill();
  await until(() => degraded.length > 0);

  const outcomes = await Promise.all(breakers.map(async (breaker) => [breaker.name, await outcome(breaker)]));
  expect(Object.fromEntries(outcomes)).toEqual({ ...expected, tripped: 'CIRCUIT_OPEN' });
  expect(await limiter.take('abuser')).toMatchObject({ reason: 'blocked', degraded: true });
});

test('patches and overrides outlast Redis in a running replica, and one that never reached it knows none', async () => {
  const redis = await ownRedis();
  const [gear, other] = await connectFleet(2, { redis: redis.url, namespace: 'sg' });
  const [limiter] = [gear, other].map((each) => each.limiter('api', yearly(10)));
  for (let round = 0; round < 2; round++) await Promise.all([gear.ready(), other.ready()]);
  await createAdmin(gear).limiters.patch('api', { options: { limit: 6 } });
  await createAdmin(gear).limiters.override('api', 'vip', { limits: { default: { limit: 100 } } });
  await limiter.take('vip');
  await redis.kill();

  expect([await limiter.take('user'), await limiter.take('vip')]).toMatchObject([{ limit: 6 }, { limit: 100 }]);
  const newcomer = createSwitchgear({ redis: redis.url });
  onTestFinished(() => newcomer.close());
  expect(await newcomer.limiter('api', yearly(10)).take('vip')).toMatchObject({ limit: 10, degraded: true });
});
