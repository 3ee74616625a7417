import { describe, expect, test } from 'vitest';
import {
  connect,
  connectFleet,
  keysOf,
  rawRedis,
  recordEvents,
  sharedStores,
  uniqueNamespace,
} from '../support/gear.js';
import { clusterUrl } from '../support/redis.js';
import { ALGORITHMS, admitted, HOUR } from './timeline.js';

const limiterKeys = async (namespace, url) =>
  (await keysOf(namespace, url)).filter((key) => key.includes(':limiter:{'));
const hourly = (algorithm, more = {}) => ({ algorithm, limit: 4, windowMs: HOUR, ...more });

describe.each(ALGORITHMS)('%s', (algorithm) => {
  test('every key outlives its state and then expires, on every path; a peek creates none', async () => {
    const [namespace, redis] = [uniqueNamespace(), rawRedis()];
    const rules = { all: hourly(algorithm), each: hourly(algorithm, { perMember: true }) };
    const limiter = (await connect({ namespace })).limiter('api', { rules, blockMs: HOUR });
    const member = 'm';
    await limiter.peek('user', { member });
    await limiter.take('user', { member, cost: 0 });
    await limiter.take('user', { member, cost: 5 });
    expect(await limiterKeys(namespace)).toEqual([]);

    let decision = await limiter.take('user', { member });
    const steps = [
      async () => {},
      async () => {
        decision = await limiter.take('user', { member, cost: 3 });
      },
      () => limiter.take('user', { member }),
      () => limiter.settle(decision, 1),
    ];
    for (const step of steps) {
      await step();
      const ttls = await Promise.all((await limiterKeys(namespace)).map((key) => redis.pttl(key)));
      const { resetAfterMs } = (await limiter.peek('user', { member })).rules.all;
      expect(Math.min(...ttls)).toBeGreaterThanOrEqual(resetAfterMs - 1000);
      // An expiry is rounded up to the second.
      expect(Math.max(...ttls)).toBeLessThan(HOUR + 1000);
    }
  });

  test('a refusal under a longer window keeps the state for that window', async () => {
    const namespace = uniqueNamespace();
    const limiter = (await connect({ namespace })).limiter('api', hourly(algorithm));
    await limiter.take('user', { cost: 4 });
    await limiter.take('user', { limits: { default: { windowMs: 24 * HOUR } } });
    expect(await rawRedis().pttl((await limiterKeys(namespace))[0])).toBeGreaterThan(23 * HOUR);
  });
});

test("changing a rule's algorithm or name starts it afresh", async () => {
  const declarations = [
    ...ALGORITHMS.map((algorithm) => hourly(algorithm)),
    { rules: { other: hourly('sliding-log') } },
  ];
  for (const [index, gear] of (await connectFleet(4)).entries()) {
    expect(await gear.limiter('api', declarations[index]).take('user', { cost: 4 })).toMatchObject({
      allowed: true,
      degraded: false,
    });
  }
});

test("one subject's damaged key fails no other call in its batch", async () => {
  const namespace = uniqueNamespace();
  const gear = await connect({ namespace });
  const [limiter, warnings] = [gear.limiter('api', hourly('sliding-log')), recordEvents(gear, 'warning')];
  await rawRedis().set(`${namespace}:v1:limiter:{api:b}:l`, 'not a list');
  const decisions = await Promise.all(['a', 'b', 'c'].map((subject) => limiter.take(subject)));
  expect(decisions.map(({ degraded }) => degraded)).toEqual([false, true, false]);
  expect(warnings).toContainEqual({ code: 'REDIS_ERROR', message: expect.stringContaining('WRONGTYPE') });
});

test.each(sharedStores)('on $name, names and subjects that look like key syntax stay apart', async ({ connect }) => {
  const gear = await connect();
  const texts = [
    'a{b}',
    '{}',
    '}x',
    'a',
    'a:b',
    'b',
    'a%3Ab',
    '*',
    'two\nlines',
    '"\\',
    '🙂'.repeat(128),
    'constructor',
  ];
  const limiters = texts.map((name) =>
    gear.limiter(name, { rules: { [name]: hourly('token-bucket', { limit: 1, perMember: true }) }, blockMs: 1000 }),
  );
  const takeAll = () =>
    Promise.all(limiters.flatMap((limiter) => texts.map((text) => limiter.take(text, { member: text }))));
  expect(new Set((await takeAll()).map(({ allowed, degraded }) => `${allowed} ${degraded}`))).toEqual(
    new Set(['true false']),
  );
  expect((await takeAll()).filter(({ allowed }) => allowed)).toEqual([]);
});

test('1,000 subjects spread over every master', async () => {
  const [redis, namespace] = [await clusterUrl(), uniqueNamespace()];
  const limiter = (await connect({ redis, namespace })).limiter('{}', hourly('fixed-window'));
  expect(await admitted([limiter], 1000, (each, i) => each.take(i))).toBe(1000);
  const cluster = rawRedis(redis);
  await cluster.ping();
  const counts = await Promise.all(
    cluster.nodes('master').map(async (node) => (await node.keys(`${namespace}:v1:limiter:*`)).length),
  );
  expect(counts.filter((count) => count > 250)).toHaveLength(3);
});
