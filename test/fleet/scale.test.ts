import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { yearly } from '../faults/traffic.js';
import { connect, rawRedis, sharedStores, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';

const POLICIES = Array.from({ length: 20 }, (_, index) => `api-${index}`);
const LIMIT = 6000;

/** A namespace whose other replicas exist only as the entries that Redis keeps for them. */
async function fleetOf(size, url = redisUrl()) {
  const [namespace, redis] = [uniqueNamespace(), rawRedis(url)];
  const key = (part) => `${namespace}:v1:fleet:{fleet}:${part}`;
  const ids = Array.from({ length: size }, (_, index) => index.toString(16).padStart(12, '0'));
  const profile = JSON.stringify({ label: 'other', startedAt: 0, revision: 0, policies: 20, ignoredPatches: [] });
  const each = (value) => Object.fromEntries(ids.map((id) => [id, value]));
  await redis.zadd(key('replicas'), ...ids.flatMap((id) => [Date.now() + 3_600_000, id]));
  await redis.hset(key('profiles'), each(profile));
  const declaration = JSON.stringify(yearly(LIMIT));
  for (const name of POLICIES) await redis.hset(key(`limiter:${name}:declarations`), each(declaration));

  async function join(options = {}) {
    const gear = await connect({ redis: url, namespace, ...options });
    const [limiter] = POLICIES.map((name) => gear.limiter(name, yearly(LIMIT)));
    await gear.ready();
    return { gear, limiter };
  }
  const declarers = () => Promise.all(POLICIES.map((name) => redis.hlen(key(`limiter:${name}:declarations`))));
  return { namespace, redis, key, ids, join, declarers };
}

/** `ready()` beats at once, which spares a test the wait for the next second. */
const afterBeat = (replica, read) => () => replica.gear.ready().then(read);

/** Gives how often Redis has run some commands since this call, in scripts too. */
async function countCommands(redis) {
  await redis.config('RESETSTAT');
  return async (...commands) => {
    const stats = [...(await redis.info('commandstats')).matchAll(/^cmdstat_(\w+):calls=(\d+)/gm)];
    return stats.reduce((sum, [, command, calls]) => sum + (commands.includes(command) ? Number(calls) : 0), 0);
  };
}

/** The commands whose work grows with the number of replicas. */
const WALKS = ['hkeys', 'hgetall', 'zrange', 'zmscore'];

test('in a steady fleet, a heartbeat sends counts without walking the replicas', async () => {
  const { redis, key, join } = await fleetOf(100, (await ownRedis()).url);
  const { gear, limiter } = await join();
  let takes = 0;
  async function walksInOneHeartbeat() {
    const callsOf = await countCommands(redis);
    await limiter.take('user');
    await gear.ready();
    expect(await redis.hget(key('limiter:api-0:counters'), 'allowed')).toBe(String(++takes));
    return callsOf(...WALKS);
  }
  // After the join, each policy's declarers are read once, which may take a few heartbeats.
  await expect.poll(walksInOneHeartbeat).toBe(0);
  expect(await walksInOneHeartbeat()).toBe(0);
});

test('the restarts of a large fleet share their messages and their walks of the replicas', async () => {
  const { redis, join } = await fleetOf(1000, (await ownRedis()).url);
  const [callsOf, startedAt] = [await countCommands(redis), performance.now()];
  for (let restart = 0; restart < 30; restart++) await (await join()).gear.close();
  const [walks, messages] = [await callsOf('hkeys'), await callsOf('publish')];
  const seconds = (performance.now() - startedAt) / 1000;
  expect(walks).toBeLessThanOrEqual(POLICIES.length * Math.ceil(seconds / 5));
  expect(messages).toBeLessThanOrEqual(seconds / 10);
});

test("a large fleet's change still reaches the admin's events", async () => {
  const { namespace, join } = await fleetOf(40);
  const events = [];
  createAdmin(await connect({ namespace })).events(({ type }) => events.push(type));
  await join();
  await expect.poll(() => events).toContain('fleet');
});

test.each(sharedStores)('on $name, the declarations of replicas that died or left are removed', async (store) => {
  const { redis, key, ids, join, declarers } = await fleetOf(60, await store.url());
  const [stayer, leaver] = [await join(), await join()];
  await leaver.gear.close();
  await redis.zadd(key('replicas'), ...ids.slice(30).flatMap((id) => [0, id]));
  await expect.poll(afterBeat(stayer, declarers)).toEqual(POLICIES.map(() => 31));
});

test("a share in an outage counts the policy's live declarers, not the whole fleet", async () => {
  const { redis, key, ids, join } = await fleetOf(60);
  await redis.hdel(key('limiter:api-0:declarations'), ...ids.slice(39));
  await redis.zrem(key('replicas'), ...ids.slice(0, 10));
  const proxy = await startProxy();
  const { limiter } = await join({ redis: proxy.url });
  proxy.close();
  const decisions = await Promise.all(Array.from({ length: LIMIT / 10 }, () => limiter.take('user')));
  expect(decisions.filter(({ allowed, degraded }) => allowed && degraded)).toHaveLength(LIMIT / 30);
});

test('a replica declares a policy again when Redis has lost its declarations', async () => {
  const { redis, key, join } = await fleetOf(40);
  const first = await join();
  await redis.del(key('limiter:api-0:declarations'));
  await join();
  await expect.poll(afterBeat(first, () => redis.hlen(key('limiter:api-0:declarations')))).toBe(2);
});

test("the admin reads a policy's declarations again only when the fleet has changed", async () => {
  const { redis, join } = await fleetOf(100, (await ownRedis()).url);
  const { gear } = await join();
  const admin = createAdmin(gear);
  const replicas = async () => (await admin.limiters.list()).items.map((item) => item.replicas);
  expect(await replicas()).toEqual(POLICIES.map(() => 101));

  const callsOf = await countCommands(redis);
  expect(await replicas()).toEqual(POLICIES.map(() => 101));
  // One for each policy's counters.
  expect(await callsOf('hgetall')).toBe(POLICIES.length);
  await join();
  expect(await replicas()).toEqual(POLICIES.map(() => 102));
});
