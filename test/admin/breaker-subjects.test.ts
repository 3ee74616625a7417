import { setTimeout as sleep } from 'node:timers/promises';
import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { fail, inTurn, succeed } from '../breaker/calls.js';
import { startAdmin } from '../support/admin.js';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { connect, rawRedis, sharedStores, uniqueNamespace } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { setUp } from './setup.js';

allowConcurrentTests();

const TOUCHY = { trip: { consecutiveFailures: 1 }, openMs: 1000, successesToClose: 1 };

describe.concurrent.each(sharedStores)('on $name', (store) => {
  async function withHooks(options = {}) {
    const fleet = await setUp(store);
    const hooks = fleet.gear.breaker('hooks', { ...TOUCHY, ...options });
    await fleet.gear.ready();
    const { breakers } = fleet.admin;
    return {
      ...fleet,
      hooks,
      breakers,
      raw: rawRedis(await store.url()),
      keyOf: (subject) => `${fleet.namespace}:v1:breaker:{hooks:${subject}}`,
      listed: async () => (await breakers.subjects('hooks')).items.map(({ subject, state }) => `${subject} ${state}`),
      counts: async () => (await breakers.list()).items.flatMap((each) => [each.openSubjects, each.heldSubjects]),
      /** As if the circuits had been opened before any client kept an index. */
      async loseIndex() {
        const index = `${fleet.namespace}:v1:fleet:{fleet}:breaker:hooks:open`;
        await this.raw.del(index, `${index}-expiry`);
      },
    };
  }

  test('open and held subjects are listed and counted, and follow time with no traffic', async () => {
    const { hooks, breakers, clock, listed, counts } = await withHooks();
    await Promise.all([fail(hooks.for('a:1')), fail(hooks.for('c')), succeed(hooks.for('fine')), fail(hooks)]);
    await breakers.bypass('hooks', { subject: 'b', forMs: 500 });
    await breakers.trip('hooks', { subject: 'd' });
    await poll(listed).toEqual(['a:1 open', 'b closed', 'c open', 'd open']);
    expect(await counts()).toEqual([3, 2]);
    expect((await breakers.subjects('hooks')).items[0]).toEqual({
      ...{ subject: 'a:1', state: 'open', since: clock(), hold: null },
      lastTrip: { at: clock(), cause: 'consecutive-failures', replica: 'web-1', error: expect.anything() },
      outage: expect.objectContaining({ cause: 'consecutive-failures', failedProbes: 0 }),
    });

    clock.advance(1000);
    await succeed(hooks.for('c'));
    expect(await counts()).toEqual([2, 1]);
    expect(await listed()).toEqual(['a:1 half-open', 'd open']);
  });

  test('pages give each subject once, and counts go beyond the sample', async () => {
    const { hooks, breakers, counts } = await withHooks();
    const hosts = Array.from({ length: 30 }, (_, index) => `host-${index + 10}`);
    await Promise.all(
      hosts.map((subject, i) => (i % 3 ? fail(hooks.for(subject)) : breakers.bypass('hooks', { subject }))),
    );
    await poll(counts).toEqual([20, 10]);
    const seen = [];
    for (let cursor: string | null | undefined; cursor !== null; ) {
      const page = await breakers.subjects('hooks', { cursor, limit: 7 });
      seen.push(...page.items.map(({ subject }) => subject));
      cursor = page.nextCursor;
    }
    expect(seen).toEqual(hosts);
  });

  test('a record that has gone is not counted, and its entry is removed', async () => {
    const { hooks, raw, keyOf, listed, counts, namespace } = await withHooks();
    await fail(hooks.for('a'));
    await poll(counts).toEqual([1, 0]);
    const index = `${namespace}:v1:fleet:{fleet}:breaker:hooks:open`;
    expect(Math.abs((await raw.pttl(index)) - (await raw.pttl(keyOf('a'))))).toBeLessThan(60_000);
    await raw.del(keyOf('a'));
    expect([await counts(), await listed()]).toEqual([[0, 0], []]);
    await poll(() => raw.exists(index, `${index}-expiry`)).toBe(0);
  });

  test('a circuit that its opener never indexed is found by its message, or by its next call', async () => {
    const { hooks, raw, keyOf, listed, clock, namespace } = await withHooks();
    const stamp = { at: clock(), generation: 'g', revision: 1, openUntil: clock() + 1000 };
    const record = JSON.stringify({ ...stamp, state: 'open', since: clock() });
    await Promise.all(['heard', 'called'].map((subject) => raw.set(keyOf(subject), record, 'PX', 60_000)));
    const change = {
      ...stamp,
      type: 'breaker',
      name: 'hooks',
      subject: 'heard',
      from: 'closed',
      to: 'open',
      cause: 'x',
    };
    await raw.publish(`${namespace}:v1:events:0`, JSON.stringify(change));
    await poll(listed).toEqual(['heard open']);
    expect(await succeed(hooks.for('called'))).toBe('CIRCUIT_OPEN');
    await poll(listed).toEqual(['called open', 'heard open']);
  });

  test('the trip that began an outage is kept through probes, until the circuit closes', async () => {
    const { hooks, breakers, clock } = await withHooks();
    const get = (subject = 'a') => breakers.get('hooks', { subject });
    const began = { at: clock(), cause: 'consecutive-failures', replica: 'web-1' };
    await fail(hooks.for('a'));
    expect(await get()).toMatchObject({ stored: true, outage: { ...began, failedProbes: 0 } });
    expect(await get('A')).toMatchObject({ stored: false, outage: null });
    for (let cycle = 0; cycle < 12; cycle++) {
      clock.advance(1000);
      await fail(hooks.for('a'));
    }
    expect(await get()).toMatchObject({ lastTrip: { cause: 'probe-failed' }, outage: { ...began, failedProbes: 12 } });
    clock.advance(1000);
    await succeed(hooks.for('a'));
    expect((await get()).outage).toBeNull();
    await fail(hooks.for('a'));
    expect((await get()).outage).toMatchObject({ at: clock(), failedProbes: 0 });
  });

  test.each(['cached', 'strict'])(
    "a trip of the breaker stops its subjects' %s calls, in shadow too",
    async (consistency) => {
      const { hooks, breakers, clock, replica } = await withHooks({ consistency, shadow: true });
      await succeed(hooks.for('seen'));
      const hold = { type: 'trip', by: 'alice', reason: 'why', since: clock(), expiresAt: clock() + 500 };
      expect(await breakers.trip('hooks', { forMs: 500, reason: 'why' })).toMatchObject({
        ...{ state: 'open', hold, allSubjectsHold: hold, replacedHold: null },
      });
      const late = (await replica('web-2')).breaker('hooks', { consistency });
      const calls = () =>
        Promise.all([hooks.for('seen'), hooks.for('new'), late.for('x'), hooks].map((c) => succeed(c)));
      expect(await calls()).toEqual(['CIRCUIT_OPEN', 'CIRCUIT_OPEN', 'CIRCUIT_OPEN', 'CIRCUIT_OPEN']);
      const shown = { state: 'open', retryAfterMs: 500, hold: { ...hold, allSubjects: true } };
      expect(await hooks.for('unseen').status()).toMatchObject(shown);
      expect(await breakers.get('hooks', { subject: 'unseen' })).toMatchObject({ ...shown, stored: false });

      clock.advance(500);
      expect(await calls()).toEqual(['ran', 'ran', 'ran', 'ran']);
      expect((await breakers.get('hooks')).allSubjectsHold).toBeNull();
    },
  );

  test("a subject's own hold beats the hold on all subjects", async () => {
    const { hooks, breakers, counts } = await withHooks({ consistency: 'strict' });
    await fail(hooks.for('failing'));
    await breakers.bypass('hooks', { subject: 'vip' });
    await breakers.trip('hooks', { subject: 'bad' });
    const calls = () => Promise.all(['vip', 'bad', 'failing', 'other'].map((subject) => succeed(hooks.for(subject))));
    await breakers.trip('hooks', { allSubjects: true });
    expect(await calls()).toEqual(['ran', 'CIRCUIT_OPEN', 'CIRCUIT_OPEN', 'CIRCUIT_OPEN']);
    await breakers.bypass('hooks', { allSubjects: true });
    expect(await calls()).toEqual(['ran', 'CIRCUIT_OPEN', 'ran', 'ran']);
    expect(await inTurn(3, fail, hooks.for('other'))).toBe(3);
    expect(await counts()).toEqual([1, 2]);
  });

  test("a stored hold on the subjects alone holds them, is exported, and is ended as the breaker's", async () => {
    const { hooks, breakers, admin, clock, raw, namespace } = await withHooks({ consistency: 'strict' });
    const hold = { type: 'trip', by: 'bob', since: clock() };
    await raw.set(`${namespace}:v1:breaker:{hooks}:all`, JSON.stringify({ revision: 1, hold }));
    const calls = () => Promise.all([succeed(hooks), succeed(hooks.for('a'))]);
    await poll(calls).toEqual(['ran', 'CIRCUIT_OPEN']);
    await expect(breakers.reset('hooks', { expectedHold: null })).rejects.toThrow('by "bob"');
    expect(await breakers.reset('hooks', { expectedHold: hold })).toMatchObject({ replacedHold: hold });
    expect(await calls()).toEqual(['ran', 'ran']);

    const entry = { kind: 'breaker', name: 'hooks', by: 'bob', reason: null, at: clock(), expiresAt: null };
    const entries = [
      { ...entry, type: 'trip', allSubjects: true },
      { ...entry, type: 'bypass' },
    ];
    await admin.import({ version: 1, exportedAt: clock(), entries });
    expect(await calls()).toEqual(['ran', 'CIRCUIT_OPEN']);
    expect((await admin.export()).entries).toEqual(entries);
    await breakers.reset('hooks');
    expect([await calls(), (await admin.export()).entries]).toEqual([['ran', 'ran'], []]);
  });

  test('a reset of all subjects closes each, even one that is not indexed, and forgets counts', async () => {
    const fleet = await withHooks({ trip: { consecutiveFailures: 2 }, consistency: 'strict' });
    const { hooks, breakers, clock, counts, admin } = fleet;
    await inTurn(2, fail, hooks.for('unlisted'));
    await breakers.trip('hooks', { allSubjects: true, forMs: 1 });
    await fleet.loseIndex();
    clock.advance(1);
    await Promise.all([inTurn(2, fail, hooks.for('open')), fail(hooks.for('shaky'))]);
    await breakers.trip('hooks', { subject: 'held' });
    await breakers.trip('hooks', { allSubjects: true });
    clock.advance(1);

    expect(await breakers.reset('hooks', { allSubjects: true })).toMatchObject({
      ...{ allSubjectsHold: null, replacedHold: { type: 'trip' }, clearedSubjectHolds: 1 },
    });
    expect(await counts()).toEqual([0, 0]);
    for (const subject of ['unlisted', 'open', 'held', 'shaky'])
      expect(await inTurn(3, fail, hooks.for(subject))).toBe(2);
    const [ofSubject, ofBreaker] = (await admin.audit()).items;
    expect(ofSubject).toMatchObject({ action: 'reset', subject: 'held', after: { hold: null } });
    expect(ofBreaker).toMatchObject({
      request: { allSubjects: true },
      before: { hold: { type: 'trip' }, heldSubjects: 1 },
      after: { hold: null, openSubjects: 0, heldSubjects: 0 },
    });
  });

  test.each([{}, { subject: 'a' }, { allSubjects: true }])(
    'a change can name the hold it expects: %o',
    async (target) => {
      const { breakers, admin, clock, counts } = await withHooks();
      const racing = [1, 2, 3].map(() => breakers.trip('hooks', { ...target, expectedHold: null, forMs: 100 }));
      const outcomes = await Promise.all(racing.map((trip) => trip.then(() => 'done').catch(({ code }) => code)));
      expect(outcomes.sort()).toEqual(['CONFLICT', 'CONFLICT', 'done']);
      const hold = { type: 'trip', since: clock() };
      await expect(breakers.reset('hooks', { ...target, expectedHold: { ...hold, since: 1 } })).rejects.toThrow(
        'by "alice"',
      );

      const { replacedHold } = await breakers.bypass('hooks', { ...target, expectedHold: hold, forMs: 100 });
      expect(replacedHold).toMatchObject({ ...hold, by: 'alice' });
      expect((await admin.audit()).items.slice(0, 2)).toMatchObject([
        { outcome: 'applied', before: { hold }, after: { hold: { type: 'bypass' } } },
        { outcome: 'failed' },
      ]);
      clock.advance(100);
      await expect(breakers.trip('hooks', { ...target, expectedHold: hold })).rejects.toThrow('There is now no hold');
      expect(await counts()).toEqual([0, 0]);
    },
  );
});

test.concurrent.each(['local', 'allow', 'deny'])(
  'a trip of all subjects holds in an outage, under %s',
  async (whenRedisDown) => {
    const [namespace, proxy] = [uniqueNamespace(), await startProxy(redisUrl())];
    const gear = await connect({ namespace, redis: proxy.url, whenRedisDown });
    const hooks = gear.breaker('hooks');
    await gear.ready();
    const { request } = await startAdmin({ namespace });
    await request('POST', '/v1/breakers/hooks/trip', { body: { allSubjects: true } });
    await succeed(hooks.for('a'));
    await proxy.close();
    await poll(async () => (await hooks.status()).degraded).toBe(true);
    expect(await succeed(hooks.for('new'))).toBe('CIRCUIT_OPEN');
    expect(await hooks.for('new').status()).toMatchObject({ state: 'open', degraded: true });
  },
);

test.concurrent('over HTTP: the list, and conflicts', async () => {
  const namespace = uniqueNamespace();
  const gear = await connect({ namespace });
  await fail(gear.breaker('hooks', TOUCHY).for('a'));
  await gear.ready();
  const { request } = await startAdmin({ namespace });
  const post = (path, body) => request('POST', `/v1/breakers/hooks/${path}`, { body });

  await poll(() => request('GET', '/v1/breakers/hooks/subjects')).toMatchObject({
    body: { items: [{ subject: 'a' }] },
  });
  const { body } = await post('trip', { allSubjects: true, expectedHold: null });
  expect(body).toMatchObject({ hold: { type: 'trip' }, openSubjects: 1 });
  expect(await post('reset', { allSubjects: true, expectedHold: null })).toMatchObject({ status: 409 });
  expect(await post('trip?subject=a', { allSubjects: true })).toMatchObject({ status: 400 });
  // A page shows the hold on all subjects as the subject's, and so expects that one.
  const { hold } = (await request('GET', '/v1/breakers/hooks?subject=a')).body;
  expect(await post('bypass?subject=a', { expectedHold: hold })).toMatchObject({
    status: 200,
    body: { replacedHold: null },
  });
});

/** A replica behind a proxy, which hears no message. */
async function deafReplica(options) {
  const [namespace, proxy] = [uniqueNamespace(), await startProxy(redisUrl())];
  const gear = await connect({ namespace, redis: proxy.url });
  const hooks = gear.breaker('hooks', options);
  await gear.ready();
  proxy.dropSubscriberTraffic();
  return { namespace, proxy, hooks };
}

test('a trip of all subjects needs no message to stop the very next strict call', async () => {
  const { namespace, hooks } = await deafReplica({ consistency: 'strict' });
  const { breakers } = createAdmin(await connect({ namespace }));
  for (const [action, expected] of [
    ['trip', 'CIRCUIT_OPEN'],
    ['reset', 'ran'],
  ]) {
    let isDone = false;
    const command = breakers[action]('hooks').finally(() => (isDone = true));
    while (!isDone) await succeed(hooks.for('a'));
    await command;
    expect(await succeed(hooks.for('a'))).toBe(expected);
  }
});

test('a trip of all subjects needs no message to stop a subject whose successes keep its view fresh', async () => {
  const { namespace, hooks } = await deafReplica({});
  const { breakers } = createAdmin(await connect({ namespace }));
  await succeed(hooks.for('a'));
  let stopAt = Infinity;
  const command = breakers.trip('hooks').finally(() => (stopAt = performance.now() + 250));
  while (performance.now() < stopAt) await Promise.all([succeed(hooks.for('a')), sleep(1)]);
  await command;
  expect(await succeed(hooks.for('a'))).toBe('CIRCUIT_OPEN');
});

test.each(['flush', 'close'])('%s does not wait for a long backlog of subjects to be indexed', async (method) => {
  const [namespace, proxy] = [uniqueNamespace(), await startProxy()];
  const gear = await connect({ namespace, redis: proxy.url });
  const hooks = gear.breaker('hooks', TOUCHY);
  const permits = await Promise.all(Array.from({ length: 4000 }, (_, subject) => hooks.for(subject).acquire()));
  proxy.delay(100, 'replies');
  await Promise.all(permits.map((permit) => permit.failure()));
  await gear[method]();
  expect(await rawRedis().zcard(`${namespace}:v1:fleet:{fleet}:breaker:hooks:open`)).toBeLessThan(4000);
  proxy.restore();
});

test.concurrent('a circuit is indexed though the reply that told of its opening was lost', async () => {
  const { namespace, proxy, hooks } = await deafReplica({ ...TOUCHY, openMs: 60_000 });
  const permit = await hooks.for('a').acquire();
  proxy.holdReplies();
  const reported = permit.failure();
  const raw = rawRedis();
  await poll(() => raw.exists(`${namespace}:v1:breaker:{hooks:a}:history`)).toBe(1);
  proxy.resetConnections();
  proxy.restore();
  await reported;
  const { breakers } = createAdmin(await connect({ namespace }));
  await poll(() => breakers.subjects('hooks')).toMatchObject({ items: [{ subject: 'a', state: 'open' }] });
});
