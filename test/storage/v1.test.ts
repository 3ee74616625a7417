// The promise of format v1. A later release may add to this file, but never changes v1.json or what is expected of it.
import { describe, expect, test } from 'vitest';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { sharedStores } from '../support/gear.js';
import { fixture, openFixture, withNewFields } from './fixture.js';
import { END, limiters, ODD_NAME, ODD_SUBJECT, START } from './policies.js';

allowConcurrentTests();

const variants = [
  ...sharedStores.map((store) => ({ ...store, form: 'as written', extend: false })),
  { ...sharedStores[0], form: 'with fields added', extend: true },
];

const fail = async (breaker) => (await breaker.acquire()).failure();
const succeed = async (breaker) => (await breaker.acquire()).success();
const stateOf = async (breaker) => (await breaker.status()).state;

describe.concurrent.each(variants)('v1 $form, on $name', ({ url, extend }) => {
  const open = async () => openFixture(await url(), { extend });

  describe('limiters', () => {
    // The limiter and subject; what remains and the time until full; a cost that must wait, and for how long.
    test.each([
      ['bucket', 'user', 5, 86_000, 6, 2000],
      ['yearly', 'user', 316, 31_622_390_000, 317, 25],
      ['window', 'user', 2, 51_000, 3, 51_000],
      ['log', 'user', 1, 60_000, 2, 50_000],
      ['log', 'user', 1, 60_000, 4, 51_000],
      ['bucket', 'debtor', 0, 144_000, 1, 30_000],
      ['window', 'debtor', 0, 60_000, 1, 60_000],
      ['log', 'debtor', 0, 60_000, 2, 60_000],
      ['bucket', 'trial', 150, 30_000, 151, 600],
      [ODD_NAME, ODD_SUBJECT, 1, 51_000, 2, 51_000],
    ])('%s has %s at %i left', async (name, subject, remaining, resetAfterMs, cost, retryAfterMs) => {
      const { limiter, admin, clock } = await open();
      const take = () => limiter(name).take(subject, { cost });
      expect(await admin.limiters.usage(name, subject)).toMatchObject({ remaining });
      expect(await take()).toMatchObject({ reason: 'limit', remaining, resetAfterMs, retryAfterMs, degraded: false });
      clock.advance(retryAfterMs - 1);
      expect(await take()).toMatchObject({ allowed: false, retryAfterMs: 1 });
      clock.advance(1);
      expect(await take()).toMatchObject({ allowed: true });
    });

    test.each(['bucket', 'window', 'log'])('%s takes a charge and its refund, and keeps its TTL', async (name) => {
      const { limiter, redis, namespace } = await open();
      const left = async () => (await limiter(name).peek('user', { cost: 0 })).remaining;
      const before = await left();
      const decision = await limiter(name).take('user');
      expect(await left()).toBe(before - 1);
      await limiter(name).settle(decision, 0);
      expect(await left()).toBe(before);
      expect(await redis.pttl(`${namespace}:v1:limiter:{${name}:user}:${name[0]}`)).toBeGreaterThan(3_000_000);
    });

    test.each([
      ['window', 9],
      ['log', 9],
    ])('the debt of %s counts under a higher limit', async (name, used) => {
      const { limiter } = await open();
      const decision = await limiter(name).take('debtor', { limits: { default: { limit: 20 } } });
      expect(decision).toMatchObject({ allowed: true, remaining: 20 - used - 1 });
    });

    test('a lockout runs its course', async () => {
      const { limiter, clock } = await open();
      expect(await limiter('logins').take('user')).toMatchObject({ reason: 'blocked', retryAfterMs: 891_000 });
      clock.advance(891_000);
      expect(await limiter('logins').take('user')).toMatchObject({ allowed: true, remaining: 1 });
    });

    test('members keep their own counts and lockouts, and a reset finds them all', async () => {
      const { limiter } = await open();
      const take = (member) => limiter('tenants').take('acme', { member });
      const left = (shared, bucket, log, window) => ({
        'per minute': { remaining: shared, resetAfterMs: 50_000 },
        bucket: { remaining: bucket },
        log: { remaining: log },
        window: { remaining: window },
      });
      const locked = { reason: 'blocked', retryAfterMs: 291_000 };
      expect(await take(ODD_SUBJECT)).toMatchObject({ ...locked, rules: left(96, 0, 1, 2) });
      expect(await take('new')).toMatchObject({ allowed: true, rules: left(95, 2, 3, 4) });
      expect(await limiter('tenants').peek('acme', { member: 'calm', cost: 0 })).toMatchObject({
        rules: left(95, 2, 3, 4),
      });
      await limiter('tenants').reset('acme');
      expect(await take('calm')).toMatchObject({ allowed: true, rules: left(99, 2, 3, 4) });
      expect(await take(ODD_SUBJECT)).toMatchObject({ allowed: true, rules: left(98, 2, 3, 4) });
    });

    test('overrides and bans are listed, hold, lapse and can be lifted', async () => {
      const { limiter, admin, clock } = await open();
      const take = (subject) => limiter('bucket').take(subject);
      const set = (reason, expiresAt) => ({ at: END, by: 'ops', reason, expiresAt });
      const limits = { default: { limit: 100, burst: 200 } };
      expect((await admin.limiters.overrides('bucket')).items).toMatchObject([
        { subject: ODD_SUBJECT, override: null, ban: set('scraping "naïvely"', null) },
        { subject: 'partner', override: { limits, ...set(null, null) }, ban: set(null, END + 60_000) },
        { subject: 'trial', override: { limits, ...set('a trial', END + 3_600_000) }, ban: null },
      ]);
      expect(await take('partner')).toMatchObject({ reason: 'blocked', retryAfterMs: 60_000 });
      clock.advance(3_600_000);
      expect(await take('partner')).toMatchObject({ allowed: true, limit: 200 });
      expect(await take('trial')).toMatchObject({ allowed: true, limit: 20 });
      expect(await take(ODD_SUBJECT)).toMatchObject({ reason: 'blocked', retryAfterMs: null });
      await admin.limiters.clearBan('bucket', ODD_SUBJECT);
      expect(await take(ODD_SUBJECT)).toMatchObject({ allowed: true });
      expect((await admin.limiters.overrides('bucket')).items).toMatchObject([{ subject: 'partner' }]);
    });
  });

  describe('breakers', () => {
    test('a streak goes on, and opens for as long as its patch says', async () => {
      const streak = (await open()).breaker('streak');
      expect(await streak.status()).toMatchObject({ state: 'closed', consecutiveFailures: 2 });
      await fail(streak);
      expect(await streak.status()).toMatchObject({ state: 'open', retryAfterMs: 5000 });
    });

    test('a window goes on counting', async () => {
      const rate = (await open()).breaker('rate');
      expect(await rate.status()).toMatchObject({ state: 'closed', window: { calls: 5, failures: 2, slow: 1 } });
      await fail(rate);
      expect(await rate.status()).toMatchObject({ state: 'open', lastTrip: { cause: 'failure-rate' } });
    });

    test('a window forgets each bucket in its time', async () => {
      const { breaker, clock } = await open();
      clock.set(START + 60_000);
      expect((await breaker('rate').status()).window).toMatchObject({ calls: 2, failures: 1, slow: 0 });
    });

    test('a failing replica still counts toward minimumReplicas', async () => {
      const quorum = (await open()).breaker('quorum');
      expect(await quorum.status()).toMatchObject({ state: 'closed', consecutiveFailures: 2 });
      await fail(quorum);
      expect(await stateOf(quorum)).toBe('open');
    });

    test.each([
      ['open', undefined],
      [ODD_NAME, ODD_SUBJECT],
    ])('%s stays open until its time', async (name, subject) => {
      const { breaker, admin, clock } = await open();
      const circuit = subject ? breaker(name).for(subject) : breaker(name);
      const trip = { at: START + 1000, cause: 'consecutive-failures', replica: 'web-1', error: 'Error ECONNRESET' };
      expect(await admin.breakers.get(name, { subject })).toMatchObject({
        ...{ state: 'open', since: START + 1000, hold: null, lastTrip: trip },
        history: [{ from: 'closed', to: 'open', ...trip }],
      });
      await expect(circuit.acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN', retryAfterMs: 21_000 });
      clock.advance(21_000);
      for (let i = 0; i < 3; i++) await succeed(circuit);
      const { history } = await admin.breakers.get(name, { subject });
      expect(history.map(({ to }) => to)).toEqual(['closed', 'half-open', 'open']);
    });

    test('a probe keeps its place until it times out, and earlier successes count', async () => {
      const { breaker, clock } = await open();
      const probing = breaker('probing');
      expect(await probing.status()).toMatchObject({ state: 'half-open', probes: { active: 1, successes: 1 } });
      clock.advance(19_999);
      await expect(probing.acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
      clock.advance(1);
      await succeed(probing);
      expect(await stateOf(probing)).toBe('half-open');
      await succeed(probing);
      expect(await stateOf(probing)).toBe('closed');
    });

    test('the open period goes on doubling', async () => {
      const { breaker, clock } = await open();
      clock.advance(20_000);
      await fail(breaker('probing'));
      expect(await breaker('probing').status()).toMatchObject({ state: 'open', retryAfterMs: 4000 });
    });

    test('a trip with no end holds until it is reset', async () => {
      const { breaker, admin, clock } = await open();
      clock.advance(400 * 86_400_000);
      const hold = { type: 'trip', reason: 'maintenance', by: 'ops', since: START + 1000, expiresAt: null };
      expect(await breaker('held').status()).toMatchObject({ state: 'open', hold });
      await expect(breaker('held').acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN', retryAfterMs: null });
      await admin.breakers.reset('held');
      expect(await breaker('held').execute(() => 'served')).toBe('served');
    });

    test("a bypass and a subject's trip hold until their time", async () => {
      const { breaker, admin, clock } = await open();
      const expiresAt = START + 61_000;
      const [bypassed, host] = [breaker('bypassed'), breaker(ODD_NAME).for('db:5432')];
      const holds = await admin.breakers.holds(ODD_NAME);
      expect(holds.items).toMatchObject([{ subject: 'db:5432', state: 'open', hold: { type: 'trip', expiresAt } }]);
      clock.set(expiresAt - 1);
      await fail(bypassed);
      expect(await bypassed.status()).toMatchObject({ state: 'closed', hold: { type: 'bypass', expiresAt } });
      expect([await stateOf(host), await stateOf(breaker(ODD_NAME))]).toEqual(['open', 'closed']);
      clock.set(expiresAt);
      await fail(bypassed);
      expect([await stateOf(host), await stateOf(bypassed)]).toEqual(['half-open', 'open']);
    });
  });

  describe('bulkheads', () => {
    const members = Object.entries(fixture.keys['v1:bulkhead:{pool}'].value);
    const onShelf = (shelf) => members.filter(([, score]) => Math.floor(score / 1e14) === shelf);

    test('holders keep their places and waiters their order, until their leases run out', async () => {
      const { bulkhead, admin, clock } = await open();
      const { permits, ...counts } = await admin.bulkheads.get('pool');
      expect(counts).toMatchObject({ active: 2, queued: 2 });
      expect(permits).toMatchObject([
        { replica: 'web-2', acquiredAt: START, leaseExpiresAt: START + 60_000 },
        { replica: 'web-1', acquiredAt: START + 1000, leaseExpiresAt: START + 61_000 },
      ]);

      const pool = bulkhead('pool');
      clock.set(START + 59_999);
      const waiting = pool.acquire();
      await poll(() => pool.status()).toMatchObject({ active: 2, queued: 3 });
      await expect(pool.acquire()).rejects.toMatchObject({ code: 'BULKHEAD_FULL' });
      const holders = async () => (await admin.bulkheads.get('pool')).permits.map(({ id }) => id);
      const [[first], [second]] = onShelf(1);
      clock.set(START + 60_000);
      await poll(holders).toEqual([permits[1].id, first]);
      clock.set(START + 61_000);
      await poll(holders).toEqual([first, second]);
      clock.set(END + 60_000);
      await waiting;
      expect(await pool.status()).toMatchObject({ active: 1, queued: 0 });
    });

    test("a subject's holder keeps its place until it is revoked", async () => {
      const { bulkhead, admin } = await open();
      const slots = bulkhead(ODD_NAME).for(ODD_SUBJECT);
      await expect(slots.acquire()).rejects.toMatchObject({ code: 'BULKHEAD_FULL' });
      const { permits } = await admin.bulkheads.get(ODD_NAME, { subject: ODD_SUBJECT });
      await admin.bulkheads.revoke(ODD_NAME, permits[0].id, { subject: ODD_SUBJECT });
      expect(await slots.execute(() => 'served')).toBe('served');
    });

    test('a tombstone outlasts the leases, and with its message ends the permit that it names', async () => {
      const { bulkhead, admin, clock, redis, namespace } = await open();
      const [[revoked, tombstone]] = onShelf(4);
      const key = `${namespace}:v1:bulkhead:{pool}`;
      clock.set(END + 60_000);
      const { signal } = await bulkhead('pool').acquire();
      expect(await redis.zscore(key, revoked)).toBe(String(tombstone));

      // No new client can have the recorded id, so the tombstone is copied to a live one.
      const [{ id }] = (await admin.bulkheads.get('pool')).permits;
      await redis.zadd(key, tombstone, id);
      const { channel, text } = fixture.messages.bulkhead;
      const message = JSON.stringify({ ...JSON.parse(extend ? withNewFields(text) : text), key, ids: [id] });
      await redis.publish(`${namespace}:${channel.replace(/\w+$/, id.split('-')[0])}`, message);
      // Sooner than the renewal that would find it without the message.
      await poll(() => signal.reason?.name, { timeout: 15_000 }).toBe('LeaseLostError');
    });
  });

  describe('the fleet', () => {
    test('replicas are listed, and a new one joins them', async () => {
      const { gear, limiter, admin } = await open();
      limiter('bucket');
      await gear.ready();
      const patched = [{ kind: 'limiter', name: 'patched' }];
      expect(await admin.replicas()).toMatchObject({
        revision: 3,
        items: [
          { label: 'web-0', revision: 0, policies: 1, ignoredPatches: [], differences: [] },
          { label: 'web-1', revision: 3, policies: 19, ignoredPatches: [], differences: patched },
          { label: 'web-2', revision: 3, policies: 3, ignoredPatches: patched, differences: patched },
          { label: 'web-3', revision: 3, policies: 1, ignoredPatches: [], differences: [] },
        ],
      });
      const { declarations } = await admin.limiters.get('bucket');
      expect(declarations).toMatchObject([{ options: limiters.bucket, replicas: ['web-1', 'web-3'] }]);
    });

    test('policies are listed, and their counters go on', async () => {
      const { gear, limiter, admin } = await open();
      const names = async (kind) => (await admin[kind].list()).items.map(({ name }) => name).sort();
      expect(await names('limiters')).toEqual(Object.keys(limiters).sort());
      expect(await names('bulkheads')).toEqual(['pool', ODD_NAME]);
      expect(await names('breakers')).toHaveLength(8);
      expect((await admin.pipelines()).items).toMatchObject([{ name: 'checkout', counters: { fallbacks: 1 } }]);
      expect((await admin.breakers.get('rate')).counters).toMatchObject({ successes: 3, failures: 2, slow: 1 });
      expect((await admin.bulkheads.get('pool')).counters).toMatchObject({ granted: 3, refused: 0 });
      await limiter('logins').take('other');
      await gear.ready();
      expect((await admin.limiters.get('logins')).counters).toMatchObject({ allowed: 3, refused: 1 });
    });

    test('patches apply, lapse field by field, and take further changes', async () => {
      const { gear, limiter, admin, clock } = await open();
      const capacity = async () => (await limiter('patched').peek('user')).limit;
      expect((await admin.limiters.get('patched')).patch.fields).toMatchObject([
        { field: 'limit', value: 3, by: 'ops', reason: 'overload', at: START + 1000, expiresAt: null },
        { field: 'burst', value: 7, by: 'ops', reason: null, at: START + 1000, expiresAt: START + 61_000 },
      ]);
      expect(await capacity()).toBe(7);
      clock.set(END + 60_000);
      await gear.ready();
      expect(await capacity()).toBe(3);
      expect((await admin.breakers.get('streak')).patch).toBeNull();
      const { patch } = await admin.limiters.patch('patched', { options: { windowMs: 1000 } });
      expect(patch.options).toEqual({ limit: 3, windowMs: 1000 });
    });

    test('the audit log is read whole and by policy, and goes on', async () => {
      const { admin } = await open();
      await admin.breakers.reset('held');
      const { items } = await admin.audit();
      expect(items.map(({ id, action }) => `${id} ${action}`).join(', ')).toBe(
        '12 reset, 11 patch, 10 ban, 9 ban, 8 override, 7 override, 6 patch, 5 patch, 4 revoke, 3 trip, 2 bypass, 1 trip',
      );
      expect((await admin.audit({ kind: 'breaker', name: ODD_NAME })).items).toMatchObject([
        {
          ...{ id: 3, at: START + 1000, actor: 'ops', action: 'trip', name: ODD_NAME, subject: 'db:5432' },
          ...{ reason: null, request: { forMs: 60_000 }, outcome: 'applied', error: null },
          ...{ before: { state: 'closed', hold: null }, after: { state: 'open', hold: { type: 'trip' } } },
        },
      ]);
    });

    test('messages are understood, and one of an unknown type is ignored', async () => {
      const { admin, redis, namespace } = await open();
      const events = [];
      admin.events((event) => events.push(event));
      const { breaker, limiter, audit, config, fleet } = fixture.messages;
      const unknown = { ...fleet, text: '{"type":"later"}' };
      // One key's slot, so that on Cluster one node publishes them all, in order.
      const publish = "for i = 2, #ARGV do redis.call('PUBLISH', ARGV[1], ARGV[i]) end";
      const texts = [unknown, breaker, limiter, audit, config, fleet].map(({ text }) => text);
      await redis.eval(
        publish,
        1,
        namespace,
        `${namespace}:${fleet.channel}`,
        extend ? texts.map(withNewFields) : texts,
      );
      await poll(() => events).toMatchObject([
        { type: 'stateChange', name: 'probing', subject: null, from: 'closed', to: 'open' },
        { type: 'audit', record: { id: 1, action: 'trip', name: 'held' } },
        { type: 'config' },
        { type: 'fleet' },
      ]);
    });
  });
});

test.concurrent("a later release's option leaves its declaration listed, and other declarations in use", async () => {
  const { admin, redis, namespace } = await openFixture(await sharedStores[0].url());
  const key = `${namespace}:v1:fleet:{fleet}:limiter:patched:declarations`;
  const [id, text] = Object.entries(await redis.hgetall(key)).find(([, each]) => each.includes('fixed-window'));
  await redis.hset(key, id, withNewFields(text));
  const { declarations, options } = await admin.limiters.get('patched');
  expect(declarations.map((each) => each.options.later)).toEqual([1, undefined]);
  expect(options).toMatchObject({ algorithm: 'token-bucket', limit: 3 });
});
