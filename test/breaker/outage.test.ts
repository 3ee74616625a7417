import { createAdmin } from 'switchgear/admin';
import { expect, onTestFinished, test } from 'vitest';
import { connect, recordEvents } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { fail, inTurn, rush, stateOf, succeed } from './calls.js';
import { redis, setUp, TOUCHY } from './support.js';

/** A replica whose way to Redis can be cut and mended. */
async function behindProxy(options, client = {}) {
  const proxy = await startProxy();
  const fleet = await setUp(redis, options, { redis: proxy.url, ...client });
  const next = (event) => new Promise((resolve) => fleet.gear.on(event, resolve));
  const cut = () => Promise.all([next('degraded'), proxy.blackHole(), proxy.dropConnections()]);
  const mend = () => Promise.all([next('recovered'), proxy.restore()]);
  return { ...fleet, cut, mend };
}

async function ownServer() {
  const server = await startRedis();
  onTestFinished(server.close);
  return server;
}

test.each([
  ['local', ['ran', 'CIRCUIT_OPEN']],
  ['allow', ['ran', 'ran']],
  ['deny', ['STORE_UNAVAILABLE', 'STORE_UNAVAILABLE']],
])("an outage follows '%s', and an operator's trip holds", async (whenRedisDown, expected) => {
  const { breaker, changes, cut, operator } = await behindProxy({ ...TOUCHY, whenRedisDown });
  await (await operator()).trip('b', { subject: 'held' });
  await until(() => changes.length === 1);
  await cut();
  expect([await fail(breaker), await fail(breaker)]).toEqual(expected);
  expect(await succeed(breaker.for('held'))).toBe('CIRCUIT_OPEN');
  expect(await breaker.for('held').status()).toMatchObject({ degraded: true, hold: { type: 'trip' } });
});

test.each(['local', 'allow'])(
  "under '%s' a timed trip ends on time, though the clock steps back",
  async (whenRedisDown) => {
    const { breaker, clock, cut, operator } = await behindProxy({ whenRedisDown });
    await (await operator()).trip('b', { forMs: 1000 });
    await breaker.status();
    clock.advance(-3_600_000);
    await cut();
    await expect(breaker.acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN', retryAfterMs: 1000 });
    clock.advance(1000);
    expect(await succeed(breaker)).toBe('ran');
  },
);

test('a bypass holds through an outage', async () => {
  const { breaker, cut, operator } = await behindProxy(TOUCHY);
  await (await operator()).bypass('b');
  await breaker.status();
  await cut();
  expect(await inTurn(3, fail, breaker)).toBe(3);
});

test.each([
  { consecutiveFailures: 5 },
  { failures: 5, windowMs: 1000 },
  { failureRate: 0.5, minimumCalls: 5, windowMs: 1000 },
])('one of 3 replicas needs all the evidence, and gets its share of the probes: %o', async (trip) => {
  const { breaker, gear, join, cut, clock } = await behindProxy({ trip, probes: 6, successesToClose: 6 });
  await Promise.all([join(), join()]);
  await gear.ready();
  await cut();
  expect(await inTurn(10, fail, breaker)).toBe(5);
  clock.advance(30_000);
  const probes = await rush(breaker, 6);
  expect(probes).toHaveLength(2);
  await Promise.all(probes.map((probe) => probe.success()));
  await inTurn(3, succeed, breaker);
  expect(await stateOf(breaker)).toBe('half-open');
  await succeed(breaker);
  expect(await stateOf(breaker)).toBe('closed');
});

test('an open circuit stays open, is probed on time, and closes alone', async () => {
  const { breaker, changes, clock, cut } = await behindProxy(TOUCHY);
  await fail(breaker);
  await cut();
  clock.advance(999);
  await expect(breaker.acquire()).rejects.toMatchObject({ retryAfterMs: 1 });
  clock.advance(1);
  const probes = await rush(breaker, 5);
  expect(probes).toMatchObject([{ probe: true, degraded: true }]);
  await probes[0].success();
  await inTurn(2, succeed, breaker);
  expect(changes).toMatchObject([
    { to: 'open', degraded: false },
    { to: 'half-open', degraded: true },
    { to: 'closed', degraded: true },
  ]);
});

test("a probe that is running when Redis goes keeps its place, and frees Redis's on recovery", async () => {
  const { breaker, clock, cut, mend } = await behindProxy(TOUCHY);
  await fail(breaker);
  clock.advance(1000);
  const probe = await breaker.acquire();
  await cut();
  expect(await succeed(breaker)).toBe('CIRCUIT_OPEN');
  await probe.success();
  await mend();
  expect(await breaker.status()).toMatchObject({ degraded: false, probes: { active: 0, successes: 0 } });
});

test('the local fallback keeps its state across outages, and Redis hears none of it', async () => {
  const { breaker, story, cut, mend } = await behindProxy({ trip: { consecutiveFailures: 3 } });
  await succeed(breaker);
  await breaker.status();
  await cut();
  await inTurn(2, fail, breaker);
  await mend();
  expect(await breaker.status()).toMatchObject({ consecutiveFailures: 0, degraded: false });
  await cut();
  expect(await inTurn(3, fail, breaker)).toBe(1);
  await mend();
  expect(await succeed(breaker)).toBe('ran');
  expect(story()).toEqual(['closed > open: consecutive-failures', 'open > closed: resync']);
});

test.each(['cached', 'strict'])("%s: Redis stops mid-call, and the caller gets the call's own result", async (mode) => {
  const server = await ownServer();
  const breaker = (await connect({ redis: server.url })).breaker('b', { consistency: mode, whenRedisDown: 'deny' });
  const own = new Error('own');
  let stopped: Promise<unknown> | undefined;
  const stop = () => {
    stopped ??= server.kill();
    return stopped;
  };
  const results = await Promise.allSettled([
    breaker.execute(() => stop().then(() => 'value')),
    breaker.execute(() => stop().then(() => Promise.reject(own))),
  ]);
  expect(results[0]).toEqual({ status: 'fulfilled', value: 'value' });
  expect(results[1].reason).toBe(own);
});

test('an idle replica learns of a trip it missed, though its subscription is back before Redis takes writes', async () => {
  const server = await ownServer();
  const proxy = await startProxy(server.url);
  const gear = await connect({ redis: proxy.url, namespace: 'n' });
  const [changes, outages] = [recordEvents(gear, 'stateChange'), recordEvents(gear, 'degraded')];
  await succeed(gear.breaker('b', { consistency: 'strict' }));
  await gear.ready();
  const subscribers = async () => (await server.command('PUBSUB', 'NUMSUB', 'n:v1:events:0'))[1];

  proxy.blackHole();
  proxy.dropConnections();
  await until(() => outages.length === 1);
  const operator = await connect({ redis: server.url, namespace: 'n' });
  await createAdmin(operator).breakers.trip('b');
  await operator.close();
  await until(async () => (await subscribers()) === 0);
  await server.command('CONFIG', 'SET', 'min-replicas-to-write', 1);
  proxy.restore();
  await until(async () => (await subscribers()) === 1);
  await server.command('CONFIG', 'SET', 'min-replicas-to-write', 0);
  await expect.poll(() => changes, { timeout: 8000 }).toMatchObject([{ to: 'open', cause: 'trip' }]);
});

test.each(['local', 'allow'])("under '%s' a replica obeys holds from before it started", async (whenRedisDown) => {
  const proxy = await startProxy();
  const { join, operator } = await setUp(redis);
  const admin = await operator();
  const subjects = Array.from({ length: 120 }, (_, index) => `höst:${index}`);
  await Promise.all(subjects.map((subject) => admin.trip('b', { subject })));
  await admin.bypass('b', { subject: 'vip' });
  const early = await join(TOUCHY, { redis: proxy.url, whenRedisDown });
  const otherProxy = await startProxy();
  await proxy.close();
  await admin.trip('b');
  const late = await join(TOUCHY, { redis: otherProxy.url, whenRedisDown });
  await otherProxy.close();

  const answers = await Promise.all(subjects.map((subject) => succeed(early.breaker.for(subject))));
  expect(new Set(answers)).toEqual(new Set(['CIRCUIT_OPEN']));
  expect([await succeed(early.breaker.for('new')), await succeed(late.breaker.for('new'))]).toEqual([
    'ran',
    'CIRCUIT_OPEN',
  ]);
  expect(await inTurn(3, fail, late.breaker.for('vip'))).toBe(3);
});

test('holds that were set and lifted during one outage are known in the next', async () => {
  const { breaker, gear, operator, cut, mend } = await behindProxy({});
  const admin = await operator();
  await admin.trip('b', { subject: 'lifted' });
  await gear.ready();
  await cut();
  await admin.reset('b', { subject: 'lifted' });
  await admin.trip('b', { subject: 'set' });
  await mend();
  // One heartbeat counts the changes, and the next finds that no message announced them.
  await gear.ready();
  await gear.ready();
  await cut();
  expect([await succeed(breaker.for('lifted')), await succeed(breaker.for('set'))]).toEqual(['ran', 'CIRCUIT_OPEN']);
});

test.each(['closed', 'open', 'held', 'outage', 'memory'])('a loop of calls lets timers run: %s', async (kind) => {
  const fleet = await behindProxy(TOUCHY);
  const breaker = kind === 'memory' ? (await connect({ redis: 'memory' })).breaker('b') : fleet.breaker;
  if (kind === 'open') await fail(breaker);
  if (kind === 'held') await (await fleet.operator()).trip('b');
  if (kind === 'outage') await fleet.cut();
  const acquire = () =>
    breaker.acquire().then(
      (permit) => permit.success(),
      () => {},
    );
  for (const call of [() => succeed(breaker), acquire]) {
    await breaker.status();
    let hasTurned = false;
    setImmediate(() => (hasTurned = true));
    // Each call takes a millisecond or more, so all 50 would fit in one cached view.
    let calls = 0;
    for (; !hasTurned && calls < 50; calls++) {
      await call();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
    expect(calls).toBeLessThan(20);
  }
});

test('a closed client answers as if Redis were down', async () => {
  const { breaker, gear } = await setUp(redis);
  await gear.close();
  expect(await inTurn(9, fail, breaker)).toBe(5);
  expect(await stateOf(breaker)).toBe('open');
});

test('a replica started after a trip honours it, though Redis goes before its first call', async () => {
  const proxy = await startProxy();
  const { join, operator } = await setUp(redis);
  await (await operator()).trip('b');
  const { breaker, gear } = await join({}, { redis: proxy.url });
  await gear.ready();
  proxy.close();
  expect(await succeed(breaker)).toBe('CIRCUIT_OPEN');
});
