import { setTimeout as sleep } from 'node:timers/promises';
import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { allowConcurrentTests } from '../../support/concurrent.js';
import { connect, recordEvents } from '../../support/gear.js';
import { ownRedis } from '../../support/own.js';
import { redisUrl } from '../../support/redis.js';
import { until } from '../../support/until.js';
import { open, startTraffic, yearly } from '../traffic.js';
import { clusterPorts, oneShardCluster, ownGateway, sentinelPorts, takeAcrossSlots } from './stand-ins.js';

allowConcurrentTests();

test.concurrent('a Cluster 600 ms away connects, given a timeout to match', async () => {
  const { ports } = await ownGateway(await clusterPorts(), { beforeStep: () => sleep(600) });
  await takeAcrossSlots(await connect({ redis: `redis+cluster://127.0.0.1:${ports[0]}` }));
});

test.concurrent('one endpoint that enforces slots is exact, from the first tick on', async () => {
  const { url } = await oneShardCluster();
  const gear = await connect({ redis: url, whenRedisDown: 'allow' });
  const warnings = recordEvents(gear, 'warning');
  await takeAcrossSlots(gear);

  const admin = createAdmin(gear);
  const names = ['a', 'b', 'c', 'd'];
  for (const name of names) gear.breaker(name);
  await Promise.all(names.map((name) => admin.breakers.trip(name)));
  expect(JSON.stringify(await admin.breakers.list()).match(/"state":"open"/g)).toHaveLength(4);
  await (await startTraffic({ redis: url })).finish({ outages: 0 });
  expect(warnings.filter(({ code }) => code === 'REDIS_ERROR')).toEqual([]);
});

test.concurrent('a sentinel that takes over a second to answer is heard, given a timeout to match', async () => {
  const { ports } = await ownGateway([(await sentinelPorts())[0]], { beforeStep: () => sleep(1100) });
  const { gear } = open({ redis: `redis+sentinel://127.0.0.1:${ports[0]}/main` });
  const limiter = gear.limiter('api', yearly(1));
  await until(async () => !(await limiter.take('user')).degraded, 'the master');
});

async function reasonFor(redis) {
  const { gear, lines } = open({ redis });
  expect(await gear.limiter('api', yearly(1)).take('user')).toMatchObject({ degraded: true });
  return lines.join();
}

test.concurrent('a Cluster URL for a single server gives the cause', async () => {
  expect(await reasonFor(redisUrl().replace('redis:', 'redis+cluster:'))).toMatch(/cluster support disabled/);
});

test.concurrent('a Cluster URL at which nothing listens gives the cause', async () => {
  const redis = await ownRedis();
  await redis.kill();
  expect(await reasonFor(redis.url.replace('redis:', 'redis+cluster:'))).toMatch(/ECONNREFUSED/);
});

test.concurrent('a plain URL for a Cluster of several masters says which URL to use', async () => {
  const { gear, lines } = open({ redis: `redis://127.0.0.1:${(await clusterPorts())[0]}` });
  const limiter = gear.limiter('api', yearly(1));
  await Promise.all(Array.from({ length: 20 }, (_, subject) => limiter.take(subject)));
  expect(lines.join()).toContain('redis+cluster://');
});
