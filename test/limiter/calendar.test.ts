import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { quotaOf } from '../../client/limiter/decision.js';
import { connect, keysOf, rawRedis, sharedStores, stores, testClock, uniqueNamespace } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { frozen, HOUR } from './timeline.js';

const DAY = 24 * HOUR;
const quota = (period, more = {}) => ({ algorithm: 'fixed-window', limit: 2, period, ...more });
const plan = (limits) => ({ limits: { default: limits } });
const time = (text) => Date.parse(`${text}Z`);

/** A rule's options, and when one of its periods begins and ends, in UTC. */
const PERIODS = [
  ['a day', quota('day'), '2027-03-01T00:00', '2027-03-02T00:00'],
  ['23 hours', quota('day', { timeZone: 'America/New_York' }), '2027-03-14T05:00', '2027-03-15T04:00'],
  ['25 hours', quota('day', { timeZone: 'Europe/Berlin' }), '2027-10-30T22:00', '2027-10-31T23:00'],
  ['no midnight', quota('day', { timeZone: 'America/Sao_Paulo' }), '2018-11-04T03:00', '2018-11-05T02:00'],
  ['two midnights', quota('day', { timeZone: 'America/Havana' }), '2023-11-05T04:00', '2023-11-06T05:00'],
  ['half an hour lost', quota('day', { timeZone: 'Australia/Lord_Howe' }), '2023-09-30T13:30', '2023-10-01T13:00'],
  ['before a skipped day', quota('day', { timeZone: 'Pacific/Apia' }), '2011-12-29T10:00', '2011-12-30T10:00'],
  ['a week from Monday', quota('week', { timeZone: 'Asia/Kathmandu' }), '2026-12-27T18:15', '2027-01-03T18:15'],
  ['a leap February', quota('month'), '2028-02-01T00:00', '2028-03-01T00:00'],
  ['into a short month', quota('month', { anchorDay: 31 }), '2027-01-31T00:00', '2027-02-28T00:00'],
  ['out of a leap month', quota('month', { anchorDay: 30 }), '2028-02-29T00:00', '2028-03-30T00:00'],
  [
    'over New Year',
    quota('month', { anchorDay: 15, timeZone: 'Pacific/Kiritimati' }),
    '2026-12-14T10:00',
    '2027-01-14T10:00',
  ],
];

describe.each(stores)('on $name', ({ connect }) => {
  test.each(PERIODS)('a period runs from its first millisecond to its last: %s', async (_, options, from, to) => {
    const { limiter, clock } = await frozen(connect, options);
    const [start, end] = [time(from), time(to)];
    clock.set(start - 1);
    expect(await limiter.take('u', { cost: 2 })).toMatchObject({ allowed: true, resetAfterMs: 1 });
    clock.set(start);
    expect((await limiter.take('u', { cost: 2 })).rules.default).toMatchObject({
      resetAfterMs: end - start,
      windowMs: end - start,
    });
    clock.set(end - 1);
    expect(await limiter.take('u')).toMatchObject({ allowed: false, retryAfterMs: 1, degraded: false });
    clock.set(end);
    expect(await limiter.take('u')).toMatchObject({ allowed: true, remaining: 1 });
  });

  test('each call may bring its zone and billing day, and a change of them gives no fresh quota', async () => {
    const { limiter, clock } = await frozen(connect, quota('month'));
    const tokyo = plan({ timeZone: 'Asia/Tokyo', anchorDay: 20 });
    clock.set(time('2027-05-10T15:00'));
    const decision = await limiter.take('u', { cost: 2, ...tokyo });
    expect(quotaOf(decision, 'default')).toEqual({ remaining: 0, moreAfterMs: 9 * DAY });
    expect(await limiter.take('u', plan({ anchorDay: 10 }))).toMatchObject({ allowed: false, retryAfterMs: 9 * DAY });
    clock.set(time('2027-05-20T00:00'));
    expect(await limiter.take('u', plan({ anchorDay: 10 }))).toMatchObject({ allowed: true, resetAfterMs: 21 * DAY });
  });

  test.each([
    ['month', { anchorDay: 3 }, '2027-06-01T00:00', '2027-07-03T00:00'],
    ['month', { anchorDay: 20 }, '2027-06-01T00:00', '2027-06-20T00:00'],
    ['day', { timeZone: 'America/New_York' }, '2027-05-11T00:00', '2027-05-12T04:00'],
    ['day', { timeZone: 'Europe/Berlin' }, '2027-05-11T00:00', '2027-05-11T22:00'],
  ])('a remainder under half a %s joins the next one: %o', async (period, change, from, to) => {
    const { limiter, clock } = await frozen(connect, quota(period));
    clock.set(time('2027-05-10T12:00'));
    await limiter.take('u', { cost: 2 });
    clock.set(time(from) + HOUR);
    expect((await limiter.take('u', { cost: 2, ...plan(change) })).allowed).toBe(true);
    clock.set(time(to) - 1);
    expect(await limiter.take('u', plan(change))).toMatchObject({ allowed: false, retryAfterMs: 1 });
    clock.set(time(to));
    expect((await limiter.take('u', plan(change))).remaining).toBe(1);
  });

  test('limits and costs are exact up to 10^12, and a refund stays in its period', async () => {
    const { limiter, clock } = await frozen(connect, quota('day', { limit: 1e12 }));
    const left = async () => (await limiter.peek('u', { cost: 0 })).remaining;
    await limiter.settle(await limiter.take('u', { cost: 1e12 }), 999_999_999_997);
    const last = await limiter.take('u', { cost: 2 });
    expect(await left()).toBe(1);
    await expect(limiter.take('u', { cost: 1e12 + 1 })).rejects.toMatchObject({ field: 'cost' });
    clock.advance(DAY);
    await limiter.take('u', { cost: 5e11 });
    await limiter.settle(last, 0);
    expect(await left()).toBe(5e11);
  });

  test('a clock that steps back creates no quota', async () => {
    const { limiter, clock } = await frozen(connect, quota('day'));
    clock.set(time('2027-05-10T00:00'));
    await limiter.take('u', { cost: 2 });
    clock.advance(-1000);
    expect(await limiter.take('u')).toMatchObject({ allowed: false, retryAfterMs: DAY + 1000 });
    clock.advance(-100 * DAY);
    expect(await limiter.take('u')).toMatchObject({ allowed: false, retryAfterMs: 1000 });
  });

  test('it is charged with other rules or not at all, for each member, and under shadow too', async () => {
    const second = { algorithm: 'token-bucket', limit: 10, windowMs: 1000 };
    const { limiter } = await frozen(connect, {
      rules: { second, seat: quota('week', { perMember: true }) },
      shadow: true,
    });
    const take = (member) => limiter.take('acme', { member, cost: 2 });
    await take('ann');
    expect(await take('ann')).toMatchObject({ allowed: true, reason: 'limit', rules: { second: { remaining: 8 } } });
    expect((await take('bo')).reason).toBe(null);
    await limiter.reset('acme');
    expect((await take('ann')).reason).toBe(null);
  });
});

describe.each(sharedStores)('on $name', ({ connect }) => {
  test("the script's clock picks the period, however far it is from the time at which the call was made", async () => {
    const { limiter, clock } = await frozen(connect, quota('day'));
    await limiter.peek('u');
    const taking = limiter.take('u');
    clock.set(time('2031-07-04T23:00'));
    const decision = await taking;
    expect(decision).toMatchObject({ remaining: 1, resetAfterMs: HOUR, degraded: false });
    const settling = limiter.settle(decision, 3);
    clock.set(time('2032-07-04T22:00'));
    await settling;
    expect(await limiter.take('u')).toMatchObject({ allowed: false, retryAfterMs: 2 * HOUR });
  });

  test("operators see the subject's own calendar, and can patch and override the quota", async () => {
    const { limiter, gear, clock } = await frozen(connect, quota('month'));
    const { limiters } = createAdmin(gear);
    clock.set(time('2027-02-10T00:00'));
    await Promise.all([limiter.take('u', plan({ timeZone: 'Asia/Tokyo', anchorDay: 20 })), gear.ready()]);
    expect((await limiters.get('api')).rules.default).toMatchObject({ period: 'month', windowMs: 28 * DAY });
    expect((await limiters.usage('api', 'u')).limits).toEqual({
      default: { limit: 2, period: 'month', timeZone: 'Asia/Tokyo', anchorDay: 20, windowMs: 31 * DAY },
    });

    await limiters.patch('api', { options: { limit: 5e11, anchorDay: 11 } });
    expect(await limiter.take('new')).toMatchObject({ limit: 5e11, resetAfterMs: DAY });
    await limiters.override('api', 'u', plan({ limit: 1e12 }));
    expect((await limiter.take('u')).remaining).toBe(1e12 - 2);
    await expect(limiters.patch('api', { options: { windowMs: DAY } })).rejects.toThrow('cannot be used with period');
    await expect(limiters.override('api', 'u', plan({ windowMs: DAY }))).rejects.toThrow('cannot be used with period');
    await expect(limiters.override('api', 'u', plan({ timeZone: 'UTC' }))).rejects.toThrow('not a known field');
  });
});

test("on Redis's own clock, the key outlives its period by the next one", async () => {
  const namespace = uniqueNamespace();
  const { resetAfterMs } = await (await connect({ namespace })).limiter('api', quota('month')).take('u');
  const key = `${namespace}:v1:limiter:{api:u}:qm`;
  expect(await keysOf(namespace)).toContain(key);
  expect(new Date((await rawRedis().getBuffer(key)).readIntLE(10, 6)).toISOString()).toMatch(/-01T00:00:00.000Z$/);
  const livesMs = resetAfterMs + 31 * DAY;
  expect(await rawRedis().pttl(key)).toSatisfy((ttl) => ttl <= livesMs + 1000 && ttl > livesMs - 60_000);
});

test.each([
  ['local', { allowed: false, retryAfterMs: 15 * HOUR }],
  ['allow', { allowed: true }],
  ['deny', { allowed: false, reason: 'store-unavailable' }],
])('a quota while Redis is down, under %s', async (whenRedisDown, expected) => {
  const proxy = await startProxy(redisUrl());
  const gear = await connect({ redis: proxy.url, clock: testClock(time('2027-02-28T09:00')), whenRedisDown });
  const limiter = gear.limiter('api', quota('month'));
  await proxy.close();
  await limiter.take('u', { cost: 2 });
  expect(await limiter.take('u')).toMatchObject({
    ...expected,
    degraded: true,
    rules: { default: { windowMs: 28 * DAY } },
  });
});

test('a joined period holds in an outage', async () => {
  const proxy = await startProxy(redisUrl());
  const clock = testClock(time('2027-05-10T00:00'));
  const limiter = (await connect({ redis: proxy.url, clock })).limiter('api', quota('month'));
  await limiter.take('u');
  clock.set(time('2027-06-01T00:00'));
  await limiter.take('u', { cost: 2, ...plan({ anchorDay: 3 }) });
  await proxy.close();
  clock.set(time('2027-06-04T00:00'));
  const decision = await limiter.take('u', plan({ anchorDay: 3 }));
  expect(decision).toMatchObject({ allowed: false, degraded: true, retryAfterMs: 29 * DAY });
});

test('options that cannot work name their field', async () => {
  const gear = await connect({ redis: 'memory' });
  const bucket = { algorithm: 'token-bucket', limit: 1, windowMs: 1000 };
  for (const [options, field] of [
    [quota('day', { timeZone: 'Mars/Olympus' }), 'timeZone'],
    [quota('day', { timeZone: '+02:00' }), 'timeZone'],
    ...['BST', 'ist', 'CST', 'EST', 'PST', 'CET'].map((timeZone) => [quota('day', { timeZone }), 'timeZone']),
    [quota('year'), 'period'],
    [quota('day', { windowMs: DAY }), 'windowMs'],
    [quota('day', { align: 'clock' }), 'align'],
    [quota('week', { anchorDay: 2 }), 'anchorDay'],
    [quota('month', { anchorDay: 32 }), 'anchorDay'],
    [quota('day', { algorithm: 'sliding-log' }), 'period'],
    [quota('day', { limit: 1e12 + 1 }), 'limit'],
    [quota(undefined), 'windowMs'],
    [{ ...bucket, timeZone: 'UTC' }, 'timeZone'],
    [{ rules: { a: quota('day'), b: { ...bucket, limit: 2e9 } } }, 'rules.b.limit'],
  ]) {
    expect(() => gear.limiter('bad', options)).toThrow(expect.objectContaining({ code: 'INVALID_CONFIG', field }));
  }
  await expect(gear.limiter('api', quota('day')).take('u', plan({ timeZone: '' }))).rejects.toMatchObject({
    field: 'limits.default.timeZone',
  });
});
