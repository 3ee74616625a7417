import { createSwitchgear, retry } from 'switchgear';
import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { allowConcurrentTests, atTestEnd } from '../support/concurrent.js';
import { connect, keysOf, rawRedis, sharedStores, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { redisUrl } from '../support/redis.js';
import { FIVE_A_MINUTE, setUp } from './setup.js';

allowConcurrentTests();

describe.concurrent.each(sharedStores)('on $name', (store) => {
  test('paging gives each name of one kind once, and a prefix narrows it', async () => {
    const { admin, gear } = await setUp(store);
    const names = ['a', 'a b', 'a:b', 'a{b}', 'ab', '{}', '}x', '~', 'é'];
    for (const name of names) gear.breaker(name);
    gear.limiter('a', FIVE_A_MINUTE);
    await gear.ready();
    async function all(prefix?: string, cursor?: string): Promise<string[]> {
      const { items, nextCursor } = await admin.breakers.list({ limit: 1, prefix, cursor });
      return [...items.map(({ name }) => name), ...(nextCursor === null ? [] : await all(prefix, nextCursor))];
    }

    expect((await all()).sort()).toEqual(names.toSorted());
    expect((await all('a')).sort()).toEqual(['a', 'a b', 'a:b', 'ab', 'a{b}']);
    await expect(admin.breakers.list({ cursor: 'a b' })).rejects.toMatchObject({ field: 'cursor' });
    await expect(admin.breakers.list({ limit: 501 })).rejects.toMatchObject({ field: 'limit' });
  });

  test('declarations are those of live replicas, commonest first, and then the last known', async () => {
    const { admin, gear, replica } = await setUp(store);
    const others = await Promise.all([replica('web-2'), replica('web-3')]);
    gear.bulkhead('db', { maxConcurrent: 1 });
    for (const other of others) other.bulkhead('db', { maxConcurrent: 2 });
    await Promise.all([gear, ...others].map((one) => one.ready()));
    expect(await admin.bulkheads.get('db')).toMatchObject({
      maxConcurrent: 2,
      replicas: 3,
      declarations: [
        { options: { maxConcurrent: 2 }, replicas: ['web-2', 'web-3'] },
        { options: { maxConcurrent: 1 }, replicas: ['web-1'] },
      ],
    });

    await Promise.all(others.map((other) => other.close()));
    expect((await admin.bulkheads.get('db')).declarations).toMatchObject([{ replicas: ['web-1'] }]);
    await gear.close();
    expect(await admin.bulkheads.get('db')).toMatchObject({
      maxConcurrent: 1,
      replicas: 0,
      declarations: [{ replicas: [] }],
    });
  });

  test('the options that operators see have all that was declared, and defaults, and nothing else', async () => {
    const { admin, gear } = await setUp(store);
    const shared = { shadow: true, whenRedisDown: 'deny' } as const;
    const limiter = { ...FIVE_A_MINUTE, blockMs: 1, maxBlockMs: 2, topSubjects: false, warnAt: 0.5, ...shared };
    const bulkhead = { maxConcurrent: 2, order: 'fair', adaptive: true, ...shared } as const;
    gear.limiter('api', limiter);
    gear.bulkhead('db', bulkhead);
    await gear.ready();

    expect((await admin.limiters.get('api')).options).toEqual({ ...limiter, consistency: 'strict' });
    const defaults = { maxQueue: 100, maxWaitMs: 10_000, leaseMs: 10_000, maxHoldMs: 600_000, minConcurrent: 1 };
    expect((await admin.bulkheads.get('db')).options).toEqual({ ...bulkhead, ...defaults });
  });

  test('a name is known for as long as it has operator state, which can be cleared with no declaration left', async () => {
    const { admin, gear, own, namespace } = await setUp(store);
    gear.breaker('payments');
    for (const name of ['api', 'idle']) gear.limiter(name, FIVE_A_MINUTE);
    await gear.close();
    await admin.breakers.trip('payments');
    await admin.limiters.ban('api', 'u');
    await admin.limiters.patch('api', { options: { limit: 1 } });
    const redis = rawRedis(await store.url());
    async function letADayPass() {
      const keys = await keysOf(namespace, await store.url());
      for (const key of keys.filter((key) => key.endsWith(':declarations'))) await redis.del(key);
      const seen = `${namespace}:v1:fleet:{fleet}:seen`;
      for (const policy of await redis.zrange(seen, '0', '-1')) await redis.zadd(seen, 0, policy);
      await own.ready();
    }

    await letADayPass();
    expect((await admin.limiters.list()).items).toMatchObject([
      { name: 'api', options: null, patch: { options: { limit: 1 } } },
    ]);
    expect(await admin.limiters.usage('api', 'u')).toMatchObject({ allowed: null, ban: { by: 'alice' } });
    await expect(admin.limiters.patch('api', { options: { limit: 2 } })).rejects.toMatchObject({ field: 'options' });
    expect((await admin.breakers.get('payments')).state).toBe('open');

    await Promise.all([
      admin.breakers.reset('payments'),
      admin.limiters.clearBan('api', 'u'),
      admin.limiters.clearPatch('api'),
    ]);
    await letADayPass();
    expect([(await admin.breakers.list()).items, (await admin.limiters.list()).items]).toEqual([[], []]);
  });

  test('a named pipeline is listed with its counters', async () => {
    const { admin, gear } = await setUp(store);
    const flaky = gear.pipeline('checkout', retry({ maxRetries: 2, backoff: 'immediate', retryIf: () => true }));
    await expect(flaky.execute(() => Promise.reject(new Error('down')))).rejects.toThrow('down');
    await gear.ready();
    expect((await admin.pipelines()).items).toMatchObject([
      { name: 'checkout', replicas: 1, counters: { retries: 2, sheds: 0 } },
    ]);
  });
});

test.concurrent('listing never scans the keyspace', async () => {
  const redis = await ownRedis();
  const gear = await connect({ redis: redis.url });
  gear.limiter('api', FIVE_A_MINUTE);
  await gear.ready();
  const admin = createAdmin(gear);
  await admin.limiters.ban('api', 'u');
  await Promise.all([
    admin.breakers.list(),
    admin.limiters.list(),
    admin.limiters.overrides('api'),
    admin.replicas(),
    admin.audit(),
  ]);
  const stats = await redis.command<string>('INFO', 'commandstats');
  expect(stats).toContain('cmdstat_zrangebylex');
  expect(stats).not.toMatch(/cmdstat_(scan|keys):/);
});

test.concurrent('an action finds what its own client has just declared, at start-up and later', async () => {
  const gear = createSwitchgear({ redis: redisUrl(), namespace: uniqueNamespace(), timeoutMs: 10_000 });
  atTestEnd(() => gear.close());
  const admin = createAdmin(gear);
  // More than one round of registration.
  const names = Array.from({ length: 600 }, (_, index) => `early-${index}`);
  for (const name of names) gear.breaker(name);
  expect(await admin.breakers.get('early-599')).toMatchObject({ name: 'early-599' });

  const payments = gear.breaker('payments');
  await admin.breakers.trip('payments');
  expect(await payments.status()).toMatchObject({ state: 'open' });
  gear.limiter('api', FIVE_A_MINUTE);
  expect((await admin.limiters.list()).items).toMatchObject([{ name: 'api' }]);
});
