import { createSwitchgear } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { yearly } from '../faults/traffic.js';
import { connect, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { spawnWorker } from '../support/process.js';
import { startProxy } from '../support/proxy.js';
import { clusterUrl, redisUrl } from '../support/redis.js';

const start = (redis) =>
  spawnWorker(new URL('./close.worker.ts', import.meta.url), { redis, namespace: uniqueNamespace() });

async function connected(url) {
  const worker = await start(url);
  await worker.call('ready');
  return worker;
}

async function throughSentinel() {
  const sentinel = await ownRedis(['--sentinel'], `sentinel monitor main 127.0.0.1 ${(await ownRedis()).port} 1`);
  return connected(`redis+sentinel://127.0.0.1:${sentinel.port}/main`);
}

async function connecting(scheme, path = '') {
  const proxy = await startProxy();
  proxy.blackHole();
  return start(`${scheme}://127.0.0.1:${proxy.port}${path}`);
}

async function reconnecting() {
  const redis = await ownRedis();
  const worker = await connected(redis.url);
  const degraded = worker.call('degraded');
  await worker.call('ready');
  await redis.kill();
  await degraded;
  return worker;
}

test.each([
  ['connected', () => connected(redisUrl())],
  ['connected to a Cluster', async () => connected(await clusterUrl())],
  ['connected through Sentinel', throughSentinel],
  ['connecting', () => connecting('redis')],
  ['connecting to a Cluster', () => connecting('redis+cluster')],
  ['connecting to Sentinel', () => connecting('redis+sentinel', '/main')],
  ['reconnecting', reconnecting],
])('closed while %s, the process answers late calls and exits unaided', async (_, setUp) => {
  const worker = await setUp();
  expect(await worker.call('useAndClose')).toMatchObject({ allowed: true, degraded: true });
  worker.disconnect();
  expect([await worker.exited, worker.output]).toEqual([{ code: 0, signal: null }, '']);
});

test('ready() rejects if the client is closed first', async () => {
  const proxy = await startProxy();
  proxy.blackHole();
  const gear = createSwitchgear({ redis: proxy.url });
  const ready = gear.ready().catch(({ code }) => code);
  await gear.close();
  expect(await ready).toBe('CLOSED');
});

test('first calls wait for the first connection', async () => {
  const gear = createSwitchgear({ redis: redisUrl(), namespace: uniqueNamespace(), timeoutMs: 10_000 });
  expect(await gear.limiter('api', yearly(1)).take('user')).toMatchObject({ allowed: true, degraded: false });
  await gear.close();
});

test('a listener or a logger that throws harms no call, and a removed listener hears no more', async () => {
  const fail = () => {
    throw new Error('broken');
  };
  const gear = await connect({ logger: { debug: fail, info: fail, warn: fail, error: fail } });
  const limiter = gear.limiter('api', yearly(0));
  let heard = 0;
  gear.on('refused', fail);
  gear.on('refused', async () => fail());
  const remove = gear.on('refused', () => heard++);
  await limiter.take('user');
  remove();
  expect([(await limiter.take('user')).allowed, heard]).toEqual([false, 1]);
  expect(() => gear.on('refuse', fail)).toThrow(/must be one of/);
});

test('calls of one turn share a script call', async () => {
  const redis = await ownRedis();
  const gear = await connect({ redis: redis.url });
  const limiters = [gear.limiter('a', yearly(5)), gear.limiter('b', yearly(5))];
  await limiters[0].take('warm');
  await redis.command('CONFIG', 'RESETSTAT');
  await Promise.all(Array.from({ length: 320 }, (_, index) => limiters[index % 2].take(index)));
  // Each script call of takes reads its keys with one MGET. Batches grow from 8 to 64, and a heartbeat may split one.
  expect(await redis.command('INFO', 'commandstats')).toMatch(/cmdstat_mget:calls=([5-9]|1[0-2]),/);
});

test('a logger that rejects harms nothing', async () => {
  const reject = () => Promise.reject(new Error('broken'));
  const gear = await connect({ logger: { debug: reject, info: reject, warn: reject, error: reject } });
  gear.on('refused', reject);
  expect((await gear.limiter('api', yearly(0)).take('user')).allowed).toBe(false);
});

test('a listener that removes itself and listens again hears each event once', async () => {
  const gear = await connect();
  let heard = 0;
  const listenOnce = () => {
    const remove = gear.on('refused', () => {
      remove();
      if (++heard < 100) listenOnce();
    });
  };
  listenOnce();
  await gear.limiter('api', yearly(0)).take('user');
  expect(heard).toBe(1);
});

test('a clock that starts to throw fails calls, and nothing in the background', async () => {
  const [proxy, logged] = [await startProxy(), []];
  let broken = false;
  const clock = () => (broken ? Number.NaN : 1);
  const log = (_, message) => logged.push(message);
  const gear = await connect({ redis: proxy.url, clock, logger: { debug: log, info: log, warn: log, error: log } });
  const limiter = gear.limiter('api', yearly(5));
  await gear.ready();
  createAdmin(gear).events(() => {});
  broken = true;
  await expect(limiter.take('user')).rejects.toMatchObject({ field: 'clock' });
  proxy.dropSubscriberConnections();
  await expect.poll(() => logged).toContain('An admin event was not delivered');
});
