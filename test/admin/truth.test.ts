import { createAdmin } from 'switchgear/admin';
import { describe, expect, onTestFinished, test } from 'vitest';
import { readEvents } from '../server/setup.js';
import { startAdmin } from '../support/admin.js';
import { connect, rawRedis, recordEvents, sharedStores, uniqueNamespace } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis.js';
import { FIVE_A_MINUTE, setUp } from './setup.js';

async function ownRedis(args: string[] = []) {
  const redis = await startRedis({ args });
  onTestFinished(redis.close);
  return redis;
}

describe('a replica that is cut off', () => {
  async function cutOff() {
    const [namespace, proxy] = [uniqueNamespace(), await startProxy()];
    const own = await connect({ namespace });
    const lost = await connect({ namespace, redis: proxy.url, replica: 'lost' });
    const leaver = await connect({ namespace, replica: 'leaver' });
    for (const gear of [lost, leaver]) {
      gear.breaker('pay ments');
      gear.pipeline('checkout');
      await gear.ready();
    }
    const admin = createAdmin(own);
    const { id } = (await admin.replicas()).items.find(({ label }) => label === 'lost');
    await Promise.all([leaver.close(), proxy.close()]);
    const [redis, fleet] = [rawRedis(), `${namespace}:v1:fleet:{fleet}`];
    /** Stands in for the wait until its heartbeat lapses. */
    const lapseIn = (ms: number, index = 'replicas') => redis.zadd(`${fleet}:${index}`, Date.now() + ms, id);
    return { admin, own, id, redis, fleet, lapseIn };
  }

  test('is listed as vanished for ten minutes, with its policies, unlike one that left', async () => {
    const { admin, own, id, redis, fleet, lapseIn } = await cutOff();
    await lapseIn(-1);
    const vanished = [{ id, label: 'lost', declared: [{ kind: 'breaker', name: 'pay ments' }] }];
    expect(await admin.replicas()).toMatchObject({ items: [], vanished });
    await own.ready();
    expect(await admin.replicas()).toMatchObject({ items: [], vanished });

    await lapseIn(-600_001, 'vanished');
    await own.ready();
    expect((await admin.replicas()).vanished).toEqual([]);
    expect(await redis.exists(`${fleet}:vanished`, `${fleet}:vanished-profiles`, `${fleet}:manifests`)).toBe(0);
  });

  test('is no longer listed once it is back', async () => {
    const { admin, own, id, redis, fleet, lapseIn } = await cutOff();
    await lapseIn(-1);
    await own.ready();
    await expect.poll(async () => (await admin.replicas()).vanished).toMatchObject([{ label: 'lost' }]);

    await lapseIn(10_000);
    await own.ready();
    await redis.zrem(`${fleet}:replicas`, id);
    expect((await admin.replicas()).vanished).toEqual([]);
  });
});

test('a Redis that comes back behind, or empty, is announced, and one that lost nothing is not', async () => {
  const redis = await ownRedis();
  const fleet = { redis: redis.url, namespace: uniqueNamespace() };
  const gear = await connect(fleet);
  const warnings = recordEvents(gear, 'warning');
  gear.breaker('payments');
  const admin = createAdmin(gear);
  async function restart() {
    await redis.kill();
    await redis.start();
    await gear.ready();
    return createAdmin(await connect(fleet)).replicas();
  }
  await admin.breakers.bypass('payments');
  const { dataId } = await admin.replicas();
  await redis.command('SAVE');
  expect(await restart()).toMatchObject({ dataId, dataLostAt: null });

  await admin.breakers.trip('payments');
  const behind = await restart();
  expect(behind.dataId).not.toBe(dataId);
  expect(behind.dataLostAt).toBeGreaterThan(behind.now - 30_000);
  expect(warnings).toContainEqual(expect.objectContaining({ code: 'REDIS_DATA_LOST' }));

  await redis.command('FLUSHALL');
  await gear.ready();
  const empty = await admin.replicas();
  expect(empty.dataId).not.toBe(behind.dataId);
  expect(empty.dataLostAt).toBeGreaterThan(behind.dataLostAt);
});

describe.each(sharedStores)('on $name', (store) => {
  test('the audit log is filtered by subject and by actor, page by page', async () => {
    const { admin, gear } = await setUp(store);
    gear.limiter('api', FIVE_A_MINUTE);
    await gear.ready();
    const bob = createAdmin(gear, { actor: 'bob "b"' });
    await admin.limiters.ban('api', 'acme');
    await bob.limiters.ban('api', 'acme-2', { reason: '"subject":"acme"' });
    await bob.limiters.clearBan('api', 'acme');
    await admin.limiters.patch('api', { options: { limit: 9 } });

    const ids = async (query) => (await admin.audit(query)).items.map(({ id }) => id);
    expect(await ids({ subject: 'acme' })).toEqual([3, 1]);
    expect(await ids({ actor: 'bob "b"' })).toEqual([3, 2]);
    expect(await ids({ kind: 'limiter', name: 'api', subject: 'acme', actor: 'alice' })).toEqual([1]);
    const { nextCursor: cursor } = await admin.audit({ subject: 'acme', limit: 1 });
    expect(await admin.audit({ subject: 'acme', limit: 1, cursor })).toMatchObject({
      items: [{ id: 1 }],
      nextCursor: null,
    });
  });
});

test('a filter reaches the oldest record, and one left pending becomes unknown', async () => {
  const { admin, clock, namespace } = await setUp(sharedStores[0]);
  const record = (actor: string) => `breaker:a ${JSON.stringify({ at: clock(), actor, outcome: 'pending' })}`;
  const records = Array.from({ length: 2500 }, (_, index) => [index + 1, record(index === 0 ? 'first' : 'later')]);
  await rawRedis().hset(`${namespace}:v1:fleet:{fleet}:audit`, 'last', 2500, ...records.flat());
  expect(await admin.audit({ actor: 'first' })).toMatchObject({
    items: [{ id: 1, outcome: 'pending' }],
    nextCursor: null,
  });
  clock.advance(60_000);
  expect((await admin.audit({ actor: 'first' })).items).toMatchObject([{ outcome: 'unknown' }]);
});

test('a Redis that is out of memory is called that, in a 503 and in the event stream', async () => {
  const redis = await ownRedis();
  const { request, url, gear } = await startAdmin({ redis: redis.url, namespace: uniqueNamespace() });
  gear.breaker('payments');
  await gear.ready();
  const early = await readEvents(url);
  await redis.command('CONFIG', 'SET', 'maxmemory', '1');

  const outOfMemory = expect.stringContaining('out of memory');
  expect(await request('POST', '/v1/breakers/payments/trip')).toMatchObject({
    status: 503,
    body: { error: { code: 'STORE_UNAVAILABLE', message: outOfMemory } },
  });
  for (const { events } of [early, await readEvents(url)]) {
    await expect
      .poll(() => events.find(({ event }) => event === 'degraded')?.data)
      .toMatchObject({ reason: outOfMemory });
  }
});
