import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { rawRedis, sharedStores } from '../support/gear.js';
import { FIVE_A_MINUTE, setUp } from './setup.js';

allowConcurrentTests();

describe.concurrent.each(sharedStores)('on $name', (store) => {
  async function withPolicies() {
    const fleet = await setUp(store);
    const api = fleet.gear.limiter('api', FIVE_A_MINUTE);
    fleet.gear.breaker('payments', { maxOpenMs: 60_000 });
    fleet.gear.bulkhead('db', { maxConcurrent: 2 });
    await fleet.gear.ready();
    return { ...fleet, api };
  }

  test('a spent limit of 5 raised to 10 lets 5 more pass, and stands when an old replica restarts', async () => {
    const { admin, api, gear, replica } = await withPolicies();
    await api.take('u', { cost: 5 });
    await admin.limiters.patch('api', { options: { limit: 10 } });
    await poll(() => api.peek('u')).toMatchObject({ limit: 10 });
    await gear.close();

    const restarted = (await replica()).limiter('api', FIVE_A_MINUTE);
    const decisions = await Promise.all(Array.from({ length: 7 }, () => restarted.take('u')));
    expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(5);
  });

  test('the client that patches runs the patch at once, and a limit of 0 refuses all', async () => {
    const { gear, api } = await withPolicies();
    await createAdmin(gear).limiters.patch('api', { options: { limit: 0 } });
    expect((await api.take('u')).allowed).toBe(false);
    await createAdmin(gear).bulkheads.patch('db', { options: { maxConcurrent: 0 } });
    await expect(gear.bulkhead('db', { maxConcurrent: 2 }).acquire()).rejects.toMatchObject({ code: 'BULKHEAD_FULL' });
  });

  test('each field keeps its own author, reason and expiry', async () => {
    const { admin, own, clock } = await withPolicies();
    const at = clock();
    await admin.breakers.patch('payments', { options: { trip: { consecutiveFailures: 9 } }, reason: 'noisy' });
    const bob = createAdmin(own, { actor: 'bob' });
    const patched = await bob.breakers.patch('payments', { options: { shadow: true }, forMs: 1000 });

    expect(patched.options).toMatchObject({ trip: { consecutiveFailures: 9 }, shadow: true, maxOpenMs: 60_000 });
    expect(patched.patch?.fields).toEqual([
      { field: 'trip.consecutiveFailures', value: 9, by: 'alice', reason: 'noisy', at, expiresAt: null },
      { field: 'shadow', value: true, by: 'bob', reason: null, at, expiresAt: at + 1000 },
    ]);
    clock.advance(1000);
    expect((await admin.breakers.get('payments')).patch?.options).toEqual({ trip: { consecutiveFailures: 9 } });
  });

  test('a patch that lapses leaves replicas, and Redis, as they were', async () => {
    const { admin, api, clock, namespace } = await withPolicies();
    await admin.limiters.patch('api', { options: { limit: 1 }, forMs: 1000 });
    await poll(() => api.peek('u')).toMatchObject({ limit: 1 });
    clock.advance(1000);
    await poll(() => api.peek('u')).toMatchObject({ limit: 5 });
    const redis = rawRedis(await store.url());
    await poll(() => redis.exists(`${namespace}:v1:fleet:{fleet}:patches`)).toBe(0);
  });

  test('patches made at once all stand, and each is audited against the one before', async () => {
    const { admin } = await withPolicies();
    const options = { maxConcurrent: 3, maxQueue: 4, maxWaitMs: 5, leaseMs: 600, maxHoldMs: 7000, shadow: true };
    await Promise.all(
      Object.entries(options).map(([field, value]) => admin.bulkheads.patch('db', { options: { [field]: value } })),
    );
    expect((await admin.bulkheads.get('db')).patch?.options).toEqual(options);
    expect((await admin.replicas()).revision).toBe(6);
    for (const { before, request, after } of (await admin.audit()).items) {
      expect(after).toEqual({ ...before, ...(request.options as object) });
    }
  });

  test('null removes one field, and clearPatch all', async () => {
    const { admin } = await withPolicies();
    await admin.bulkheads.patch('db', { options: { maxConcurrent: 9, maxQueue: 1 } });
    expect(await admin.bulkheads.patch('db', { options: { maxQueue: null } })).toMatchObject({
      maxConcurrent: 9,
      maxQueue: 100,
    });
    expect(await admin.bulkheads.clearPatch('db')).toMatchObject({ maxConcurrent: 2, patch: null });
  });

  test('limit and rules.default.limit are one field, whichever way the limiter is declared', async () => {
    const { admin, gear } = await withPolicies();
    gear.limiter('nested', { rules: { default: FIVE_A_MINUTE } });
    await gear.ready();
    for (const name of ['api', 'nested']) {
      await admin.limiters.patch(name, { options: { limit: 7 } });
      const { rules, patch } = await admin.limiters.patch(name, { options: { rules: { default: { limit: 8 } } } });
      expect([rules.default?.limit, patch?.fields.length]).toEqual([8, 1]);
      expect((await admin.limiters.patch(name, { options: { limit: null } })).patch).toBeNull();
    }
  });

  test('a patch that does not fit names its field, and changes nothing', async () => {
    const { admin } = await withPolicies();
    const cases = [
      ['limiters', 'api', { limt: 5 }, 'options.limt'],
      ['limiters', 'api', { limt: null }, 'options.limt'],
      ['limiters', 'api', { limit: 0.5 }, 'options.limit'],
      ['limiters', 'api', { limit: '5' }, 'options.limit'],
      ['limiters', 'api', { burst: 5 }, 'options.burst'],
      ['limiters', 'api', { algorithm: 'sliding-log' }, 'options.algorithm'],
      ['limiters', 'api', { perMember: true }, 'options.perMember'],
      ['limiters', 'api', { rules: { day: { limit: 1 } } }, 'options.rules.day'],
      ['limiters', 'api', { shadow: 1 }, 'options.shadow'],
      ['limiters', 'api', {}, 'options'],
      ['breakers', 'payments', { openMs: 90_000 }, 'options.maxOpenMs'],
      ['breakers', 'payments', { trip: { consecutiveFailures: 0 } }, 'options.trip.consecutiveFailures'],
      ['breakers', 'payments', { trip: { failures: 3 } }, 'options.trip.windowMs'],
      ['bulkheads', 'db', { maxQueue: 5, maxConcurrent: -1 }, 'options.maxConcurrent'],
    ] as const;
    for (const [group, name, options, field] of cases) {
      await expect(admin[group].patch(name, { options })).rejects.toMatchObject({ code: 'INVALID_CONFIG', field });
    }
    expect([(await admin.replicas()).revision, (await admin.audit()).items]).toEqual([0, []]);
  });

  test('a patch may fit only some declarations, and the replica list shows who ignores it', async () => {
    const { admin, replica } = await withPolicies();
    const newer = await replica('web-2');
    newer.limiter('api', { ...FIVE_A_MINUTE, algorithm: 'token-bucket' });
    await newer.ready();

    const { declarations } = await admin.limiters.patch('api', { options: { burst: 50 } });
    expect(declarations).toMatchObject([
      { replicas: ['web-1'], patchIgnored: true },
      { replicas: ['web-2'], patchIgnored: false },
    ]);
    const api = [{ kind: 'limiter', name: 'api' }];
    await poll(admin.replicas).toMatchObject({
      revision: 1,
      items: [
        { label: 'web-1', revision: 1, policies: 3, ignoredPatches: api, differences: api },
        { label: 'web-2', revision: 1, policies: 1, ignoredPatches: [], differences: api },
      ],
    });
    await newer.close();
    expect((await admin.replicas()).items).toMatchObject([{ label: 'web-1', differences: [] }]);
  });
});
