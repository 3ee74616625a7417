import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { connect, connectFleet, recordEvents, sharedStores, stores, testClock } from '../support/gear.js';
import { outageSwitch, startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { admitted, frozen, HOUR } from './timeline.js';

const hourly = { algorithm: 'fixed-window', limit: 10, windowMs: HOUR, warnAt: 0.8 };
const RULES = [
  hourly,
  { ...hourly, algorithm: 'sliding-log' },
  { algorithm: 'fixed-window', limit: 10, period: 'day', warnAt: 0.8 },
];
const crossing = (used, limit = 10) => ({ name: 'api', subject: 'user', rule: 'default', used, limit });

async function fleetOf(connectFleet, options, given = {}) {
  const gears = await connectFleet(3, { clock: testClock(), ...given });
  const events = [];
  for (const gear of gears) gear.on('threshold', (event) => events.push(event));
  const limiters = gears.map((gear) => gear.limiter('api', options));
  for (let round = 0; round < 2; round++) await Promise.all(gears.map((gear) => gear.ready()));
  return { gears, events, limiters, limiter: limiters[0] };
}

describe.each(stores)('on $name', ({ connect }) => {
  async function watched(options) {
    const { clock, gear, limiter } = await frozen(connect, options);
    return { clock, limiter, events: recordEvents(gear, 'threshold') };
  }

  test.each(RULES)('%o warns once in a window, even if a refund dips below', async (rule) => {
    const { clock, limiter, events } = await watched(rule);
    await limiter.take('user', { cost: 7 });
    await limiter.peek('user');
    await limiter.take('user', { cost: 4 });
    expect(events).toEqual([]);
    await limiter.settle(await limiter.take('user'), 0);
    expect(events).toStrictEqual([crossing(8)]);
    clock.advance(HOUR - 1);
    expect(await admitted([limiter], 5)).toBe(3);
    expect(events).toHaveLength(1);

    clock.advance(24 * HOUR);
    await limiter.take('user', { cost: 9 });
    await limiter.reset('user');
    await limiter.take('user', { cost: 10 });
    expect(events).toEqual([crossing(8), crossing(9), crossing(10)]);
  });

  test.each(RULES)('an overrun of %o warns', async (rule) => {
    const { limiter, events } = await watched(rule);
    const [first, second] = [await limiter.take('user'), await limiter.take('user')];
    await limiter.settle(first, 11);
    await limiter.settle(second, 2);
    expect(events).toEqual([crossing(12)]);
  });

  test("it is a part of the call's own limit, and a higher limit warns again", async () => {
    const { limiter, events } = await watched({ ...hourly, warnAt: 0.07 });
    for (const limit of [100, 50, 200]) {
      await admitted([limiter], 7, () => limiter.take('user', { limits: { default: { limit } } }));
    }
    expect(events).toEqual([crossing(7, 100), crossing(15, 200)]);
  });

  test('each rule and each member warns apart, under shadow too', async () => {
    const rules = { all: hourly, each: { ...hourly, limit: 5, perMember: true } };
    const { limiter, events } = await watched({ rules, shadow: true });
    for (const member of ['ann@a.example', 'bo']) await limiter.take('user', { member, cost: 4 });
    expect(events).toStrictEqual([
      { ...crossing(4, 5), rule: 'each', member: 'ann@a.example' },
      { ...crossing(8), rule: 'all' },
      { ...crossing(4, 5), rule: 'each', member: 'bo' },
    ]);
  });
});

describe.each(sharedStores)('a fleet on $name', ({ connectFleet }) => {
  test('one replica warns, whichever crosses', async () => {
    const { limiters, events } = await fleetOf(connectFleet, { ...hourly, limit: 100 });
    expect(await admitted(limiters, 150)).toBe(100);
    expect(events).toEqual([crossing(80, 100)]);
  });

  test("it follows the call's plan, and an assigned one", async () => {
    const plans = { pro: { default: { limit: 20 } }, max: { default: { limit: 50 } } };
    const { gears, limiter, events } = await fleetOf(connectFleet, { ...hourly, plans });
    const take = () => limiter.take('user', { plan: 'pro' });
    await admitted([limiter], 20, take);
    await createAdmin(gears[0]).limiters.assignPlan('api', 'user', { plan: 'max' });
    await limiter.settle(await take(), 25);
    expect(events).toEqual([crossing(16, 20), crossing(45, 50)]);
  });

  test('a patch adds it, and an override moves it', async () => {
    const { gears, limiter, events } = await fleetOf(connectFleet, { ...hourly, warnAt: undefined });
    const admin = createAdmin(gears[0]);
    await limiter.take('user', { cost: 6 });
    const { rules } = await admin.limiters.patch('api', { options: { warnAt: 0.5 } });
    expect(rules.default.warnAt).toBe(0.5);
    await gears[0].ready();
    await limiter.take('user');
    await admin.limiters.override('api', 'user', { limits: { default: { limit: 40 } } });
    await admitted([limiter], 30);
    expect(events).toEqual([crossing(7), crossing(20, 40)]);
  });
});

test("a cached limiter's blocks warn once, though unspent tokens go back", async () => {
  const options = { ...hourly, limit: 100_000, warnAt: 0.05, consistency: 'cached' };
  const { gears, limiters, events } = await fleetOf(connectFleet, options);
  for (let round = 0; round < 60; round++) {
    for (let call = 0; call < 100; call++) await limiters[round % 3].take('user');
    if (round % 10 === 9) await Promise.all(gears.map((gear) => gear.flush()));
  }
  expect(events).toMatchObject([{ limit: 100_000 }]);
  expect(events[0].used).toBeGreaterThanOrEqual(5000);
});

test.each([
  ['local', 1],
  ['allow', 0],
  ['deny', 0],
])('in an outage under %s nothing warns, until Redis is charged', async (whenRedisDown, warnings) => {
  const proxy = await startProxy();
  const options = { ...hourly, limit: 100, warnAt: 0.1, whenRedisDown };
  const { gears, limiters, events } = await fleetOf(connectFleet, options, { redis: proxy.url });
  const { cut, mend } = outageSwitch(proxy, ...gears);
  await cut();
  await admitted(limiters, 30);
  expect(events).toEqual([]);
  await mend();
  await Promise.all(gears.map((gear) => gear.flush()));
  await until(() => events.length >= warnings);
  expect(events).toEqual(Array(warnings).fill(crossing(10, 100)));
});

test.each([{ warnAt: 0 }, { warnAt: 80 }, { warnAt: '0.8' }, { algorithm: 'token-bucket' }])(
  '%o is refused',
  async (bad) => {
    const gear = await connect({ redis: 'memory' });
    expect(() => gear.limiter('api', { rules: { day: { ...hourly, ...bad } } })).toThrow('rules.day.warnAt');
  },
);
