import { Redis } from 'ioredis';
import { createAdmin } from 'switchgear/admin';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect, sharedStores, uniqueNamespace } from '../support/gear.js';
import { redisUrl } from '../support/redis.js';
import { FIVE_A_MINUTE, setUp } from './setup.js';

describe.each(sharedStores)('on $name', (store) => {
  async function withLimiter() {
    const fleet = await setUp(store);
    const api = fleet.gear.limiter('api', FIVE_A_MINUTE);
    await fleet.gear.ready();
    return { ...fleet, api };
  }

  test('reading usage spends nothing, and clearing a subject named * clears it alone', async () => {
    const { admin, api } = await withLimiter();
    await Promise.all([api.take('*', { cost: 5 }), api.take('u', { cost: 5 })]);
    expect(await admin.limiters.usage('api', '*')).toMatchObject({
      ...{ subject: '*', allowed: false, remaining: 0, retryAfterMs: 60_000, override: null, ban: null },
    });
    expect(await admin.limiters.clearUsage('api', '*')).toMatchObject({ allowed: true, remaining: 5 });
    expect([(await api.take('*')).remaining, (await api.take('u')).allowed]).toEqual([4, false]);
  });

  test("an override beats the application's plan until it lapses", async () => {
    const { admin, api, clock } = await withLimiter();
    const limits = { default: { limit: 100 } };
    const { limit, override } = await admin.limiters.override('api', 42, { limits, forMs: 1000, reason: 'launch' });
    expect(limit).toBe(100);
    expect(override).toEqual({ limits, by: 'alice', reason: 'launch', at: clock(), expiresAt: clock() + 1000 });
    expect((await api.take(42, { limits: { default: { limit: 7 } } })).limit).toBe(100);
    clock.advance(1000);
    expect((await api.take(42)).limit).toBe(5);
    expect((await admin.limiters.overrides('api')).items).toEqual([]);
  });

  test('a ban outlasts cleared usage and a cleared override', async () => {
    const { admin, api } = await withLimiter();
    await admin.limiters.override('api', 'u', { limits: { default: { limit: 9 } } });
    expect(await admin.limiters.ban('api', 'u')).toMatchObject({
      allowed: false,
      reason: 'blocked',
      ban: { by: 'alice' },
    });
    await admin.limiters.clearUsage('api', 'u');
    await admin.limiters.clearOverride('api', 'u');
    expect((await api.take('u')).reason).toBe('blocked');
    expect((await admin.limiters.overrides('api')).items).toMatchObject([{ subject: 'u', override: null, ban: {} }]);

    await admin.limiters.clearBan('api', 'u');
    expect((await api.take('u')).allowed).toBe(true);
    expect((await admin.limiters.overrides('api')).items).toEqual([]);
  });

  test('overrides and bans are listed a page at a time', async () => {
    const { admin } = await withLimiter();
    await Promise.all(['a', 'b', 'c'].map((subject) => admin.limiters.ban('api', subject)));
    const first = await admin.limiters.overrides('api', { limit: 2 });
    expect(first.items).toMatchObject([{ subject: 'a' }, { subject: 'b' }]);
    expect(await admin.limiters.overrides('api', { cursor: first.nextCursor as string })).toMatchObject({
      items: [{ subject: 'c' }],
      nextCursor: null,
    });
  });

  test('an override that does not fit names its field, and changes nothing', async () => {
    const { admin } = await withLimiter();
    for (const [limits, field] of [
      [{ day: { limit: 1 } }, 'limits.day'],
      [{ default: { limit: -1 } }, 'limits.default.limit'],
      [{ default: { burst: 9 } }, 'limits.default.burst'],
      [{ default: { limt: 9 } }, 'limits.default.limt'],
      [{ default: {} }, 'limits.default'],
      [{}, 'limits'],
    ] as const) {
      await expect(admin.limiters.override('api', 'u', { limits })).rejects.toMatchObject({
        code: 'INVALID_CONFIG',
        field,
      });
    }
    expect([(await admin.limiters.overrides('api')).items, (await admin.audit()).items]).toEqual([[], []]);
  });

  test("a member's usage is read and cleared apart, and a subject whose rules are all per member can be banned", async () => {
    const { admin, gear } = await setUp(store);
    const seats = gear.limiter('seats', { ...FIVE_A_MINUTE, perMember: true });
    await Promise.all([seats.take('acme', { member: 'ann' }), seats.take('acme', { member: 'bo' }), gear.ready()]);

    expect((await admin.limiters.clearUsage('seats', 'acme', { member: 'ann' })).remaining).toBe(5);
    expect((await admin.limiters.usage('seats', 'acme', { member: 'bo' })).remaining).toBe(4);
    expect(await admin.limiters.ban('seats', 'acme')).toMatchObject({ remaining: null, ban: { by: 'alice' } });
  });

  test('a revoked permit aborts its holder and goes to the next waiter', async () => {
    const { admin, gear } = await setUp(store);
    const db = gear.bulkhead('db', { maxConcurrent: 1 }).for('acme');
    const [stuck] = await Promise.all([db.acquire(), gear.ready()]);
    const waiter = db.acquire();
    const subject = 'acme';
    await expect
      .poll(() => admin.bulkheads.get('db', { subject }))
      .toMatchObject({
        ...{ active: 1, queued: 1, maxConcurrent: 1, permits: [{ id: stuck.id, replica: 'web-1' }] },
      });

    await expect(admin.bulkheads.revoke('db', stuck.id)).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await admin.bulkheads.revoke('db', stuck.id, { subject });
    const { id } = await waiter;
    await expect.poll(() => stuck.signal.reason).toMatchObject({ code: 'LEASE_LOST', reason: 'revoked' });
    expect(await admin.bulkheads.get('db', { subject })).toMatchObject({ queued: 0, permits: [{ id }] });
    expect((await admin.audit()).items).toMatchObject([
      { action: 'revoke', outcome: 'applied', before: { permit: { replica: 'web-1' } }, after: { permit: null } },
      { action: 'revoke', outcome: 'failed' },
    ]);
  });
});

test('the admin sees what a client with an ioredis keyPrefix wrote', async () => {
  const namespace = uniqueNamespace();
  const redis = new Redis(redisUrl(), { keyPrefix: 'app:' });
  onTestFinished(() => redis.disconnect());
  const gear = await connect({ redis, namespace });
  await Promise.all([gear.limiter('api', FIVE_A_MINUTE).take('*'), gear.ready()]);
  expect((await createAdmin(await connect({ namespace })).limiters.usage('api', '*')).remaining).toBe(4);
});
