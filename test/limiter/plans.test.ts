import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { connect, rawRedis, sharedStores, stores, testClock, uniqueNamespace } from '../support/gear.js';
import { outageSwitch, startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { heat, WINDOW } from './cached.js';
import { ALGORITHMS, HOUR } from './timeline.js';

const of = (limit) => ({ default: { limit } });
const plans = { free: {}, pro: of(50), 'Süper; plan=|': of(70) };
const hourly = { algorithm: 'fixed-window', limit: 5, windowMs: HOUR, plans };

describe.each(stores)('on $name', (store) => {
  test.each(ALGORITHMS)(
    '%s: a plan sets the limits, keeps what was spent, and lies under limits',
    async (algorithm) => {
      const api = (await store.connect({ clock: testClock() })).limiter('api', { ...hourly, algorithm });
      expect(await api.take('u', { cost: 4, plan: 'free' })).toMatchObject({ limit: 5, remaining: 1 });
      expect(await api.take('u', { plan: 'pro' })).toMatchObject({ limit: 50, remaining: 45 });
      expect(await api.peek('u', { plan: 'pro' })).toMatchObject({ limit: 50, remaining: 45 });
      expect(await api.take('u')).toMatchObject({ allowed: false, limit: 5 });
      expect(await api.for('u', { plan: 'pro' }).execute(() => 'ran')).toBe('ran');
      const decision = await api.take('u', { plan: 'pro', limits: { default: { windowMs: 2 * HOUR } } });
      expect(decision.rules.default).toMatchObject({ limit: 50, remaining: 43, windowMs: 2 * HOUR });
      await api.settle(decision, 21);
      expect(await api.peek('u', { plan: 'pro', limits: of(60) })).toMatchObject({ limit: 60, remaining: 33 });
    },
  );

  test('a reservation is paced by its plan', async () => {
    const gear = await store.connect({ clock: testClock() });
    const options = { algorithm: 'token-bucket', limit: 1, windowMs: 1000, burst: 1, plans: { pro: of(10) } };
    const api = gear.limiter('api', options);
    await api.reserve('u', { plan: 'pro' });
    expect(await api.reserve('u', { plan: 'pro' })).toMatchObject({ allowed: true, delayMs: 100 });
  });
});

describe('bad input', () => {
  test.each(['gold', 'toString', '', null, 5])('the plan %j is refused with the known ones', async (plan) => {
    const api = (await connect({ redis: 'memory' })).limiter('api', { ...hourly, plans: { pro: {}, free: {} } });
    const error = { code: 'INVALID_CONFIG', field: 'plan', message: expect.stringContaining('free, pro') };
    await expect(api.take('u', { plan })).rejects.toMatchObject(error);
    expect(() => api.for('u', { plan })).toThrow('free, pro');
    expect(await api.peek('u')).toMatchObject({ remaining: 5 });
  });

  test.each([
    [{ pro: { day: { limit: 1 } } }, 'plans.pro.day'],
    [{ pro: { limit: 1 } }, 'plans.pro.limit'],
    [{ pro: of(-1) }, 'plans.pro.default.limit'],
    [{ pro: { default: { burst: 1 } } }, 'plans.pro.default.burst'],
    [{ pro: 5 }, 'plans.pro'],
    [new Map(), 'plans'],
    [Object.fromEntries(Array.from({ length: 33 }, (_, index) => [index, {}])), 'plans'],
  ])('a bad declaration names its field (%#)', async (bad, field) => {
    const gear = await connect({ redis: 'memory' });
    expect(() => gear.limiter('api', { ...hourly, plans: bad })).toThrow(expect.objectContaining({ field }));
  });

  test('limits that were used before are read again, and checked again if they differ', async () => {
    const api = (await connect({ redis: 'memory' })).limiter('api', hourly);
    const limits = of(7);
    expect(await api.peek('u', { limits })).toMatchObject({ limit: 7 });
    limits.default.limit = 8;
    expect(await api.peek('u', { limits })).toMatchObject({ limit: 8 });
    await api.peek('u', { limits: {} });
    for (const bad of [of('8'), of(null), { default: { limit: 8, limt: undefined } }, new Map([['default', {}]])]) {
      await expect(api.peek('u', { limits: bad })).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
    }
  });
});

describe.each(sharedStores)('an assignment on $name', (store) => {
  async function declare(options) {
    const clock = testClock();
    const gear = await store.connect({ clock });
    const api = gear.limiter('api', options);
    await gear.ready();
    return { api, clock, admin: createAdmin(gear).limiters };
  }

  test.each(ALGORITHMS)(
    "%s: beats the call's plan until it ends, in a batch with other subjects",
    async (algorithm) => {
      const { api, admin, clock } = await declare({ ...hourly, algorithm });
      await admin.assignPlan('api', 'a', { plan: 'Süper; plan=|', forMs: 1000 });
      await admin.assignPlan('api', 'b', { plan: 'free' });
      const takeAll = () => Promise.all([...'abcab'].map((subject) => api.take(subject, { plan: 'pro', cost: 3 })));
      expect((await takeAll()).map(({ allowed, remaining }) => [allowed, remaining])).toEqual([
        [true, 67],
        [true, 2],
        [true, 47],
        [true, 64],
        [false, 2],
      ]);
      expect(await api.take('a', { limits: of(90) })).toMatchObject({ limit: 90 });
      clock.advance(1000);
      await admin.clearPlan('api', 'b');
      expect((await takeAll()).map(({ limit }) => limit)).toEqual([50, 50, 50, 50, 50]);
    },
  );

  test('follows a patch of its plan, also under shadow', async () => {
    const { api, admin } = await declare({ ...hourly, shadow: true });
    await admin.assignPlan('api', 'u', { plan: 'pro' });
    await admin.patch('api', { options: { plans: { pro: of(1) } } });
    expect(await api.take('u')).toMatchObject({ limit: 1, reason: null });
    expect(await api.take('u')).toMatchObject({ allowed: true, reason: 'limit' });
  });

  test("brings its plan's time zone and billing day", async () => {
    const berlin = { default: { limit: 9, timeZone: 'Europe/Berlin', anchorDay: 20 } };
    const { api, admin, clock } = await declare({
      algorithm: 'fixed-window',
      limit: 5,
      period: 'month',
      plans: { berlin },
    });
    await admin.assignPlan('api', 'u', { plan: 'berlin' });
    const resetAfterMs = Date.parse('2027-01-20T00:00+01:00') - clock();
    expect(await api.take('u')).toMatchObject({ limit: 9, resetAfterMs });
  });
});

test('an assignment reaches a cached limiter, which keeps the plans of one subject apart', async () => {
  const gear = await connect();
  const api = gear.limiter('api', { ...WINDOW, plans: { pro: of(2_000_000), none: of(0) } });
  await gear.ready();
  await heat(api, { plan: 'pro' });
  const subject = 'user';
  expect(await api.take(subject, { plan: 'none' })).toMatchObject({ allowed: false });
  await createAdmin(gear).limiters.assignPlan('api', subject, { plan: 'pro' });
  await until(async () => (await api.take(subject, { plan: 'none' })).allowed);
  await heat(api, { plan: 'none' });
  expect(await api.take(subject, { plan: 'none' })).toMatchObject({ allowed: true, limit: 2_000_000 });
  await createAdmin(gear).limiters.clearPlan('api', subject);
  await until(async () => !(await api.take(subject, { plan: 'none' })).allowed);
});

describe('in an outage', () => {
  async function setUp() {
    const [proxy, clock, namespace] = [await startProxy(), testClock(), uniqueNamespace()];
    const other = await connect({ namespace, clock });
    other.limiter('api', hourly);
    await other.ready();
    const start = async (options = {}) => {
      const gear = await connect({ redis: proxy.url, namespace, clock });
      const api = gear.limiter('api', { ...hourly, ...options });
      await gear.ready();
      return { api, ...outageSwitch(proxy, gear) };
    };
    return { admin: createAdmin(other).limiters, clock, namespace, start };
  }

  test.each(['local', 'allow', 'deny'])("'%s': assignments and both overrides hold", async (whenRedisDown) => {
    const { admin, clock, start } = await setUp();
    await admin.assignPlan('api', 'before', { plan: 'pro' });
    await admin.override('api', 'layered', { limits: of(20) });
    await admin.override('api', 'layered', { limits: of(30), forMs: 1000 });
    const { api, cut } = await start({ whenRedisDown });
    await admin.assignPlan('api', 'served', { plan: 'pro', forMs: 1000 });
    await api.take('served');
    await cut();
    const limits = () =>
      Promise.all(['before', 'served', 'layered'].map(async (each) => (await api.take(each, { plan: 'free' })).limit));
    expect(await limits()).toEqual([50, 50, 30]);
    clock.advance(1000);
    expect(await limits()).toEqual([50, 5, 20]);
  });

  test('more assignments than there is room for bans push no ban out', async () => {
    const { admin, namespace, start } = await setUp();
    await admin.ban('api', 'banned');
    await admin.assignPlan('api', 'model', { plan: 'pro' });
    const redis = rawRedis();
    const keyOf = (subject) => `${namespace}:v1:limiter:{api:${subject}}:c`;
    const stored = await redis.get(keyOf('model'));
    const subjects = Array.from({ length: 21_000 }, (_, index) => `s${index}`);
    await redis.mset(subjects.flatMap((subject) => [keyOf(subject), stored]));
    const { api, cut } = await start();
    for (let first = 0; first < subjects.length; first += 500) {
      await Promise.all(subjects.slice(first, first + 500).map((subject) => api.take(subject)));
    }
    await cut();
    expect(await api.take('banned')).toMatchObject({ reason: 'blocked', degraded: true });
    expect(await api.take('s0')).toMatchObject({ limit: 50, degraded: true });
    await redis.unlink(subjects.flatMap((subject) => [keyOf(subject), keyOf(subject).replace(/c$/, 'w')]));
  });
});
