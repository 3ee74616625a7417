import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { operatorToken, startAdmin, viewerToken } from '../support/admin.js';
import { allowConcurrentTests } from '../support/concurrent.js';
import { connect, keysOf, sharedStores, testClock, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';

allowConcurrentTests();

const HOUR_MS = 3_600_000;
const signature = { by: 'bob', reason: null, at: 1000, expiresAt: null };
const ban = (subject, more = {}) => ({ type: 'ban', kind: 'limiter', name: 'api', subject, ...signature, ...more });
const patch = (path, value) => ({ type: 'patch', kind: 'limiter', name: 'api', path, value, ...signature });
const documentOf = (...entries) => ({ version: 1 as const, entries });

function declare(gear) {
  return {
    hooks: gear.breaker('web:hooks'),
    api: gear.limiter('api', { algorithm: 'fixed-window', limit: 2, windowMs: HOUR_MS }),
    slots: gear.bulkhead('slots', { maxConcurrent: 1 }),
  };
}

describe.concurrent.each(sharedStores)('on $name', ({ connect }) => {
  test('an export is restored whole on an empty Redis, and a second import changes nothing', async () => {
    const clock = testClock();
    const source = await connect({ clock });
    declare(source);
    const bob = createAdmin(source, { actor: 'bob' });
    await bob.breakers.trip('web:hooks', { reason: 'own' });
    const forSubjects = {
      type: 'trip',
      kind: 'breaker',
      name: 'web:hooks',
      allSubjects: true,
      by: 'bob',
      reason: 'all',
    };
    const entries = [{ ...forSubjects, at: clock(), expiresAt: clock() + HOUR_MS }];
    await bob.import({ version: 1, exportedAt: clock(), entries });
    await bob.breakers.bypass('web:hooks', { subject: 'a:ü/b', forMs: 2 * HOUR_MS });
    await bob.limiters.patch('api', { options: { limit: 7, blockMs: 1000 }, forMs: HOUR_MS });
    await bob.bulkheads.patch('slots', { options: { shadow: true } });
    await bob.limiters.override('api', 'vip', { limits: { default: { limit: 50 } }, reason: 'launch' });
    await bob.limiters.ban('api', 'scraper', { forMs: HOUR_MS });
    await bob.limiters.ban('api', 'vip', { forMs: 1000 });
    const saved = JSON.parse(JSON.stringify(await bob.export()));

    clock.advance(60_000);
    const target = await connect({ clock });
    const alice = createAdmin(target, { actor: 'alice' });
    const counts = { restored: 8, replaced: 0, kept: 0, unchanged: 0, ended: 1 };
    expect((await alice.import(saved, { dryRun: true })).counts).toEqual(counts);
    expect([(await alice.export()).entries, (await alice.audit()).items]).toEqual([[], []]);

    expect((await alice.import(saved, { reason: 'Redis was lost' })).counts).toEqual(counts);
    expect((await alice.export()).entries).toEqual((await bob.export()).entries);
    expect((await alice.import(saved)).counts).toEqual({ ...counts, restored: 0, unchanged: 8 });
    const { items: records } = await alice.audit();
    expect(records.map(({ action, actor, reason, outcome }) => [action, actor, reason, outcome])).toEqual(
      Array(7).fill(['import', 'alice', 'Redis was lost', 'applied']),
    );

    const { hooks, api } = declare(target);
    await target.ready();
    await expect(hooks.for('never-seen').acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
    expect(await hooks.for('a:ü/b').execute(() => 'passed')).toBe('passed');
    expect([(await api.peek('user')).limit, (await api.peek('vip')).limit]).toEqual([7, 50]);
    expect((await api.take('scraper')).allowed).toBe(false);
    clock.advance(HOUR_MS - 60_000);
    expect((await api.take('scraper')).allowed).toBe(true);
  });
});

test.concurrent('an import says what it replaces and what does not fit, and leaves the rest alone', async () => {
  const gear = await connect();
  declare(gear);
  const admin = createAdmin(gear, { actor: 'alice' });
  await admin.limiters.ban('api', 'x', { reason: 'newer' });
  await admin.limiters.patch('api', { options: { blockMs: 5 } });

  const { items } = await admin.import(documentOf(ban('x'), patch(['rules', 'gone', 'limit'], 3)), { replace: true });
  expect(items).toMatchObject([
    { outcome: 'replaced', replaced: { by: 'alice', reason: 'newer' }, warning: null },
    { outcome: 'restored', warning: expect.stringMatching(/will ignore the patch of limiter "api"/) },
  ]);
  expect((await admin.limiters.get('api')).patch?.options).toEqual({ blockMs: 5, rules: { gone: { limit: 3 } } });
  expect((await admin.audit({ subject: 'x' })).items[0]).toMatchObject({
    before: { ban: { by: 'alice' } },
    after: { ban: { by: 'bob' } },
  });
});

test.concurrent('what is newer than its entry is kept, and under `replace` what was set since the preview', async () => {
  const clock = testClock();
  const gear = await connect({ clock });
  declare(gear);
  const [bob, carol] = ['bob', 'carol'].map((actor) => createAdmin(gear, { actor }));
  const setAll = async (admin, limit) => {
    await admin.breakers.trip('web:hooks', { subject: 'a', reason: `limit ${limit}` });
    await admin.limiters.ban('api', 'x');
    await admin.limiters.override('api', 'x', { limits: { default: { limit } } });
    await admin.limiters.patch('api', { options: { limit } });
  };
  await setAll(bob, 3);
  const old = await bob.export();
  clock.advance(1000);
  await setAll(carol, 4);
  const newer = await carol.export();

  const { items, exportedAt, now } = await bob.import(old);
  expect(exportedAt).toBe(clock() - 1000);
  expect(items).toMatchObject(newer.entries.map((kept) => ({ outcome: 'kept', kept, replaced: null })));
  expect((await bob.export()).entries).toEqual(newer.entries);

  clock.advance(1000);
  await carol.breakers.bypass('web:hooks', { subject: 'a', forMs: HOUR_MS });
  expect((await bob.import(old, { replace: true, previewedAt: now })).counts).toMatchObject({ kept: 1, replaced: 3 });
  expect((await bob.import(old, { replace: true })).counts).toMatchObject({ replaced: 1, unchanged: 3 });
  expect((await bob.import(newer)).counts).toMatchObject({ replaced: 4 });
  const edited = newer.entries.map((entry) => ({ ...entry, reason: 'edited in the file' }));
  expect((await bob.import(documentOf(...edited))).counts).toMatchObject({ replaced: 4 });
});

test.concurrent('what a colleague sets while an import runs is kept', async () => {
  const [namespace, proxy] = [uniqueNamespace(), await startProxy()];
  const [gear, slow] = await Promise.all([connect({ namespace }), connect({ namespace, redis: proxy.url })]);
  declare(gear);
  const carol = createAdmin(gear, { actor: 'carol' });
  const slots = { ...patch(['maxConcurrent'], 5), kind: 'bulkhead', name: 'slots' };
  const trip = { type: 'trip', kind: 'breaker', name: 'web:hooks', subject: 'a', ...signature };
  const override = ban('x', { type: 'override', limits: { default: { limit: 9 } } });

  await Promise.all([gear.ready(), slow.ready()]);
  proxy.delay(150);
  const importing = createAdmin(slow).import(documentOf(slots, trip, ban('x'), override), { replace: true });
  // Its first audit record comes after its plan, and before its first write.
  await until(async () => (await carol.audit()).items.length > 0);
  await Promise.all([
    carol.bulkheads.patch('slots', { options: { maxConcurrent: 2 } }),
    carol.breakers.bypass('web:hooks', { subject: 'a', forMs: HOUR_MS }),
    carol.limiters.ban('api', 'x'),
    carol.limiters.override('api', 'x', { limits: { default: { limit: 4 } } }),
  ]);
  proxy.delay(0);
  expect((await importing).items).toMatchObject(Array(4).fill({ outcome: 'kept', kept: { by: 'carol' } }));
  expect((await carol.export()).entries).toMatchObject(Array(4).fill({ by: 'carol' }));
});

test.concurrent('an old temporary override does not hide a permanent one that was set after the export', async () => {
  const clock = testClock();
  const gear = await connect({ clock });
  const { api } = declare(gear);
  const admin = createAdmin(gear);
  await admin.limiters.override('api', 'x', { limits: { default: { limit: 5 } }, forMs: HOUR_MS });
  const saved = await admin.export();
  await admin.limiters.clearOverride('api', 'x');
  clock.advance(1000);
  await admin.limiters.override('api', 'x', { limits: { default: { limit: 50 } } });
  expect((await admin.import(saved)).items).toMatchObject([{ outcome: 'kept', kept: { expiresAt: null } }]);
  expect((await api.peek('x')).limit).toBe(50);
  await admin.import(saved, { replace: true });
  expect((await api.peek('x')).limit).toBe(5);
});

test.concurrent('only an export from before a loss of data counts as mending it, until the next loss', async () => {
  const redis = await ownRedis();
  const gear = await connect({ redis: redis.url });
  const admin = createAdmin(gear);
  await gear.ready();
  const saved = await admin.export();
  await redis.command('FLUSHALL');
  await admin.import(documentOf(ban('x')));
  const { dataLostAt } = await admin.replicas();
  await admin.import({ ...saved, exportedAt: dataLostAt + 1 });
  await admin.import({ ...saved, exportedAt: dataLostAt - 5 }, { dryRun: true });
  expect(await admin.replicas()).toMatchObject({ dataLostAt: expect.any(Number), restoredFrom: null });
  await admin.import({ ...saved, exportedAt: dataLostAt - 5 });
  expect(await admin.replicas()).toMatchObject({ dataLostAt, restoredFrom: dataLostAt - 5 });
  await redis.command('FLUSHALL');
  await gear.ready();
  expect(await admin.replicas()).toMatchObject({ dataLostAt: expect.any(Number), restoredFrom: null });
});

test.concurrent('a bad document changes nothing, and the message names the entry', async () => {
  const namespace = uniqueNamespace();
  const { request } = await startAdmin({ namespace });
  const cases = [
    [ban('b', { expiresAt: 'tomorrow' }), /entries\.1\.expiresAt .*entry number 2: "ban" "api" "b"/],
    [ban('b', { expiresAt: 9e13 }), /entries\.1\.expiresAt must be within 366 days/],
    [ban('b', { subjekt: 'c' }), /entries\.1\.subjekt is not a known field/],
    [ban('b', { kind: 'breaker' }), /entries\.1\.kind/],
    [ban('b', { type: 'override', limits: {} }), /entries\.1\.limits/],
    [ban(undefined), /entries\.1\.subject is required/],
    [ban(''), /entries\.1\.subject/],
    [ban('a'), /entries\.1 sets the same thing as entries\.0/],
    [patch(['limt'], 3), /entries\.1\.path is not an option/],
    [patch(['limit'], -3), /entries\.1\.value/],
    [patch(['limit'], true), /entries\.1\.value/],
    [null, /entries\.1 .*entry number 2/],
  ] as const;
  for (const [entry, says] of cases) {
    const { status, body } = await request('POST', '/v1/import', { body: documentOf(ban('a'), entry) });
    expect([status, body.error.message]).toEqual([400, expect.stringMatching(says)]);
  }
  const body = documentOf(ban('a'));
  expect((await request('POST', '/v1/import', { body: { ...body, version: 2 } })).status).toBe(400);
  expect((await request('POST', '/v1/import?dryRun=yes', { body })).body.error.field).toBe('dryRun');
  expect((await request('POST', '/v1/import', { body, token: viewerToken })).status).toBe(403);
  expect((await request('GET', '/v1/export', { token: null })).status).toBe(401);
  expect((await keysOf(namespace)).filter((key) => /limiter|audit|marks/.test(key))).toEqual([]);
});

test('12,000 entries go in and out over HTTP, and leave the audit log its history', async () => {
  const { url, request } = await startAdmin({ namespace: uniqueNamespace() });
  const entries = Array.from({ length: 12_000 }, (_, index) => ban(`user-${String(index).padStart(5, '0')}`));
  const response = await fetch(`${url}/v1/import`, {
    method: 'POST',
    headers: { authorization: `Bearer ${operatorToken}` },
    body: Buffer.from(`\ufeff${JSON.stringify({ version: 1, entries })}`, 'utf16le'),
  });
  expect(await response.json()).toMatchObject({ counts: { restored: 12_000 } });
  expect((await request('GET', '/v1/export')).body.entries).toEqual(entries);
  expect((await request('GET', '/v1/audit')).body.items).toMatchObject([{ request: { entries: 12_000 } }]);
}, 120_000);
