import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { ConfigError } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { runtimeOf } from '../../client/fleet/runtime.js';
import { connect, recordEvents, sharedStores, testClock, uniqueNamespace } from '../support/gear.js';
import { outageSwitch, startProxy } from '../support/proxy.js';
import { stall } from '../support/stall.js';
import { until } from '../support/until.js';
import { BUCKET, charged, heat, isFromMemory, LIMIT, sleepAtLeast, WINDOW } from './cached.js';
import { HOUR } from './timeline.js';

/** A cached replica, and a strict one that shows what Redis holds. `own` are options of the cached one's client. */
async function setUp(options, { open = connect, clock = testClock(), ...own } = {}) {
  const shared = { namespace: uniqueNamespace(), clock: clock || undefined };
  const [gear, other] = await Promise.all([open({ ...shared, ...own }), open(shared)]);
  const strict = other.limiter('api', { ...options, consistency: 'strict' });
  await other.ready();
  const limiter = gear.limiter('api', options);
  await gear.ready();
  return { gear, limiter, strict, clock, admin: createAdmin(other) };
}

const MONTH = { algorithm: 'fixed-window', limit: 1e12, period: 'month', consistency: 'cached' };
const rule = ({ consistency: _, ...fields }, more = {}) => ({ ...fields, ...more });
const TWO_RULES = { rules: { calls: rule(WINDOW), tokens: rule(BUCKET) }, consistency: 'cached' };
const MEMBERS = { rules: { all: rule(WINDOW), each: rule(BUCKET, { perMember: true }) }, consistency: 'cached' };

describe.each(sharedStores)('on $name', ({ connect: open }) => {
  test.each([
    ['a window', WINDOW, {}, [1]],
    ['a bucket', BUCKET, { cost: 3 }, [3]],
    ['a calendar quota', MONTH, { cost: 2e7 }, [2e7]],
    ['costs by rule', TWO_RULES, { cost: { tokens: 7 } }, [1, 7]],
    ['a rule that costs nothing', TWO_RULES, { cost: { calls: 0 } }, [0, 1]],
    ['a member', MEMBERS, { member: 'ann' }, [1, 1]],
    ["a call's own limits", { ...WINDOW, limit: 1 }, { limits: { default: { limit: LIMIT } } }, [1]],
  ])('%s: tokens are charged in advance, and close() returns the unspent', async (_, options, take, costs) => {
    const { gear, limiter, strict } = await setUp(options, { open });
    const decisions = await heat(limiter, take);
    expect(decisions.every(({ allowed, degraded }) => allowed && !degraded)).toBe(true);
    const spent = costs.map((cost) => cost * decisions.length);
    for (const [index, used] of (await charged(strict, take)).entries())
      expect(used).toBeGreaterThanOrEqual(spent[index]);
    await gear.close();
    expect(await charged(strict, take)).toEqual(spent);
  });
});

describe('blocks', () => {
  test('a hot subject asks Redis for fewer than 1% of its takes, and every take is counted', async () => {
    const { gear, limiter, admin } = await setUp(WINDOW);
    let asked = 0;
    for (let i = 0; i < 30_000; i++) {
      if (i % 50 === 0) await setImmediate();
      if (!(await isFromMemory(limiter.take('user')))) asked++;
    }
    expect(asked).toBeLessThan(300);
    await gear.close();
    expect((await admin.limiters.get('api')).counters).toMatchObject({ allowed: 30_000, refused: 0, degraded: 0 });
    expect((await admin.limiters.top('api', { by: 'allowed' })).items).toMatchObject([
      { subject: 'user', allowed: 30_000 },
    ]);
  });

  test('what is unspent goes back by itself', async () => {
    const { limiter, strict } = await setUp(WINDOW);
    const { length } = await heat(limiter);
    await sleepAtLeast(250);
    // Its own peek follows its refund on one connection.
    expect(await charged(limiter)).toEqual([length]);
    expect(await charged(strict)).toEqual([length]);
  });

  test('a quiet subject takes nothing in advance', async () => {
    const { limiter } = await setUp(WINDOW);
    for (let taken = 1; taken <= 14; taken++) {
      expect(await limiter.take('user')).toMatchObject({ remaining: LIMIT - taken });
      expect(await charged(limiter)).toEqual([taken]);
      await sleepAtLeast(25);
    }
  });

  test('a block is renewed before it runs out', async () => {
    const { limiter } = await setUp(WINDOW);
    // More takes in a row than any one block holds at this rate.
    let streak = 0;
    const paced = async () => {
      for (let i = 0; i < 20; i++) streak = (await isFromMemory(limiter.take('user'))) ? streak + 1 : 0;
      return streak >= 600;
    };
    await until(paced, '600 takes in a row from memory');
  });

  test("a window's tokens are not spent after it ends", async () => {
    const { gear, limiter, strict, clock } = await setUp({ ...WINDOW, windowMs: 50 });
    await heat(limiter);
    clock.advance(50);
    expect(await isFromMemory(limiter.take('user'))).toBe(false);
    await gear.close();
    expect(await charged(strict)).toEqual([1]);
  });

  test.each([
    ['stalls', () => stall(250)],
    ['is on a machine that is suspended', () => vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 250)],
  ])('a process that %s spends no old token, though no timer has run', async (_, freeze) => {
    onTestFinished(() => vi.restoreAllMocks());
    const { limiter } = await setUp(WINDOW);
    await heat(limiter);
    freeze();
    expect(await isFromMemory(limiter.take('user'))).toBe(false);
  });

  test.each(['close', 'flush'])('%s() also returns a block that is still on its way', async (end) => {
    const { gear, limiter, strict } = await setUp(WINDOW);
    // Enough to learn what remains, and too few for a block.
    for (let i = 0; i < 8; i++) await limiter.take('user');
    await Promise.all([...Array.from({ length: 50 }, () => limiter.take('user')), gear[end]()]);
    expect(await charged(strict)).toEqual([58]);
  });

  test('flush() returns what is unspent, and caching goes on afterwards', async () => {
    const { gear, limiter, strict } = await setUp(BUCKET);
    let taken = 0;
    for (let invocation = 0; invocation < 3; invocation++) {
      taken += (await heat(limiter)).length;
      await gear.flush();
      expect(await charged(strict)).toEqual([taken]);
    }
  });

  test.each([
    ['allowed', LIMIT, {}],
    ['refused', 0, {}],
    ['willing to wait', LIMIT, { maxWaitMs: 1000 }],
  ])('a loop of takes that are %s lets the event loop turn', async (_, limit, options) => {
    const { limiter } = await setUp({ ...WINDOW, limit });
    await heat(limiter);
    await setImmediate();
    let turned = false;
    void setImmediate().then(() => {
      turned = true;
    });
    await limiter.take('user', options);
    stall(10);
    await limiter.take('user', options);
    expect(turned).toBe(true);
  });

  test.each([
    ['its own blocks', WINDOW, {}, {}],
    ["another member's blocks", MEMBERS, { member: 'ann' }, { member: 'bob' }],
  ])('a waiting take that lacks only the tokens in %s gets them', async (_, options, hot, large) => {
    const { limiter } = await setUp(options);
    const { length } = await heat(limiter, hot);
    // This opens a batch of takes, which then reaches Redis before the refund.
    void limiter.take('someone else', hot);
    const take = { ...large, cost: LIMIT - length, maxWaitMs: 20_000 };
    expect(await limiter.take('user', take)).toMatchObject({ allowed: true, remaining: 0 });
    expect(await limiter.take('user', large)).toMatchObject({ allowed: false, retryAfterMs: HOUR });
  });

  test('blocks do not shorten the wait of a take that they are no help to', async () => {
    const { limiter } = await setUp({ rules: { each: rule(WINDOW, { perMember: true }) }, consistency: 'cached' });
    await limiter.take('user', { member: 'bob', cost: LIMIT });
    await heat(limiter, { member: 'ann' });
    expect(await limiter.take('user', { member: 'bob' })).toMatchObject({ retryAfterMs: HOUR });
  });

  test('an overrun past the limit refuses the next take', async () => {
    const { limiter } = await setUp(WINDOW);
    await limiter.settle((await heat(limiter)).at(-1), LIMIT + 1);
    expect(await limiter.take('user')).toMatchObject({ allowed: false, remaining: 0 });
  });

  test('members and limits each have their own tokens', async () => {
    const { limiter } = await setUp(MEMBERS);
    await heat(limiter, { member: 'ann' });
    expect(await limiter.take('user', { member: 'bob' })).toMatchObject({ rules: { each: { remaining: LIMIT - 1 } } });
    expect(await limiter.take('user', { member: 'ann', limits: { all: { limit: 1 } } })).toMatchObject({
      allowed: false,
    });
  });

  test('a flood of subjects is not all remembered, and a hot one is cached after it', async () => {
    const { limiter } = await setUp({ ...WINDOW, limit: 0 });
    await Promise.all(Array.from({ length: 10_000 }, (_, i) => limiter.take(i)).concat(limiter.take('user')));
    expect(await isFromMemory(limiter.take('user'))).toBe(false);
    await until(() => isFromMemory(limiter.take('user')));
  });

  test('one replica admits exactly what a strict limiter would, whatever the cost and the timing', async () => {
    const clock = testClock();
    const gear = await connect({ clock });
    const steps = fc.array(fc.record({ ms: fc.nat(700), takes: fc.nat(150) }), { minLength: 2, maxLength: 5 });
    let run = 0;
    const limiter = gear.limiter('api', { ...WINDOW, limit: 200, windowMs: 1000, align: 'clock' });
    const property = fc.asyncProperty(steps, fc.integer({ min: 1, max: 3 }), async (timeline, cost) => {
      const subject = run++;
      const windows = new Map();
      for (const { ms, takes } of timeline) {
        clock.advance(ms);
        const window = windows.get(Math.floor(clock() / 1000)) ?? { asked: 0, admitted: 0 };
        windows.set(Math.floor(clock() / 1000), window);
        window.asked += takes;
        for (let i = 0; i < takes; i++) if ((await limiter.take(subject, { cost })).allowed) window.admitted++;
      }
      for (const { asked, admitted } of windows.values())
        expect(admitted).toBe(Math.min(asked, Math.floor(200 / cost)));
    });
    await fc.assert(property, { seed: 15, numRuns: 15 });
  });
});

describe('refusals', () => {
  const fromMemory = async (limiter, options) => (await heat(limiter, options, 1)).at(-1);

  test('a refusal is repeated until its retry time, and is counted and emitted each time', async () => {
    const { gear, limiter, clock } = await setUp({ ...WINDOW, limit: 1, windowMs: 100 });
    const events = recordEvents(gear, 'refused');
    await limiter.take('user');
    clock.advance(60);
    const { length } = await heat(limiter);
    expect(events).toHaveLength(length);
    clock.advance(39);
    expect(await fromMemory(limiter)).toMatchObject({
      reason: 'limit',
      retryAfterMs: 1,
      resetAfterMs: 1,
      remaining: 0,
    });
    clock.advance(1);
    expect(await limiter.take('user')).toMatchObject({ allowed: true });
  });

  test('one refusal is enough, even of a quiet subject', async () => {
    const { limiter } = await setUp({ ...WINDOW, limit: 0 });
    let subject = 0;
    await until(async () => {
      await limiter.take(++subject);
      return isFromMemory(limiter.take(subject));
    });
  });

  test('a refusal that was on its way during a reset is not remembered', async () => {
    const { limiter } = await setUp({ ...WINDOW, limit: 1 });
    await limiter.take('user');
    const [refused] = await Promise.all([limiter.take('user'), limiter.reset('user')]);
    expect(refused).toMatchObject({ allowed: false });
    expect(await limiter.take('user')).toMatchObject({ allowed: true });
  });

  test('a refusal is not repeated for a cheaper take, nor for one that can never pass', async () => {
    const { limiter } = await setUp({ ...WINDOW, limit: 5 });
    await limiter.take('user', { cost: 3 });
    expect(await fromMemory(limiter, { cost: 3 })).toMatchObject({ reason: 'limit', remaining: 2 });
    expect(await limiter.take('user', { cost: 6 })).toMatchObject({ reason: 'cost', retryAfterMs: null });
    expect(await limiter.take('user', { cost: 2 })).toMatchObject({ allowed: true });
  });

  test('a costlier take is told of the rule that holds it up longest', async () => {
    const rules = { second: rule(WINDOW, { limit: 1, windowMs: 1000 }), tokens: rule(WINDOW, { limit: 100 }) };
    const { limiter } = await setUp({ rules, consistency: 'cached' });
    await limiter.take('user', { cost: { tokens: 50 } });
    expect(await fromMemory(limiter)).toMatchObject({ rule: 'second', retryAfterMs: 1000 });
    expect(await limiter.take('user', { cost: { tokens: 60 } })).toMatchObject({ rule: 'tokens', retryAfterMs: HOUR });
  });

  test('an empty bucket sends Redis only as many takes as it has gained tokens', async () => {
    const { limiter, clock } = await setUp({ ...BUCKET, limit: 100, windowMs: 1000, burst: 5 });
    await until(async () => {
      await limiter.take('user', { cost: 5 });
      await fromMemory(limiter);
      clock.advance(35);
      const takes = Array.from({ length: 50 }, () => limiter.take('user'));
      const asked = (await Promise.all(takes.map(isFromMemory))).filter((memory) => !memory).length;
      const waits = (await Promise.all(takes)).map(({ retryAfterMs }) => retryAfterMs);
      expect(waits).toEqual([0, 0, 0, ...Array(47).fill(5)]);
      clock.advance(1000);
      // A stall outlasts the refusal, and then all of them ask.
      return asked === 3;
    });
  });

  test('under shadow, a repeated refusal lets the call through, and a ban does not', async () => {
    const { limiter, admin } = await setUp({ ...WINDOW, limit: 1, shadow: true });
    expect(await fromMemory(limiter)).toMatchObject({ allowed: true, reason: 'limit', retryAfterMs: 0 });
    await admin.limiters.ban('api', 'user');
    await until(async () => !(await limiter.take('user')).allowed);
    expect(await fromMemory(limiter)).toMatchObject({ allowed: false, reason: 'blocked', retryAfterMs: null });
  });

  test("this replica's own refund or reset ends a refusal at once", async () => {
    const { limiter } = await setUp({ ...WINDOW, limit: 1 });
    const first = await limiter.take('user');
    for (const makeRoom of [() => limiter.settle(first, 0), () => limiter.reset('user')]) {
      expect(await fromMemory(limiter)).toMatchObject({ allowed: false });
      await makeRoom();
      expect(await limiter.take('user')).toMatchObject({ allowed: true });
    }
  });
});

describe("an operator's change", () => {
  const changes = [
    ['ban', LIMIT, ({ admin }) => admin.limiters.ban('api', 'user'), 'control', 'blocked'],
    [
      'override',
      LIMIT,
      ({ admin }) => admin.limiters.override('api', 'user', { limits: { default: { limit: 1 } } }),
      'control',
      'limit',
    ],
    ['reset', 1, ({ strict }) => strict.reset('user'), 'reset', null],
    ['patch', LIMIT, ({ admin }) => admin.limiters.patch('api', { options: { limit: 1 } }), 'patched', 'limit'],
  ];

  test.each(changes)('a %s takes effect as it is heard', async (_, limit, change, event, reason) => {
    const fleet = await setUp({ ...WINDOW, limit });
    const { messages, registry } = runtimeOf(fleet.gear);
    const onHearing = new Promise((resolve) => {
      (event === 'patched' ? registry : messages).once(event, () => resolve(fleet.limiter.take('user')));
    });
    await heat(fleet.limiter);
    await change(fleet);
    expect(await onHearing).toMatchObject({ reason });
  });

  test("a reset is announced when its members' usage is gone too", async () => {
    const options = { rules: { each: rule(WINDOW, { limit: 1, perMember: true }) }, consistency: 'cached' };
    const [namespace, proxy] = [uniqueNamespace(), await startProxy()];
    const [gear, other] = await Promise.all([connect({ namespace }), connect({ namespace, redis: proxy.url })]);
    const [limiter, far] = [gear, other].map((each) => each.limiter('api', options));
    await Promise.all([gear.ready(), other.ready()]);
    await limiter.take('user', { member: 'ann' });
    const onHearing = [];
    runtimeOf(gear).messages.on('reset', () => onHearing.push(limiter.take('user', { member: 'ann' })));
    // The first take then reaches Redis between the reset's steps.
    proxy.delay(20);
    await far.reset('user');
    await until(async () => (await Promise.all(onHearing)).some(({ allowed }) => allowed));
  });

  test.each(changes.slice(0, 3))(
    'with messages lost, a %s takes effect within 250 ms',
    async (_, limit, change, __, reason) => {
      const proxy = await startProxy();
      const fleet = await setUp({ ...WINDOW, limit }, { redis: proxy.url, clock: null });
      proxy.dropSubscriberTraffic();
      await heat(fleet.limiter);
      await change(fleet);
      await sleepAtLeast(250);
      expect(await fleet.limiter.take('user')).toMatchObject({ reason });
    },
  );

  test('with messages lost, a patch does not wait for the heartbeat, even on an idle replica', async () => {
    const proxy = await startProxy();
    const { gear, limiter, admin } = await setUp(WINDOW, { redis: proxy.url });
    proxy.dropSubscriberTraffic();
    // Only a check for patches is left to bring one.
    const { heartbeat } = runtimeOf(gear);
    const [beat, check] = [heartbeat.beat.bind(heartbeat), heartbeat.checkPatches.bind(heartbeat)];
    heartbeat.beat = async () => undefined;
    heartbeat.checkPatches = () => {
      heartbeat.beat = beat;
      return check();
    };
    await admin.limiters.patch('api', { options: { limit: 1 } });
    await until(async () => (await limiter.peek('user')).limit === 1);
  });

  test('a ban or an override that lapses ends on time', async () => {
    const { limiter, admin, clock } = await setUp({ ...WINDOW, limit: 1 });
    await admin.limiters.override('api', 'user', { limits: { default: { limit: LIMIT } }, forMs: 2000 });
    await admin.limiters.ban('api', 'user', { forMs: 1000 });
    clock.advance(990);
    expect((await heat(limiter)).at(-1)).toMatchObject({ reason: 'blocked', retryAfterMs: 10 });
    clock.advance(10);
    expect(await limiter.take('user')).toMatchObject({ allowed: true });
    clock.advance(990);
    expect((await heat(limiter)).at(-1)).toMatchObject({ allowed: true, limit: LIMIT });
    clock.advance(10);
    expect(await limiter.take('user')).toMatchObject({ allowed: false, limit: 1 });
  });

  test('the admin shows the option, and refuses a patch that cannot work with it', async () => {
    const gear = await connect();
    gear.limiter('api', WINDOW);
    gear.limiter('plain', rule(WINDOW));
    await gear.ready();
    const { limiters } = createAdmin(gear);
    expect((await limiters.list()).items.map(({ options }) => options.consistency)).toEqual(['cached', 'strict']);
    await expect(limiters.patch('api', { options: { blockMs: 1000 } })).rejects.toThrow(/blockMs.*'cached'/);
  });
});

describe('with other calls', () => {
  test.each([WINDOW, BUCKET])('$algorithm: settle corrects a take that came from memory', async (options) => {
    const { gear, limiter, strict } = await setUp(options);
    const decisions = await heat(limiter, { cost: 10 });
    await limiter.settle(decisions.at(-1), 4);
    await limiter.settle(decisions.at(-2), 11);
    await gear.close();
    expect(await charged(strict)).toEqual([10 * decisions.length - 5]);
  });

  test('refunds of tokens that have flowed back since create no capacity', async () => {
    const { gear, limiter, strict, clock } = await setUp({ ...BUCKET, windowMs: LIMIT });
    const decisions = await heat(limiter);
    await strict.take('user', { cost: 50_000 });
    // At a token a millisecond, these takes from memory are paid off, with all that came before them.
    const paidOff = decisions.slice(-30, -20);
    const refilled = Math.max(...paidOff.map(({ remaining }) => LIMIT - remaining));
    await sleepAtLeast(250);
    clock.advance(refilled);
    const before = await charged(limiter);
    for (const decision of paidOff) await limiter.settle(decision, 0);
    await gear.close();
    expect(await charged(strict)).toEqual(before);
  });

  test('a peek spends nothing, and a reservation always asks Redis', async () => {
    const { gear, limiter, strict } = await setUp(BUCKET);
    const { length } = await heat(limiter);
    expect(await limiter.peek('user')).toMatchObject({ allowed: true });
    expect(await isFromMemory(limiter.reserve('user'))).toBe(false);
    await gear.close();
    expect(await charged(strict)).toEqual([length + 1]);
  });

  test('waiting takes pass in order', async () => {
    const { limiter } = await setUp({ ...BUCKET, limit: 500, windowMs: 1000, burst: 1 }, { clock: null });
    const order = [];
    const wait = async (_, i) => (await limiter.take('user', { maxWaitMs: 20_000 })).allowed && order.push(i);
    await Promise.all(Array.from({ length: 30 }, wait));
    expect(order).toEqual([...Array(30).keys()]);
  });
});

test.each([
  ['local', { allowed: true, reason: null }],
  ['allow', { allowed: true, reason: null }],
  ['deny', { allowed: false, reason: 'store-unavailable' }],
])("once Redis is down, '%s' answers, and caching starts again when it is back", async (whenRedisDown, expected) => {
  const proxy = await startProxy();
  const { gear, limiter } = await setUp({ ...WINDOW, whenRedisDown }, { redis: proxy.url });
  await heat(limiter);
  await outageSwitch(proxy, gear).cut();
  expect(await limiter.take('user')).toMatchObject({ ...expected, degraded: true });
  proxy.restore();
  await until(async () => !(await limiter.take('user')).degraded);
  expect((await heat(limiter)).at(-1)).toMatchObject({ allowed: true, degraded: false });
});

test.each([
  ['allowed', { limit: LIMIT }],
  ['refused', { limit: 0 }],
  ['shadow_refused', { limit: 0, shadow: true }],
])('every take that is %s is published once, from memory or not', async (outcome, options) => {
  const { gear, limiter } = await setUp({ ...WINDOW, ...options });
  const messages = [];
  const listener = (message) => message.clientId === runtimeOf(gear).id && messages.push(message);
  subscribe('switchgear:decision', listener);
  onTestFinished(() => unsubscribe('switchgear:decision', listener));
  const decisions = await heat(limiter);
  expect(messages).toMatchObject(
    decisions.map(() => ({ kind: 'limiter', name: 'api', subject: 'user', outcome, degraded: false })),
  );
});

test('close() ends while Redis is silent and tokens are held', async () => {
  const proxy = await startProxy();
  const { gear, limiter } = await setUp(WINDOW, { redis: proxy.url, timeoutMs: 200 });
  await until(async () => !(await heat(limiter)).at(-1).degraded);
  proxy.blackHole();
  await expect(gear.close()).resolves.toBeUndefined();
  expect(await limiter.take('user')).toMatchObject({ degraded: true });
});

test("on 'memory' a cached limiter is exact", async () => {
  const limiter = (await connect({ redis: 'memory' })).limiter('api', { ...WINDOW, limit: 100 });
  for (let left = 99; left >= 0; left--)
    expect(await limiter.take('user')).toMatchObject({ remaining: left, degraded: false });
  expect(await limiter.take('user')).toMatchObject({ allowed: false });
});

test.each([
  [{ ...WINDOW, consistency: 'eventual' }, /consistency.*'cached', 'strict'/],
  [{ ...WINDOW, algorithm: 'sliding-log', limit: 10 }, /consistency.*sliding-log/],
  [
    { rules: { a: rule(WINDOW), b: { algorithm: 'sliding-log', limit: 1, windowMs: 1 } }, consistency: 'cached' },
    /sliding-log/,
  ],
  [{ ...WINDOW, blockMs: 1000 }, /blockMs.*lock out/],
])('a declaration that cannot work is a ConfigError: %#', async (options, message) => {
  const gear = await connect({ redis: 'memory' });
  expect(() => gear.limiter('api', options)).toThrow(ConfigError);
  expect(() => gear.limiter('api', options)).toThrow(message);
});
