// Faults of the application's own process. These tests stall it, so they run one at a time.
import dns from 'node:dns';
import { setTimeout as delay, setImmediate as nextTurn } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect, rawRedis, recordEvents } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { redisUrl } from '../support/redis.js';
import { stall } from '../support/stall.js';
import { until } from '../support/until.js';
import { open, yearly } from './traffic.js';

/** Makes every turn of the event loop take `ms`, for as long as `work` runs. */
async function withSlowTurns(ms, work) {
  const slowTurn = () => {
    stall(ms);
    turn = setImmediate(slowTurn);
  };
  let turn = setImmediate(slowTurn);
  try {
    await work();
  } finally {
    clearImmediate(turn);
  }
}

test('a client connects although each lookup of the host takes 1.5 s', async () => {
  const { lookup } = dns;
  const slow = vi.spyOn(dns, 'lookup').mockImplementation((_, ...rest) => {
    setTimeout(() => lookup('127.0.0.1', ...rest), 1500);
  });
  onTestFinished(() => slow.mockRestore());
  const { gear } = open({ redis: redisUrl().replace('127.0.0.1', 'localhost'), timeoutMs: 100 });
  const limiter = gear.limiter('api', yearly(5));
  await expect.poll(() => limiter.peek('user')).toMatchObject({ degraded: false });
});

test('a client connects although each turn of the event loop takes 0.5 s', async () => {
  const redis = await ownRedis();
  const watcher = rawRedis(redis.url);
  await watcher.ping();
  await withSlowTurns(500, async () => {
    open({ redis: redis.url, timeoutMs: 100 });
    const ranScript = async () => (await watcher.info('commandstats')).includes('cmdstat_eval:');
    expect(await until(ranScript, 'a script to reach Redis', 12_000)).toBe(true);
  });
});

test('a client that connects while every turn of the event loop is longer than timeoutMs shares its calls', () =>
  withSlowTurns(80, async () => {
    const { gear } = open({ redis: redisUrl(), timeoutMs: 50 });
    const warnings = recordEvents(gear, 'warning');
    const limiter = gear.limiter('api', yearly(5));
    await until(async () => !(await limiter.peek('user')).degraded, 'sharing');
    expect(warnings.filter(({ message }) => message.includes('deadline'))).toEqual([]);
  }));

test('a stall before the first reply is read does not lengthen the timeout of later calls', async () => {
  const redis = await ownRedis();
  let reads = 0;
  // The clock is read once to check it, and next as the first script call is sent.
  const clock = () => {
    if (++reads === 2) queueMicrotask(() => stall(2000));
    return Date.now();
  };
  const limiter = (await connect({ redis: redis.url, timeoutMs: 100, clock })).limiter('api', yearly(5));
  await expect.poll(() => limiter.peek('user')).toMatchObject({ degraded: false });
  redis.freeze();
  const thawed = delay(1200).then(() => redis.thaw());
  expect(await limiter.take('user')).toMatchObject({ degraded: true });
  await thawed;
});

test("a process that wakes after Redis closed its idle connection gets Redis's answers", async () => {
  const redis = await ownRedis();
  const [idle, busy] = await Promise.all(
    [1, 2].map(async () => {
      const gear = await connect({ redis: redis.url });
      const client = { outages: recordEvents(gear, 'degraded'), limiter: gear.limiter('api', yearly(10)), takes: [] };
      await gear.ready();
      return client;
    }),
  );
  await redis.command('CONFIG', 'SET', 'timeout', 1);
  // One client has a call under way as the process falls asleep.
  busy.takes.push(busy.limiter.take('user'));
  await nextTurn();

  // Redis counts idle time in whole seconds.
  stall(3000);
  for (const { limiter, takes } of [idle, busy]) takes.push(limiter.take('user'));
  for (const { limiter, takes, outages } of [idle, busy]) {
    expect((await Promise.all(takes)).filter(({ degraded }) => degraded)).toEqual([]);
    expect([outages, (await limiter.peek('user')).remaining]).toEqual([[], 10 - takes.length]);
  }
});
