import { pipeline, timeout } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { startAdmin } from '../../support/admin.js';
import {
  connect,
  connectFleet,
  recordEvents,
  sharedStores,
  stores,
  testClock,
  uniqueNamespace,
} from '../../support/gear.js';
import { startProxy } from '../../support/proxy.js';

const ADAPTIVE = { maxConcurrent: 200, adaptive: true, maxQueue: 0, leaseMs: 3_600_000 };
const httpError = (status) => Object.assign(new Error('refused'), { status });
const limitOf = async (bulkhead) => (await bulkhead.status()).limit;
const fail = (bulkhead, error) => bulkhead.execute(() => Promise.reject(error)).catch(() => {});

async function fill(bulkhead, most = 200) {
  const permits = await Promise.all(Array.from({ length: most }, () => bulkhead.acquire().catch(() => undefined)));
  return permits.filter(Boolean);
}

/** Fills the cap, lets the calls run, and ends them one by one. Those past `accepts` meet overload. */
async function wave(bulkhead, clock, { latencyMs = () => 100, accepts = Infinity, callers = 60, isRefused } = {}) {
  const permits = await fill(bulkhead, callers);
  clock.advance(latencyMs(permits.length));
  for (const [index, permit] of permits.reverse().entries()) {
    if (index < permits.length - accepts || isRefused?.()) permit.setOutcome('overload');
    await permit.release();
  }
  return permits.length;
}

/** True for every tenth call. */
function oneInTen() {
  let calls = 0;
  return () => ++calls % 10 === 0;
}

describe.each(stores)('on $name', ({ connect }) => {
  test('the cap starts at 20, within its bounds, and a fixed one is maxConcurrent', async () => {
    const gear = await connect();
    const declared = [
      ADAPTIVE,
      { ...ADAPTIVE, maxConcurrent: 8 },
      { ...ADAPTIVE, minConcurrent: 30 },
      { maxConcurrent: 70 },
    ];
    const bulkheads = declared.map((options, index) => gear.bulkhead(`b${index}`, options));
    expect(await Promise.all(bulkheads.map(limitOf))).toEqual([20, 8, 30, 70]);
    expect(await fill(bulkheads[0], 25)).toHaveLength(20);
  });

  test('overload brings the cap down to what was accepted, and no lower than minConcurrent', async () => {
    const clock = testClock();
    const bulkhead = (await connect({ clock })).bulkhead('provider', { ...ADAPTIVE, minConcurrent: 3 });
    await wave(bulkhead, clock, { accepts: 7 });
    expect(await limitOf(bulkhead)).toBe(7);
    await wave(bulkhead, clock, { accepts: 0 });
    expect(await limitOf(bulkhead)).toBe(3);
  });

  test('a cap that is used grows, and one that is not stays', async () => {
    const clock = testClock();
    const bulkhead = (await connect({ clock })).bulkhead('provider', { ...ADAPTIVE, maxConcurrent: 50 });
    for (let round = 0; round < 10; round++) await wave(bulkhead, clock, { callers: 12 });
    expect(await limitOf(bulkhead)).toBe(20);
    for (let round = 0; round < 8; round++) await wave(bulkhead, clock);
    expect(await limitOf(bulkhead)).toBe(50);
  });

  test('one tenant in ten that always gets 429 does not bring the cap down, and real overload still does', async () => {
    const [clock, isRefused] = [testClock(), oneInTen()];
    const bulkhead = (await connect({ clock })).bulkhead('provider', { ...ADAPTIVE, maxConcurrent: 20 });
    for (let round = 0; round < 45; round++) await wave(bulkhead, clock, { isRefused, callers: 20 });
    expect(await limitOf(bulkhead)).toBeGreaterThanOrEqual(18);
    for (let round = 0; round < 3; round++) await wave(bulkhead, clock, { accepts: 5, callers: 20 });
    expect(await limitOf(bulkhead)).toBeLessThanOrEqual(6);
  });

  test.each([
    { breaker: 'inside', options: { maxRetryAfterMs: 5000 }, isHeld: true },
    { breaker: 'outside', options: { maxRetryAfterMs: 5000 }, isHeld: true },
    { breaker: 'inside', options: {}, isHeld: false },
  ])('after a Retry-After, with a breaker $breaker that has $options, the cap is held: $isHeld', async (expected) => {
    const clock = testClock();
    const gear = await connect({ clock });
    const bulkhead = gear.bulkhead('provider', ADAPTIVE);
    const policies = [bulkhead, gear.breaker('provider', { trip: { consecutiveFailures: 5 }, ...expected.options })];
    await pipeline(...(expected.breaker === 'inside' ? policies : policies.reverse())).execute(
      () => new Response(null, { status: 429, headers: { 'retry-after': '1' } }),
    );
    for (let round = 0; round < 18; round++) await wave(bulkhead, clock, { callers: 25 });
    expect((await limitOf(bulkhead)) === 18).toBe(expected.isHeld);
    clock.advance(16_000);
    for (let round = 0; round < 3; round++) await wave(bulkhead, clock, { callers: 25 });
    expect(await limitOf(bulkhead)).toBeGreaterThan(20);
  });

  test.each([
    ['a 429', 9, httpError(429)],
    ['a 503', 9, httpError(503)],
    ['a timeout of fetch', 9, new TypeError('fetch failed', { cause: { code: 'UND_ERR_HEADERS_TIMEOUT' } })],
    ['a 500', 20, httpError(500)],
    ['a 404', 20, httpError(404)],
    ['a bug', 20, new TypeError('not a function')],
  ])('%s leaves a cap of 20 with one call in it at %i', async (_, limit, error) => {
    const bulkhead = (await connect()).bulkhead('provider', ADAPTIVE);
    await fail(bulkhead, error);
    expect(await limitOf(bulkhead)).toBe(limit);
  });

  test('each subject has its own cap, which a plan bounds', async () => {
    const bulkhead = (await connect()).bulkhead('hosts', ADAPTIVE);
    await bulkhead.for('busy').execute(() => new Response(null, { status: 429 }));
    const subjects = [bulkhead.for('busy'), bulkhead.for('idle'), bulkhead.for('small', { maxConcurrent: 4 })];
    expect(await Promise.all(subjects.map(limitOf))).toEqual([9, 20, 4]);
    expect(await fill(subjects[2], 6)).toHaveLength(4);
  });

  test("overload never closes a plan's cap, even on a bulkhead that is declared with none", async () => {
    const gear = await connect();
    const plan = gear.bulkhead('provider', { ...ADAPTIVE, maxConcurrent: 0 }).for('paid', { maxConcurrent: 5 });
    for (let call = 0; call < 10; call++) await fail(plan, httpError(429));
    expect(await fill(plan, 5)).toHaveLength(1);
  });

  test('in fair order, a place goes to the highest priority only once the lowered cap has room', async () => {
    const options = { ...ADAPTIVE, maxConcurrent: 3, maxQueue: 5, order: 'fair' };
    const bulkhead = (await connect()).bulkhead('provider', options);
    const [first, second] = await fill(bulkhead, 3);
    const started = [];
    for (const priority of [0, 5]) {
      bulkhead.acquire({ priority }).then(
        () => started.push(priority),
        () => {},
      );
    }
    await expect.poll(() => bulkhead.status()).toMatchObject({ queued: 2 });
    first.setOutcome('overload');
    await first.release();
    expect(await bulkhead.status()).toMatchObject({ limit: 2, active: 2, queued: 2 });
    await second.release();
    await expect.poll(() => started).toEqual([5]);
  });
});

test('Lua and the local fallback move the cap alike', async () => {
  const phases = () => [
    { rounds: 25, latencyMs: (running) => 100 * Math.max(1, running / 6) },
    { rounds: 12, latencyMs: (running) => 100 * Math.max(1, running / 30) },
    { rounds: 8, accepts: 9 },
    { rounds: 25, latencyMs: (running) => 310 + (running % 3) },
    { rounds: 25, latencyMs: () => 310, isRefused: oneInTen() },
  ];
  const [shared, local] = await Promise.all(
    [{}, { redis: 'memory' }].map(async (options) => {
      const clock = testClock();
      const bulkhead = (await connect({ clock, ...options })).bulkhead('provider', { ...ADAPTIVE, maxConcurrent: 40 });
      const caps = [];
      for (const phase of phases()) {
        for (let round = 0; round < phase.rounds; round++) caps.push(await wave(bulkhead, clock, phase));
      }
      return caps;
    }),
  );
  expect(shared).toEqual(local);
  expect(Math.min(...shared.slice(0, 25))).toBeLessThanOrEqual(6);
  expect(shared.at(-1)).toBeGreaterThan(15);
});

test('timeouts inside and outside the bulkhead are overload, and a caller who leaves is not', async () => {
  const gear = await connect({ clock: testClock() });
  const [inside, outside, left] = ['inside', 'outside', 'left'].map((name) => gear.bulkhead(name, ADAPTIVE));
  const untilAborted = ({ signal }) => new Promise((_, reject) => signal.addEventListener('abort', reject));
  await pipeline(inside, timeout(1))
    .execute(untilAborted)
    .catch(() => {});
  const abortWith = (bulkhead, reason) => {
    const caller = new AbortController();
    const work = (context) => Promise.all([untilAborted(context), caller.abort(reason)]);
    return bulkhead.execute(work, { signal: caller.signal }).catch(() => {});
  };
  await abortWith(outside, new DOMException('too slow', 'TimeoutError'));
  await abortWith(left, new Error('the client left'));
  expect(await Promise.all([inside, outside, left].map(limitOf))).toEqual([9, 9, 20]);
});

test.each([
  { waitedMs: 900, ranMs: 100, limit: 20 },
  { waitedMs: 100, ranMs: 900, limit: 19 },
])('a call that runs out of time after $waitedMs ms in the queue leaves a cap of $limit', async (expected) => {
  const clock = testClock();
  const bulkhead = (await connect({ clock })).bulkhead('provider', { ...ADAPTIVE, maxQueue: 1 });
  const permits = await fill(bulkhead, 20);
  const caller = new AbortController();
  const work = ({ signal }) => {
    clock.advance(expected.ranMs);
    caller.abort(new DOMException('too slow', 'TimeoutError'));
    signal.throwIfAborted();
  };
  const call = bulkhead.execute(work, { signal: caller.signal });
  await expect.poll(() => bulkhead.status()).toMatchObject({ queued: 1 });
  clock.advance(expected.waitedMs);
  await Promise.all([permits[0].release(), expect(call).rejects.toThrow('too slow')]);
  expect(await limitOf(bulkhead)).toBe(expected.limit);
});

test('a call waits for at most half of an enclosing timeout, and only under an adaptive cap', async () => {
  const gear = await connect({ redis: 'memory' });
  const codes = [true, false].map(async (adaptive) => {
    const bulkhead = gear.bulkhead(`provider-${adaptive}`, { maxConcurrent: 1, adaptive });
    await bulkhead.acquire();
    return pipeline(timeout(400), bulkhead)
      .execute(() => {})
      .catch(({ code }) => code);
  });
  expect(await Promise.all(codes)).toEqual(['BULKHEAD_FULL', 'TIMEOUT']);
});

test('isOverload replaces the default where it answers, and cannot fail a call', async () => {
  const gear = await connect();
  const warnings = recordEvents(gear, 'warning');
  const isOverload = ({ error, value }) => (error?.status === 503 ? false : value.busy);
  const bulkhead = gear.bulkhead('provider', { ...ADAPTIVE, isOverload });
  await fail(bulkhead, httpError(503));
  expect(await bulkhead.execute(() => null)).toBeNull();
  expect([await limitOf(bulkhead), warnings.at(-1).code]).toEqual([20, 'CLASSIFY_FAILED']);
  await bulkhead.execute(() => ({ busy: true }));
  expect(await limitOf(bulkhead)).toBe(9);
});

test.each([
  [{ maxConcurrent: 5, minConcurrent: 2 }, 'minConcurrent applies only with adaptive: true'],
  [{ maxConcurrent: 5, isOverload: () => true }, 'isOverload applies only with adaptive: true'],
  [{ maxConcurrent: 5, adaptive: true, minConcurrent: 6 }, 'minConcurrent must be at most maxConcurrent (5)'],
])('%o is refused', async (options, message) => {
  const gear = await connect({ redis: 'memory' });
  expect(() => gear.bulkhead('provider', options)).toThrow(message);
});

test.each(sharedStores)('on $name, the fleet has one cap, which operators see and can pin', async ({ url }) => {
  const [redis, namespace] = [await url(), uniqueNamespace()];
  const gears = await connectFleet(2, { redis, namespace });
  const [here, there] = gears.map((gear) => gear.bulkhead('provider', ADAPTIVE));
  await Promise.all(gears.map((gear) => gear.ready()));
  await fail(here, httpError(429));
  await expect.poll(() => limitOf(there)).toBe(9);
  const [admin, server] = [createAdmin(gears[1]), await startAdmin({ redis, namespace })];
  expect(await admin.bulkheads.get('provider')).toMatchObject({ limit: 9, maxConcurrent: 200 });
  expect((await server.request('GET', '/metrics')).body).toMatch(/^switchgear_bulkhead_limit{name="provider"} 9$/m);
  expect((await admin.audit()).items).toEqual([]);

  await admin.bulkheads.patch('provider', { options: { minConcurrent: 30, maxConcurrent: 30 } });
  await fail(there, httpError(429));
  expect(await fill(there, 35)).toHaveLength(30);
});

test('a patch that stops all calls for a while leaves the learned cap as it was', async () => {
  const gear = await connect();
  const [bulkhead, { bulkheads }] = [gear.bulkhead('provider', ADAPTIVE), createAdmin(gear)];
  await gear.ready();
  const permit = await bulkhead.acquire();
  await bulkheads.patch('provider', { options: { maxConcurrent: 0 } });
  await expect.poll(() => limitOf(bulkhead)).toBe(0);
  await permit.release();
  await bulkheads.patch('provider', { options: { maxConcurrent: 200 } });
  await expect.poll(() => limitOf(bulkhead)).not.toBe(0);
  expect(await limitOf(bulkhead)).toBe(20);
});

test('in an outage each replica adapts its share of the last cap, and Redis decides again afterwards', async () => {
  const [proxy, clock] = [await startProxy(), testClock()];
  const gears = await connectFleet(2, { redis: proxy.url, clock });
  const [bulkhead] = gears.map((gear) => gear.bulkhead('provider', ADAPTIVE));
  for (let round = 0; round < 2; round++) await Promise.all(gears.map((gear) => gear.ready()));
  await wave(bulkhead, clock, { accepts: 12 });
  const degraded = recordEvents(gears[0], 'degraded');
  proxy.blackHole();
  proxy.dropConnections();
  await expect.poll(() => degraded).toHaveLength(1);
  expect(await wave(bulkhead, clock, { accepts: 4 })).toBe(6);
  expect(await bulkhead.status()).toMatchObject({ limit: 4, degraded: true });
  proxy.restore();
  await expect.poll(() => bulkhead.status()).toMatchObject({ limit: 12, degraded: false });
});

test('a shadow bulkhead learns its cap, and refuses nothing', async () => {
  const bulkhead = (await connect()).bulkhead('provider', { ...ADAPTIVE, shadow: true });
  await fail(bulkhead, httpError(429));
  expect(await fill(bulkhead, 15)).toHaveLength(15);
  expect(await bulkhead.status()).toMatchObject({ limit: 9, active: 9 });
});
