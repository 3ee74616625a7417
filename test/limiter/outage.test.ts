import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { connect, connectFleet, recordEvents, testClock } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { ALGORITHMS, admitted, HOUR } from './timeline.js';

const hourly = { algorithm: 'fixed-window', limit: 10, windowMs: HOUR };

/** Replicas that have counted each other, and a switch for their way to Redis. */
async function fleetOf(count, options) {
  const [proxy, clock] = [await startProxy(), testClock()];
  const gears = await connectFleet(count, { redis: proxy.url, clock });
  const limiters = gears.map((gear) => gear.limiter('api', options));
  for (let round = 0; round < 2; round++) await Promise.all(gears.map((gear) => gear.ready()));
  const after = async (event, action) => {
    const heard = gears.map((gear) => recordEvents(gear, event));
    action();
    await until(() => heard.every((events) => events.length > 0));
  };
  const cut = () =>
    after('degraded', () => {
      proxy.blackHole();
      proxy.dropConnections();
    });
  return { gears, limiters, limiter: limiters[0], clock, cut, mend: () => after('recovered', () => proxy.restore()) };
}

test.each(ALGORITHMS)(
  '4 replicas each admit their share of a %s, and keep it spent across outages',
  async (algorithm) => {
    const { limiters, limiter, cut, mend } = await fleetOf(4, { ...hourly, algorithm });
    await cut();
    expect(await limiter.peek('user')).toMatchObject({ degraded: true, limit: 3 });
    expect(await admitted(limiters, 100)).toBe(12);
    await mend();
    expect(await limiter.peek('user')).toMatchObject({ degraded: false, remaining: 10 });
    await cut();
    expect(await admitted(limiters, 100)).toBe(0);
  },
);

test('a cost above the share is store-unavailable, and one above the limit is still too costly', async () => {
  const { limiter, cut } = await fleetOf(2, hourly);
  await cut();
  expect(await limiter.take('user', { cost: 6 })).toMatchObject({ allowed: false, reason: 'store-unavailable' });
  expect(await limiter.take('user', { cost: 11 })).toMatchObject({ allowed: false, reason: 'cost' });
});

test("'deny' admits nothing", async () => {
  const { limiter, cut } = await fleetOf(1, { ...hourly, whenRedisDown: 'deny' });
  await cut();
  expect(await limiter.take('user')).toMatchObject({ allowed: false, reason: 'store-unavailable', retryAfterMs: null });
  await expect(limiter.for('user').execute(() => 1)).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
  await expect(limiter.reset('user')).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
});

test("'allow' admits everything but a ban, even on a replica that the subject never called", async () => {
  const { gears, limiters, cut } = await fleetOf(2, { ...hourly, whenRedisDown: 'allow' });
  await createAdmin(gears[0]).limiters.ban('api', 'abuser');
  await gears[1].ready();
  await cut();
  expect(await admitted(limiters, 100)).toBe(100);
  expect(await limiters[1].take('abuser')).toMatchObject({ allowed: false, reason: 'blocked', degraded: true });
});

test('a refusal that Redis gave stands until it would have ended, for calls as costly', async () => {
  const { limiter, clock, cut } = await fleetOf(1, hourly);
  await limiter.take('user', { cost: 8 });
  await limiter.take('user', { cost: 3 });
  await cut();
  clock.advance(HOUR - 1);
  expect(await limiter.take('user', { cost: 3 })).toMatchObject({ allowed: false, retryAfterMs: 1, degraded: true });
  expect((await limiter.take('user', { cost: 2 })).allowed).toBe(true);
  clock.advance(1);
  expect((await limiter.take('user', { cost: 3 })).allowed).toBe(true);
});

test('settling a decision made during an outage credits nothing in Redis', async () => {
  const { limiter, cut, mend } = await fleetOf(1, hourly);
  await limiter.take('user', { cost: 6 });
  await cut();
  const decision = await limiter.take('user', { cost: 4 });
  await mend();
  await limiter.settle(decision, 0);
  expect((await limiter.peek('user')).remaining).toBe(4);
});

test('the memory for outages is bounded in bytes: long subjects push out the oldest sooner', async () => {
  const limiter = (await connect({ redis: 'memory' })).limiter('api', hourly);
  const subject = (index) => `${index}${'\u{1F511}'.repeat(500)}`;
  // 6 KB each once encoded, so 48 MB in all.
  for (let index = 0; index < 8000; index++) await limiter.take(subject(index));
  const [oldest, newest] = [await limiter.peek(subject(0)), await limiter.peek(subject(7999))];
  expect([oldest.remaining, newest.remaining]).toEqual([10, 9]);
});
