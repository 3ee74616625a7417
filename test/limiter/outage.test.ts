import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { connect, connectFleet, rawRedis, testClock, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { outageSwitch, startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { ALGORITHMS, admitted, HOUR } from './timeline.js';

const hourly = { algorithm: 'fixed-window', limit: 10, windowMs: HOUR };

/** Replicas that have counted each other, and a switch for their way to Redis. */
async function fleetOf(count, options, given = {}) {
  const { proxy = await startProxy(), clock = testClock(), namespace = uniqueNamespace() } = given;
  const gears = await connectFleet(count, { redis: proxy.url, clock, namespace });
  const limiters = gears.map((gear) => gear.limiter('api', options));
  for (let round = 0; round < 2; round++) await Promise.all(gears.map((gear) => gear.ready()));
  const { cut, mend: reconnect } = outageSwitch(proxy, ...gears);
  const mend = async () => {
    await reconnect();
    await Promise.all(gears.map((gear) => gear.flush()));
  };
  return { proxy, namespace, gears, limiters, limiter: limiters[0], clock, cut, mend };
}

/** How many of `count` takes are allowed, when each goes to the next replica in turn. */
async function inTurn(limiters, count, options = {}) {
  let allowed = 0;
  for (let call = 0; call < count; call++) {
    allowed += Number((await limiters[call % limiters.length].take('user', options)).allowed);
  }
  return allowed;
}

const QUOTAS = [
  ...ALGORITHMS.map((algorithm) => ({ algorithm, windowMs: HOUR })),
  { algorithm: 'fixed-window', period: 'day' },
];

test.each(QUOTAS)('an outage admits about what was left of %o, and Redis is charged for it', async (rule) => {
  const { limiters, limiter, cut, mend } = await fleetOf(4, { ...rule, limit: 300 });
  await inTurn(limiters, 200);
  await cut();
  expect(await inTurn(limiters, 40)).toBe(40);
  await mend();
  expect(await limiter.peek('user')).toMatchObject({ degraded: false, remaining: 60 });
  await cut();
  const rest = await inTurn(limiters, 400);
  expect(rest).toBeGreaterThanOrEqual(60);
  expect(rest).toBeLessThanOrEqual(60 + 8);
  await mend();
  expect(await inTurn(limiters, 40)).toBe(0);
});

test.each(ALGORITHMS)('replicas that know nothing of a subject divide its %s, once', async (algorithm) => {
  const { limiters, limiter, cut, mend } = await fleetOf(4, { ...hourly, algorithm });
  await cut();
  expect(await admitted(limiters, 100)).toBe(12);
  await mend();
  expect(await limiter.peek('user')).toMatchObject({ degraded: false, remaining: 0 });
  await cut();
  expect(await admitted(limiters, 100)).toBe(0);
});

test('outages do not add up, although the replicas are replaced between them', async () => {
  const [proxy, clock, namespace] = [await startProxy(), testClock(), uniqueNamespace()];
  let total = 0;
  for (let deploy = 0; deploy < 3; deploy++) {
    const { gears, limiters, cut, mend } = await fleetOf(3, { ...hourly, limit: 300 }, { proxy, clock, namespace });
    total += await inTurn(limiters, 60);
    await cut();
    total += await inTurn(limiters, 90);
    await mend();
    await Promise.all(gears.map((gear) => gear.close()));
  }
  expect(total).toBeGreaterThanOrEqual(300);
  expect(total).toBeLessThanOrEqual(300 + 3);
});

test.each([undefined, 'phone'])('a spent login limit and a lockout both hold, for the member %s', async (member) => {
  const options = { ...hourly, limit: 5, windowMs: 60_000, blockMs: HOUR, perMember: member !== undefined };
  const { limiters, clock, cut } = await fleetOf(2, options);
  expect(await inTurn([limiters[0]], 5, { member })).toBe(5);
  expect(await inTurn([limiters[1]], 1, { member })).toBe(0);
  await cut();
  expect(await inTurn([limiters[0]], 10, { member })).toBe(0);
  clock.advance(HOUR - 1);
  expect(await limiters[1].take('user', { member })).toMatchObject({ reason: 'blocked', retryAfterMs: 1 });
});

test.each(QUOTAS)('a subject whose calls all reach one replica gets the whole of %o', async (rule) => {
  const { limiter, cut } = await fleetOf(5, { ...rule, limit: 100 });
  await inTurn([limiter], 10);
  await cut();
  expect(await inTurn([limiter], 200)).toBe(90);
});

test.each(ALGORITHMS)(
  'a subject that calls one replica just under the rate of a %s is served throughout',
  async (algorithm) => {
    const { limiter, clock, cut } = await fleetOf(5, { algorithm, limit: 10, windowMs: 1000 });
    const steadily = async (count) => {
      let allowed = 0;
      for (let call = 0; call < count; call++, clock.advance(125)) allowed += await inTurn([limiter], 1);
      return allowed;
    };
    await steadily(40);
    await cut();
    expect(await steadily(80)).toBe(80);
  },
);

test('a quiet subject that is spread over the fleet does not get a whole limit from each replica', async () => {
  const { limiters, clock, cut } = await fleetOf(4, { algorithm: 'token-bucket', limit: 100, windowMs: 1000 });
  for (let call = 0; call < 80; call++, clock.advance(200)) await limiters[call % 4].take('user');
  await cut();
  expect(await inTurn(limiters, 1000)).toBeLessThanOrEqual(110);
});

test('a call that costs more than a share is served, and one above the limit is still too costly', async () => {
  const { limiter, clock, cut } = await fleetOf(5, hourly);
  await cut();
  for (let hour = 0; hour < 3; hour++, clock.advance(HOUR)) expect(await inTurn([limiter], 3, { cost: 6 })).toBe(1);
  expect(await limiter.take('user', { cost: 11 })).toMatchObject({ allowed: false, reason: 'cost' });
});

test.each(QUOTAS)('nothing admitted in an outage is charged to a later window of %o', async (rule) => {
  const { limiter, clock, cut, mend } = await fleetOf(1, { ...rule, limit: 10 });
  await cut();
  await inTurn([limiter], 7);
  clock.advance(24 * HOUR);
  await inTurn([limiter], 2);
  await mend();
  expect(await limiter.peek('user')).toMatchObject({ degraded: false, remaining: 8 });
});

test.each(['fixed-window', 'sliding-log'])('a late charge to a %s ends when it would have', async (algorithm) => {
  const { limiter, clock, cut, mend } = await fleetOf(1, { ...hourly, algorithm });
  await cut();
  await inTurn([limiter], 10);
  clock.advance(HOUR / 2);
  await mend();
  expect(await limiter.take('user')).toMatchObject({ degraded: false, allowed: false, retryAfterMs: HOUR / 2 });
});

/** A replica that has been cut off, and a second that joins afterwards and reaches Redis. */
async function splitFleet(options) {
  const fleet = await fleetOf(1, options);
  await fleet.cut();
  const other = await connect({ namespace: fleet.namespace, clock: fleet.clock });
  return { ...fleet, connected: other.limiter('api', options), admin: createAdmin(other) };
}

test('a late charge to a sliding log ends on time, although Redis has later calls', async () => {
  const { limiter, connected, clock, mend } = await splitFleet({ ...hourly, algorithm: 'sliding-log' });
  await inTurn([limiter], 6);
  clock.advance(HOUR / 2);
  await inTurn([connected], 4);
  await mend();
  expect(await limiter.take('user')).toMatchObject({ degraded: false, allowed: false, retryAfterMs: HOUR / 2 });
  clock.advance(HOUR / 2);
  expect((await limiter.peek('user')).remaining).toBe(6);
});

test('a late charge does not end a fixed window that other calls have begun', async () => {
  const { limiter, connected, clock, mend } = await splitFleet(hourly);
  expect(await inTurn([connected], 10)).toBe(10);
  clock.advance(1000);
  await limiter.take('user');
  clock.advance(HOUR - 1000);
  expect(await inTurn([connected], 10)).toBe(10);
  await mend();
  clock.advance(1000);
  expect(await connected.take('user')).toMatchObject({ allowed: false, retryAfterMs: HOUR - 1000 });
});

test.each(['sliding-log', 'token-bucket'])(
  'a late charge that a %s had no room for is refunded only as far as it was charged',
  async (algorithm) => {
    const { limiter, connected, mend } = await splitFleet({ ...hourly, algorithm });
    const late = [await limiter.take('user', { cost: 5 }), await limiter.take('user', { cost: 5 })];
    await connected.settle(await connected.take('user', { cost: 10 }), 9);
    const overrun = await connected.take('user');
    await connected.settle(overrun, 9);
    await mend();
    for (const decision of late) await limiter.settle(decision, 0);
    expect((await connected.peek('user', { limits: { default: { limit: 100 } } })).remaining).toBe(100 - 18);
  },
);

test('the refund of a late charge does not lift a lockout that began without it', async () => {
  const { limiter, connected, clock, mend } = await splitFleet({ ...hourly, blockMs: 2 * HOUR });
  const late = await limiter.take('user', { cost: 5 });
  await inTurn([connected], 11);
  clock.advance(1000);
  await mend();
  await limiter.settle(late, 1);
  expect((await connected.peek('user')).retryAfterMs).toBe(2 * HOUR - 1000);
});

test('calls that take turns between two windows are all charged to a sliding log', async () => {
  const { limiter, connected, mend } = await splitFleet({ ...hourly, algorithm: 'sliding-log', limit: 10_000 });
  await connected.take('user');
  for (let call = 0; call < 8200; call++) {
    await limiter.take('user', { limits: { default: { windowMs: (1 + (call % 2)) * HOUR } } });
  }
  await mend();
  expect((await connected.peek('user')).remaining).toBe(10_000 - 8201);
});

test("the late charges of a fleet leave a sliding log in the calls' own order, and can still be refunded", async () => {
  const { limiters, limiter, clock, cut, mend } = await fleetOf(3, { ...hourly, algorithm: 'sliding-log', limit: 900 });
  const taken = [];
  for (let call = 0; call < 10; call++, clock.advance(HOUR / 10)) {
    if (call === 2) await cut();
    taken.push(await limiters[call % 3].take('user', { cost: 2 }));
  }
  await mend();
  for (const call of [1, 3, 4, 5]) await limiters[call % 3].settle(taken[call], 1);
  const used = [];
  for (let step = 0; step < 10; step++, clock.advance(HOUR / 10))
    used.push(900 - (await limiter.peek('user')).remaining);
  expect(used).toEqual([14, 13, 11, 10, 9, 8, 6, 4, 2, 0]);
});

test.each([
  ['have all left the window', 2 * HOUR, 0],
  ['are from before the clock stepped back', -2 * HOUR, 3],
])('a late charge joins a sliding log whose entries %s', async (_, stepMs, kept) => {
  const { limiter, connected, clock, mend } = await splitFleet({ ...hourly, algorithm: 'sliding-log' });
  await inTurn([connected], 3);
  clock.advance(stepMs);
  await inTurn([limiter], 2);
  await mend();
  expect(await limiter.peek('user', { cost: 0 })).toMatchObject({ remaining: 8 - kept, resetAfterMs: HOUR });
});

test('a late charge shares the entry of a call made just after it, and each can be refunded', async () => {
  const { namespace, limiter, connected, clock, mend } = await splitFleet({ ...hourly, algorithm: 'sliding-log' });
  const late = await limiter.take('user', { cost: 4 });
  clock.advance(60_000);
  const live = await connected.take('user', { cost: 3 });
  await mend();
  expect(await rawRedis().llen(`${namespace}:v1:limiter:{api:user}:l`)).toBe(1);
  await Promise.all([limiter.settle(late, 1), connected.settle(live, 2)]);
  expect(await limiter.peek('user', { cost: 0 })).toMatchObject({ remaining: 7, resetAfterMs: HOUR });
});

test('a late charge goes back no further than 64 entries of a sliding log', async () => {
  const { limiter, connected, clock, mend } = await splitFleet({ ...hourly, algorithm: 'sliding-log', limit: 2000 });
  await limiter.take('user');
  for (const count of [1, 64]) {
    clock.advance(HOUR / 4);
    await admitted([connected], count);
  }
  await mend();
  clock.advance(HOUR / 2);
  expect((await limiter.peek('user')).remaining).toBe(2000 - 66);
  clock.advance(HOUR / 4);
  expect((await limiter.peek('user')).remaining).toBe(2000 - 64);
});

test.each([{ algorithm: 'sliding-log' }, { algorithm: 'fixed-window' }, { align: 'clock' }])(
  'a late charge to %o is dropped if its window was shortened meanwhile, and has ended',
  async (rule) => {
    const { limiter, admin, clock, mend } = await splitFleet({ ...hourly, ...rule });
    clock.advance(HOUR - (clock() % HOUR));
    await inTurn([limiter], 6);
    await admin.limiters.override('api', 'user', { limits: { default: { windowMs: 1000 } } });
    clock.advance(1000);
    await mend();
    expect((await limiter.peek('user')).remaining).toBe(10);
  },
);

test('a late charge to a sliding log can be refunded under an override of its window', async () => {
  const { gears, limiter, cut, mend } = await fleetOf(1, { ...hourly, algorithm: 'sliding-log' });
  await createAdmin(gears[0]).limiters.override('api', 'user', { limits: { default: { windowMs: 2 * HOUR } } });
  await limiter.peek('user');
  await cut();
  const decision = await limiter.take('user', { cost: 5 });
  await mend();
  await limiter.settle(decision, 1);
  expect((await limiter.peek('user')).remaining).toBe(9);
});

test('a bucket keeps to its burst and its rate, however often Redis comes and goes', async () => {
  const { limiters, clock, cut, mend } = await fleetOf(4, { algorithm: 'token-bucket', limit: 100, windowMs: 1000 });
  let total = await inTurn(limiters, 120);
  for (const change of [() => {}, cut, mend, cut, mend]) {
    await change();
    for (let step = 0; step < 10; step++) {
      clock.advance(200);
      total += await inTurn(limiters, 32);
    }
  }
  expect(total).toBeGreaterThanOrEqual(100 + 1000 - 10);
  expect(total).toBeLessThanOrEqual(100 + 1000 + 10);
});

test("each member's calls are charged to it, and to the rule that they share", async () => {
  const rules = { team: { ...hourly, limit: 100 }, seat: { ...hourly, perMember: true } };
  const { limiter, cut, mend } = await fleetOf(1, { rules });
  await cut();
  await inTurn([limiter], 3, { member: 'a' });
  await inTurn([limiter], 4, { member: 'b' });
  await mend();
  const left = async (member) => (await limiter.peek('user', { member })).rules;
  expect(await left('a')).toMatchObject({ team: { remaining: 93 }, seat: { remaining: 7 } });
  await limiter.reset('user');
  expect(await left('b')).toMatchObject({ team: { remaining: 100 }, seat: { remaining: 10 } });
});

test('slots that were reserved in an outage are not given out again after it', async () => {
  const { limiter, cut, mend } = await fleetOf(1, { algorithm: 'token-bucket', limit: 1, windowMs: 1000 });
  await cut();
  for (let slot = 0; slot < 5; slot++) await limiter.reserve('user');
  await mend();
  expect(await limiter.reserve('user')).toMatchObject({ degraded: false, delayMs: 5000 });
});

test("a bucket's late charge is sent whole, although its calls differed in weight", async () => {
  const { limiter, cut, mend } = await fleetOf(4, { algorithm: 'token-bucket', limit: 100, windowMs: HOUR });
  await cut();
  await limiter.settle(await limiter.take('user', { cost: 50 }), 51);
  await mend();
  expect((await limiter.peek('user')).remaining).toBe(49);
});

test('a reset in an outage forgives what was owed', async () => {
  const { limiter, cut, mend } = await fleetOf(1, hourly);
  await cut();
  await inTurn([limiter], 3);
  await limiter.reset('user');
  await mend();
  expect((await limiter.peek('user')).remaining).toBe(10);
});

test('a take whose reply was lost is not charged again', async () => {
  const { proxy, namespace, limiter, cut, mend } = await fleetOf(1, hourly);
  await limiter.peek('user');
  proxy.holdReplies();
  const take = limiter.take('user');
  await until(async () => (await rawRedis().keys(`${namespace}:v1:limiter:*:w`)).length > 0);
  await cut();
  expect(await take).toMatchObject({ allowed: true, degraded: true });
  await mend();
  expect((await limiter.peek('user')).remaining).toBe(9);
});

test('a take that Redis turns down only after the timeout is charged', async () => {
  const redis = await ownRedis();
  const gear = await connect({ redis: redis.url, timeoutMs: 200 });
  const limiter = gear.limiter('api', hourly);
  await limiter.take('user');
  await redis.command('SCRIPT', 'FLUSH');
  redis.freeze();
  expect(await limiter.take('user')).toMatchObject({ allowed: true, degraded: true });
  redis.thaw();
  await until(async () => !(await limiter.peek('user')).degraded);
  expect((await limiter.peek('user')).remaining).toBe(8);
});

test('a loop of takes lives through a pause of Redis, and every one of them is charged', async () => {
  const redis = await ownRedis();
  const gear = await connect({ redis: redis.url, timeoutMs: 200 });
  const limiter = gear.limiter('api', { ...hourly, limit: 1e9 });
  await limiter.peek('user');
  redis.freeze();
  gear.on('degraded', () => setTimeout(() => redis.thaw(), 50));
  let [count, decision] = [0, undefined];
  do [decision] = [await limiter.take('user'), count++];
  while (decision.degraded && count < 1e8);
  expect(count).toBeGreaterThan(1);
  expect(decision).toMatchObject({ degraded: false, remaining: 1e9 - count });
});

test('a backlog is charged in pages, with live calls between them', async () => {
  const { proxy, namespace, gears, limiter, cut } = await fleetOf(1, hourly);
  await cut();
  for (let user = 0; user < 3000; user++) await limiter.take(user);
  const charged = async () => (await rawRedis().keys(`${namespace}:v1:limiter:*:w`)).length;
  const live = new Promise((resolve) => gears[0].on('recovered', () => resolve(limiter.take(2999))));
  proxy.restore();
  expect(await live).toMatchObject({ degraded: false, remaining: 8 });
  proxy.holdReplies();
  expect(await charged()).toBeLessThan(1000);
  proxy.releaseReplies();
  await gears[0].flush();
  expect(await charged()).toBe(3000);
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

test.each(QUOTAS)('settling corrects the charge to %o, whichever side of an outage it falls on', async (rule) => {
  const { limiter, cut, mend } = await fleetOf(1, { ...rule, limit: 100 });
  const take = () => limiter.take('user', { cost: 10 });
  const before = [await take(), await take()];
  await cut();
  const during = [await take(), await take(), await take(), await take()];
  await limiter.settle(before[0], 11);
  await limiter.settle(before[1], 1);
  await limiter.settle(during[0], 2);
  await limiter.settle(during[1], 13);
  await mend();
  await limiter.settle(during[2], 4);
  await limiter.settle(during[3], 15);
  expect((await limiter.peek('user')).remaining).toBe(100 - (11 + 1 + 2 + 13 + 4 + 15));
});

test('the memory for outages is bounded in bytes: long subjects push out the oldest sooner', async () => {
  const limiter = (await connect({ redis: 'memory' })).limiter('api', hourly);
  const subject = (index) => `${index}${'\u{1F511}'.repeat(500)}`;
  // 6 KB each once encoded, so 48 MB in all.
  for (let index = 0; index < 8000; index++) await limiter.take(subject(index));
  const [oldest, newest] = [await limiter.peek(subject(0)), await limiter.peek(subject(7999))];
  expect([oldest.remaining, newest.remaining]).toEqual([10, 9]);
});

test("a lockout that begins in an outage is not lifted by another member's first call", async () => {
  const rules = { team: { ...hourly, limit: 3, windowMs: 1000 }, seat: { ...hourly, perMember: true } };
  const { limiter, clock, cut } = await fleetOf(1, { rules, blockMs: HOUR });
  await limiter.take('user', { member: 'b' });
  await cut();
  expect(await inTurn([limiter], 3, { member: 'a' })).toBe(2);
  clock.advance(1000);
  expect(await limiter.take('user', { member: 'b' })).toMatchObject({ allowed: false, reason: 'blocked' });
});

test('a lockout holds after other subjects have pushed its usage out of memory', async () => {
  const { limiter, clock, cut } = await fleetOf(1, { ...hourly, limit: 1, blockMs: HOUR });
  expect(await inTurn([limiter], 2)).toBe(1);
  await cut();
  await limiter.peek('user');
  for (let index = 0; index < 8000; index++) await limiter.take(`${index}${'\u{1F511}'.repeat(500)}`);
  clock.advance(1);
  expect(await limiter.take('user')).toMatchObject({ allowed: false, reason: 'blocked', retryAfterMs: HOUR - 1 });
});

test('a take that was in flight when Redis paused is charged what it was settled for', async () => {
  const redis = await ownRedis();
  const gear = await connect({ redis: redis.url, timeoutMs: 200 });
  const limiter = gear.limiter('api', { ...hourly, limit: 100 });
  await limiter.peek('user');
  redis.freeze();
  const decisions = await Promise.all([limiter.take('user', { cost: 10 }), limiter.take('user', { cost: 10 })]);
  await Promise.all([limiter.settle(decisions[0], 2), limiter.settle(decisions[1], 15)]);
  redis.thaw();
  await until(async () => !(await limiter.peek('user')).degraded);
  await gear.flush();
  expect((await limiter.peek('user')).remaining).toBe(100 - 17);
});

test('late charges that have lapsed leave room for new ones', async () => {
  const { gears, limiter, clock, cut, mend } = await fleetOf(1, hourly);
  const perSecond = gears[0].limiter('ip', { ...hourly, windowMs: 1000 });
  await cut();
  // A long subject counts as several, so these fill the 100,000 places.
  for (let index = 0; index < 4500; index++) await perSecond.take(`${index}${'\u{1F511}'.repeat(500)}`);
  clock.advance(1000);
  await inTurn([limiter], 3);
  await mend();
  expect((await limiter.peek('user')).remaining).toBe(7);
});
