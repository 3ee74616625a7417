import { type AdminEvent, createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { rawRedis, sharedStores } from '../support/gear.js';
import { FIVE_A_MINUTE, setUp } from './setup.js';

allowConcurrentTests();

describe.concurrent.each(sharedStores)('on $name', (store) => {
  async function withPolicies() {
    const fleet = await setUp(store);
    fleet.gear.breaker('payments');
    fleet.gear.limiter('api', FIVE_A_MINUTE);
    await fleet.gear.ready();
    return fleet;
  }

  test('a record has who, what, why, before and after, and the newest is first', async () => {
    const { admin, clock } = await withPolicies();
    await admin.limiters.patch('api', { options: { limit: 9 }, reason: 'sale' });
    await admin.breakers.trip('payments', { forMs: 1000 });
    const common = { at: clock(), actor: 'alice', subject: null, outcome: 'applied', error: null };
    expect((await admin.audit()).items).toEqual([
      {
        ...{
          ...common,
          id: 2,
          action: 'trip',
          kind: 'breaker',
          name: 'payments',
          reason: null,
          request: { forMs: 1000 },
        },
        before: { state: 'closed', hold: null },
        after: { state: 'open', hold: expect.objectContaining({ type: 'trip' }) },
      },
      {
        ...{ ...common, id: 1, action: 'patch', kind: 'limiter', name: 'api', reason: 'sale' },
        ...{ request: { options: { limit: 9 } }, before: {}, after: { limit: 9 } },
      },
    ]);
  });

  test('it is read a page at a time, whole or for one policy', async () => {
    const { admin } = await withPolicies();
    for (let round = 0; round < 6; round++) {
      await admin.breakers.reset('payments', { subject: 'a' });
      await admin.limiters.clearUsage('api', 'u');
    }
    async function pages(query: object, cursor?: string): Promise<number[][]> {
      const { items, nextCursor } = await admin.audit({ ...query, cursor });
      return [items.map(({ id }) => id), ...(nextCursor === null ? [] : await pages(query, nextCursor))];
    }
    expect(await pages({ limit: 6 })).toEqual([
      [12, 11, 10, 9, 8, 7],
      [6, 5, 4, 3, 2, 1],
    ]);
    expect(await pages({ limit: 4, kind: 'breaker', name: 'payments' })).toEqual([
      [11, 9, 7, 5],
      [3, 1],
    ]);
    await expect(admin.audit({ name: 'payments' })).rejects.toMatchObject({ field: 'kind' });
  });

  test("one actor's flood evicts only its own records, in a log that was stored with no order too", async () => {
    const { admin, own, namespace } = await withPolicies();
    const redis = rawRedis(await store.url());
    const log = `${namespace}:v1:fleet:{fleet}:audit`;
    await admin.limiters.ban('api', 'u');
    const stored = (await redis.hget(log, '1')) as string;
    const flood = Array.from({ length: 9999 }, (_, i) => [i + 2, stored.replace('alice', 'robot')]);
    await redis.hset(log, { ...Object.fromEntries(flood), last: 10_000 });
    await redis.del(`${log}-order`, `${log}-actors`);
    const ids = async (query: object) => (await admin.audit(query)).items.map(({ id }) => id);
    expect(await ids({ actor: 'alice' })).toEqual([1]);

    const robot = createAdmin(own, { actor: 'robot' });
    for (let n = 0; n < 25; n++) await robot.limiters.ban('api', n);
    expect(await ids({ actor: 'alice' })).toEqual([1]);
    expect(await ids({ cursor: '28' })).toEqual([27, 26, 1]);
    expect(await ids({ limit: 2 })).toEqual([10_025, 10_024]);
    expect(await redis.zrange(`${log}-actors`, 0, -1, 'WITHSCORES')).toEqual(['"alice"', '1', '"robot"', '10000']);
  });

  test('a partial filter matches any part of a name, subject or actor, in either case', async () => {
    const { admin } = await withPolicies();
    await admin.limiters.ban('api', 'Émile "E" Roy', { reason: 'not payments' });
    await admin.breakers.reset('payments', { subject: 'royal' });
    const ids = async (query: object) => (await admin.audit({ ...query, partial: true })).items.map(({ id }) => id);
    expect(await ids({ subject: ' ROY ' })).toEqual([2, 1]);
    expect(await ids({ subject: 'émile "e' })).toEqual([1]);
    expect(await ids({ name: 'Pay', actor: 'ALI' })).toEqual([2]);
    expect(await ids({ kind: 'limiter' })).toEqual([1]);
    expect((await admin.audit({ subject: 'roy' })).items).toEqual([]);
  });

  test('no record, no change', async () => {
    const { admin, namespace } = await withPolicies();
    await rawRedis(await store.url()).set(`${namespace}:v1:fleet:{fleet}:audit`, 'not a hash');
    await expect(admin.breakers.trip('payments')).rejects.toMatchObject({ code: 'STORE_UNAVAILABLE' });
    expect((await admin.breakers.get('payments')).state).toBe('closed');
  });

  test('listeners hear of changes and transitions, whatever another listener throws', async () => {
    const { admin } = await withPolicies();
    const events: AdminEvent[] = [];
    admin.events(() => Promise.reject(new Error('broken')));
    admin.events((event) => events.push(event));
    await admin.breakers.trip('payments');
    await poll(() => events.find(({ type }) => type === 'audit')).toMatchObject({ record: { id: 1, action: 'trip' } });
    await poll(() => events.filter(({ type }) => type === 'stateChange')).toMatchObject([
      { name: 'payments', subject: null, from: 'closed', to: 'open' },
    ]);
  });
});
