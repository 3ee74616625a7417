// What a replica keeps for an outage, at the limits that docs/internals/details.md states.
import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { yearly } from '../faults/traffic.js';
import { connect, recordEvents } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { outageSwitch, startProxy } from '../support/proxy.js';

async function setUp(options, redis?) {
  const proxy = await startProxy((redis ?? (await ownRedis())).url);
  const gear = await connect({ redis: proxy.url, namespace: 'sg' });
  const limiter = gear.limiter('api', options);
  await gear.ready();
  return { gear, limiter, ...outageSwitch(proxy, gear) };
}

const subjects = (count) => Array.from({ length: count }, (_, index) => String(index).padStart(5, '0'));

/** The answers to a burst may come in any order, so the subject that must be the oldest goes first by itself. */
const oldestThenRest = (count) => [subjects(1), subjects(count).slice(1)];

/** Copies what an operator set on the subject `00000` to many more, which is far quicker than setting each. */
async function copyToSubjects(redis, key: string, mark: string, count: number) {
  const copy = `
    local value = redis.call('GET', ARGV[1])
    for index = 1, ARGV[3] - 1 do
      local subject = string.format('%05d', index)
      redis.call('SET', (ARGV[1]:gsub('00000', subject)), value)
      redis.call('ZADD', 'sg:v1:fleet:{fleet}:marks', 0, ARGV[2] .. subject)
    end`;
  await redis.command('EVAL', copy, 0, key, mark, count);
}

async function takeForEach(limiter, count) {
  for (let first = 0; first < count; first += 1000) {
    await Promise.all(Array.from({ length: 1000 }, (_, index) => limiter.take(first + index)));
  }
}

test('past 100,000 subjects, an outage goes on serving, and warns that the rest are not charged', async () => {
  const { gear, limiter, cut, mend } = await setUp(yearly(10));
  const warnings = recordEvents(gear, 'warning');
  await cut();
  await takeForEach(limiter, 100_000);
  expect(warnings.map(({ code }) => code)).not.toContain('CHARGES_DROPPED');
  expect(await limiter.take('one more')).toMatchObject({ allowed: true, degraded: true });
  expect(warnings.map(({ code }) => code)).toContain('CHARGES_DROPPED');
  await mend();
  await gear.flush();
  const left = async (subject) => (await limiter.peek(subject)).remaining;
  expect([await left(0), await left(99_999), await left('one more')]).toEqual([9, 9, 10]);
}, 120_000);

test('a flood of subjects pushes out old usage, but no ban and no lockout', async () => {
  const { gear, limiter, cut } = await setUp(yearly(1, { blockMs: 3_600_000 }));
  await createAdmin(gear).limiters.ban('api', 'banned');
  for (const subject of ['banned', 'locked', 'locked']) await limiter.take(subject);
  await takeForEach(limiter, 200_000);
  await cut();
  expect([await limiter.take('banned'), await limiter.take('locked')]).toMatchObject([
    { reason: 'blocked' },
    { reason: 'blocked' },
  ]);
  const remembered = async (first) => {
    const peeks = await Promise.all(Array.from({ length: 1000 }, (_, index) => limiter.peek(first + index)));
    return peeks.filter(({ remaining }) => remaining === 0).length;
  };
  expect(await remembered(199_000)).toBeGreaterThan(995);
  expect(await remembered(0)).toBeLessThan(500);
}, 120_000);

test('a replica reads the bans and the holds of 20,000 subjects', async () => {
  const redis = await ownRedis();
  const operator = await connect({ redis: redis.url, namespace: 'sg' });
  operator.limiter('api', yearly(10));
  operator.breaker('hosts');
  await createAdmin(operator).limiters.ban('api', '00000');
  await createAdmin(operator).breakers.trip('hosts', { subject: '00000' });
  await operator.close();
  await copyToSubjects(redis, 'sg:v1:limiter:{api:00000}:c', 'limiter:api:subject:', 20_001);
  await copyToSubjects(redis, 'sg:v1:breaker:{hosts:00000}', 'breaker:hosts:hold:', 20_001);

  const { gear, limiter, cut } = await setUp(yearly(10), redis);
  const hosts = gear.breaker('hosts');
  await gear.ready();
  await cut();
  const passes = async (subject) => [
    (await limiter.take(subject)).allowed,
    await hosts
      .for(subject)
      .execute(() => true)
      .catch(() => false),
  ];
  expect([await passes('00000'), await passes('19999'), await passes('20000')]).toEqual([
    [false, false],
    [false, false],
    [true, true],
  ]);
});

test('a replica remembers the latest 20,000 lockouts', async () => {
  const { limiter, cut } = await setUp(yearly(1, { blockMs: 3_600_000 }));
  for (const burst of oldestThenRest(20_001)) {
    for (let round = 0; round < 2; round++) await Promise.all(burst.map((each) => limiter.take(each)));
  }
  await cut();
  // Its usage is kept apart from its lockout, and may or may not have been pushed out too.
  const isLockedOut = async (subject) => (await limiter.peek(subject)).reason === 'blocked';
  expect([await isLockedOut('00000'), await isLockedOut('00001')]).toEqual([false, true]);
});

test('20,000 refunds are kept through an outage', async () => {
  const { gear, limiter, cut, mend } = await setUp(yearly(100_000));
  const decisions = await Promise.all(subjects(20_001).map(() => limiter.take('user')));
  await cut();
  await Promise.all(decisions.map((decision) => limiter.settle(decision, 0)));
  await mend();
  await gear.flush();
  expect((await limiter.peek('user')).remaining).toBe(100_000 - 1);
});

test('a replica remembers how full the latest 10,000 subjects of a bulkhead were', async () => {
  const redis = await ownRedis();
  const { gear, cut } = await setUp(yearly(1), redis);
  const other = await connect({ redis: redis.url, namespace: 'sg' });
  const [ours, theirs] = [gear, other].map((each) =>
    each.bulkhead('slots', { maxConcurrent: 1, maxWaitMs: 0, leaseMs: 600_000 }),
  );
  const runs = (subject) =>
    ours
      .for(subject)
      .execute(() => true)
      .catch(() => false);
  await Promise.all(subjects(10_001).map((each) => theirs.for(each).acquire()));
  for (const burst of oldestThenRest(10_001)) await Promise.all(burst.map(runs));
  await cut();
  expect([await runs('00001'), await runs('10000'), await runs('00000')]).toEqual([false, false, true]);
});
