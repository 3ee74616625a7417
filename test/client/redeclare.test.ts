import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { poll } from '../support/concurrent.js';
import { connect, connectFleet, stores, testClock, uniqueNamespace } from '../support/gear.js';
import { outageSwitch, startProxy } from '../support/proxy.js';

const hourly = (limit) => ({ algorithm: 'fixed-window', limit, windowMs: 3_600_000 });

describe.each(stores)('on $name', ({ connect }) => {
  test('a limiter keeps its handle and its usage, whichever way its consistency changes', async () => {
    const gear = await connect();
    const api = gear.redeclare(() => gear.limiter('api', hourly(2)));
    await api.take('ada', { cost: 2 });
    expect(gear.redeclare(() => gear.limiter('api', { ...hourly(3), consistency: 'cached' }))).toBe(api);
    expect(await api.take('ada')).toMatchObject({ allowed: true, limit: 3, remaining: 0 });
    expect((await api.take('ada')).allowed).toBe(false);
    gear.redeclare(() => gear.limiter('api', { ...hourly(5), algorithm: 'sliding-log' }));
    for (const remaining of [4, 3, 2, 1, 0]) expect(await api.take('ada')).toMatchObject({ allowed: true, remaining });
  });

  test('a take from before a rule was added is settled on the rules that it was charged to', async () => {
    const gear = await connect();
    const api = gear.redeclare(() => gear.limiter('api', { rules: { tokens: hourly(100) } }));
    const decision = await api.take('ada', { cost: 50 });
    gear.redeclare(() => gear.limiter('api', { rules: { calls: hourly(10), tokens: hourly(100) } }));
    await api.settle(decision, 20);
    const { rules } = await api.peek('ada', { cost: 0 });
    expect([rules.calls.remaining, rules.tokens.remaining]).toEqual([10, 80]);
  });

  test.each([
    [{}, { order: 'fair' }],
    [{ order: 'fair' }, {}],
    [{}, { adaptive: true }],
    [{ adaptive: true }, { leaseMs: 5000 }],
  ])('a bulkhead keeps its permits and its queue, from %o to %o', async (before, after) => {
    const gear = await connect();
    const slots = gear.redeclare(() => gear.bulkhead('slots', { maxConcurrent: 1, ...before }));
    const held = await slots.acquire();
    const waiting = [slots.acquire(), slots.acquire()];
    await poll(() => slots.status()).toMatchObject({ active: 1, queued: 2 });
    gear.redeclare(() => gear.bulkhead('slots', { maxConcurrent: 1, ...after }));
    expect(await slots.status()).toMatchObject({ active: 1, queued: 2 });
    expect(held.signal.aborted).toBe(false);
    await held.release();
    for (const permit of waiting) await (await permit).release();
    expect(await slots.status()).toMatchObject({ active: 0, queued: 0 });
  });

  test('a breaker takes another trip rule, and an open circuit stays open', async () => {
    const gear = await connect();
    const search = gear.redeclare(() => gear.breaker('search'));
    const fail = async () => (await search.acquire()).failure();
    await fail();
    gear.redeclare(() => gear.breaker('search', { trip: { failures: 2, windowMs: 60_000 } }));
    await fail();
    await fail();
    gear.redeclare(() => gear.breaker('search'));
    await expect(search.acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
  });
});

test('operators see a change, a withdrawal, a return and a failure, and their patch stays on top', async () => {
  const gear = await connect();
  const admin = createAdmin(gear);
  const declare = (limit) => gear.redeclare(() => gear.limiter('api', hourly(limit)));
  const api = declare(1);
  await gear.ready();
  await admin.limiters.patch('api', { options: { shadow: true } });
  declare(7);
  await gear.ready();
  expect(await admin.limiters.get('api')).toMatchObject({ replicas: 1, options: { limit: 7, shadow: true } });
  expect(await api.take('ada', { cost: 8 })).toMatchObject({ allowed: true, limit: 7 });

  expect(() => declare(-1)).toThrow('limit must be');
  await gear.ready();
  expect((await admin.replicas()).items).toMatchObject([
    { policies: 1, configProblem: expect.stringMatching(/^limit/) },
  ]);

  gear.redeclare(() => {});
  await gear.ready();
  expect((await admin.limiters.get('api')).replicas).toBe(0);
  const [replica] = (await admin.replicas()).items;
  expect([replica.policies, replica.configProblem]).toEqual([0, undefined]);

  expect(declare(9)).toBe(api);
  await gear.ready();
  expect(await admin.limiters.get('api')).toMatchObject({ replicas: 1, options: { limit: 9 } });
});

test('a withdrawn policy that is still called follows a patch, and its clearing', async () => {
  const [gear, other] = await connectFleet(2);
  const admin = createAdmin(gear);
  const api = gear.redeclare(() => gear.limiter('api', hourly(5)));
  other.limiter('api', hourly(5));
  await other.ready();
  await admin.limiters.patch('api', { options: { limit: 1 } });
  gear.redeclare(() => {});
  await gear.ready();
  expect((await api.peek('ada')).limit).toBe(1);
  await admin.limiters.clearPatch('api');
  await gear.ready();
  expect((await api.peek('ada')).limit).toBe(5);
});

test('it replaces only what it made, and each name once', async () => {
  const gear = await connect({ redis: 'memory' });
  gear.breaker('own');
  expect(() => gear.redeclare(() => gear.breaker('own', { openMs: 1 }))).toThrow('with other options');
  expect(() => gear.redeclare(() => [gear.breaker('a'), gear.breaker('a', { openMs: 1 })])).toThrow('other options');
  expect(() => gear.breaker('a', { openMs: 1 })).toThrow('with other options');
  expect(() => gear.redeclare(async () => {})).toThrow('not async');
});

test('in an outage, each rule keeps what was known of it and what is owed to it', async () => {
  const proxy = await startProxy();
  const fleet = { namespace: uniqueNamespace(), clock: testClock() };
  const gear = await connect({ ...fleet, redis: proxy.url, timeoutMs: 1000 });
  const outage = outageSwitch(proxy, gear);
  const api = gear.redeclare(() => gear.limiter('api', { rules: { tokens: hourly(10) } }));
  await api.take('ada', { cost: 6 });
  const remaining = ({ rules }) => [rules.calls.remaining, rules.tokens.remaining];

  await outage.cut();
  await api.take('bob', { cost: 3 });
  gear.redeclare(() => gear.limiter('api', { rules: { calls: hourly(10), tokens: hourly(10) } }));
  expect(remaining(await api.take('ada'))).toEqual([9, 3]);
  await api.take('bob');

  await outage.mend();
  await gear.flush();
  expect(remaining(await api.peek('bob', { cost: 0 }))).toEqual([9, 6]);
});
