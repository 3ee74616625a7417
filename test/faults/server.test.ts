import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { connect, keysOf, rawRedis, recordEvents, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { redisUrl } from '../support/redis.js';
import { open, SILENCE, startTraffic, yearly } from './traffic.js';

allowConcurrentTests();

const codes = ({ warnings }) => warnings.map(({ code }) => code);

test.concurrent('a Redis that keeps running out of memory is a few outages, and the last one ends', async () => {
  const redis = await ownRedis();
  const gear = await connect({ redis: redis.url });
  const [outages, recoveries] = [recordEvents(gear, 'degraded'), recordEvents(gear, 'recovered')];
  const limiter = gear.limiter('api', yearly(1e6));
  for (let round = 0; round < 8; round++) {
    await redis.command('CONFIG', 'SET', 'maxmemory', 1);
    expect(await limiter.take(round)).toMatchObject({ degraded: true });
    await redis.command('CONFIG', 'SET', 'maxmemory', 0);
    await poll(() => limiter.take(round)).toMatchObject({ degraded: false });
  }
  expect([outages.length, recoveries.length]).toEqual([3, 2]);
  await poll(() => recoveries).toHaveLength(3);
});

test.concurrent('killed, and restarted from its append-only file', async () => {
  const redis = await ownRedis(['--appendonly', 'yes']);
  const traffic = await startTraffic({ redis: redis.url });
  await redis.kill();
  await traffic.degraded();
  await redis.start();
  await traffic.recovered();
  await traffic.finish();
  expect(codes(traffic.replicas[0])).toEqual([]);
});

test.concurrent('killed, and restarted empty', async () => {
  const redis = await ownRedis();
  const traffic = await startTraffic({ redis: redis.url });
  await redis.kill();
  await traffic.degraded();
  expect(traffic.seen.passedTrip).toBe(0);
  await redis.start();
  await traffic.recovered();
  await traffic.finish({ dataKept: false });
  for (const replica of traffic.replicas) await poll(() => codes(replica)).toContain('REDIS_DATA_LOST');
  await poll(() => traffic.replicas[0].slots.status()).toMatchObject({ active: 0, queued: 0 });
});

test.concurrent('frozen under traffic', async () => {
  const redis = await ownRedis();
  const traffic = await startTraffic({ redis: redis.url, ...SILENCE });
  redis.freeze();
  await traffic.degraded();
  redis.thaw();
  await traffic.recovered();
  await traffic.finish();
});

test.concurrent.each([0, 3000])(
  'calls answered during a freeze change nothing after the thaw, %i ms in at least',
  async (ms) => {
    const redis = await ownRedis();
    // Under 'allow' nothing is owed, so a charge could only come from the calls that were sent.
    const gear = await connect({ redis: redis.url, whenRedisDown: 'allow', ...SILENCE });
    const [limiter, slots] = [gear.limiter('api', yearly(100)), gear.bulkhead('slots', { maxConcurrent: 50 })];
    await Promise.all([limiter.take('user'), slots.execute(() => 1), gear.ready()]);
    redis.freeze();
    const [early, frozen] = [limiter.take('user'), sleep(ms)];
    await sleep(SILENCE.timeoutMs / 2);
    const answers = await Promise.all([early, limiter.take('user'), slots.acquire()]);
    await frozen;
    redis.thaw();
    await answers[2].release();
    expect(answers.map(({ degraded }) => degraded)).toEqual([true, true, true]);
    await poll(() => limiter.peek('user')).toMatchObject({ degraded: false, remaining: 99 });
    expect(await slots.status()).toMatchObject({ active: 0, degraded: false });
  },
);

test.concurrent('out of memory, which PING does not notice', async () => {
  const redis = await ownRedis();
  const traffic = await startTraffic({ redis: redis.url });
  await redis.command('CONFIG', 'SET', 'maxmemory', 1);
  await traffic.degraded();
  await traffic.keepGoing(200);
  expect(traffic.replicas[0].degraded).toEqual([{ reason: expect.stringContaining('OOM') }]);
  expect(traffic.replicas[0].recovered).toEqual([]);
  await redis.command('CONFIG', 'SET', 'maxmemory', 0);
  await traffic.recovered();
  await traffic.finish();
});

test.concurrent('demoted to a replica, and promoted again', async () => {
  const [redis, absent] = [await ownRedis(), await ownRedis()];
  await absent.kill();
  const traffic = await startTraffic({ redis: redis.url });
  await redis.command('REPLICAOF', '127.0.0.1', absent.port);
  await traffic.degraded();
  await redis.command('REPLICAOF', 'NO', 'ONE');
  await traffic.recovered();
  await traffic.finish();
});

test.concurrent('refusing writes for want of replicas', async ({ skip }) => {
  const redis = await ownRedis();
  skip(/^redis_version:6\./m.test(await redis.command('INFO', 'server')), 'Redis 6.2 lets scripts write regardless');
  const traffic = await startTraffic({ redis: redis.url });
  await redis.command('CONFIG', 'SET', 'min-replicas-to-write', 1);
  await traffic.degraded();
  await redis.command('CONFIG', 'SET', 'min-replicas-to-write', 0);
  await traffic.recovered();
  await traffic.finish();
});

test.concurrent('scripts flushed again and again under traffic', async () => {
  const redis = await ownRedis();
  const traffic = await startTraffic({ redis: redis.url });
  for (let flush = 0; flush < 10; flush++) {
    await redis.command('SCRIPT', 'FLUSH');
    await traffic.keepGoing(6);
  }
  await traffic.finish({ outages: 0 });
});

test.concurrent('after a script flush, 50 takes, settles and resets at once each count once', async () => {
  const redis = await ownRedis();
  const limiter = (await connect({ redis: redis.url })).limiter('api', yearly(1000));
  const afterFlush = async (call) => {
    await redis.command('SCRIPT', 'FLUSH');
    const results = await Promise.all(Array.from({ length: 50 }, (_, index) => call(index)));
    return { results, remaining: (await limiter.peek('user')).remaining };
  };
  const takes = await afterFlush(() => limiter.take('user', { cost: 3 }));
  const settles = await afterFlush((index) => limiter.settle(takes.results[index], 1));
  const resets = await afterFlush(() => limiter.reset('user'));
  expect([takes.remaining, settles.remaining, resets.remaining]).toEqual([850, 950, 1000]);
});

test.concurrent('each key deleted in turn, and then all, under traffic', async () => {
  const [namespace, redis] = [uniqueNamespace(), rawRedis()];
  const traffic = await startTraffic({ redis: redisUrl(), namespace });
  for (const key of (await keysOf(namespace)).filter((each) => !each.includes('{ledger:'))) {
    await redis.del(key);
    await traffic.keepGoing(6);
  }
  await redis.del(await keysOf(namespace));
  const charges = await traffic.finish({ outages: 0, dataKept: false });
  expect(Math.min(...charges.map(({ charged }) => charged))).toBe(0);
  await poll(() => traffic.replicas[0].slots.status()).toMatchObject({ active: 0, queued: 0 });
  expect(codes(traffic.replicas[0])).not.toContain('REDIS_ERROR');
});

test.concurrent('a client made while Redis is stopped takes the whole limit, and shares once Redis starts', async () => {
  const redis = await ownRedis();
  await redis.stop();
  const { gear } = open({ redis: redis.url });
  const events = [recordEvents(gear, 'degraded'), recordEvents(gear, 'recovered')];
  const limiter = gear.limiter('api', yearly(10));
  expect(await limiter.take('user')).toMatchObject({ allowed: true, degraded: true, limit: 10 });
  await redis.start();
  await gear.ready();
  expect(await limiter.take('user')).toMatchObject({ allowed: true, degraded: false });
  expect(events).toMatchObject([[{ reason: expect.stringContaining('ECONNREFUSED') }], [{}]]);
});

test.concurrent('a Redis that may evict, or keeps nothing on disk, is warned of', async () => {
  const redis = await ownRedis(['--maxmemory', '100mb', '--maxmemory-policy', 'volatile-lru']);
  const { gear } = open({ redis: redis.url });
  const warnings = recordEvents(gear, 'warning');
  await poll(() => codes({ warnings })).toEqual(['REDIS_EVICTS', 'REDIS_NOT_PERSISTENT']);
});
