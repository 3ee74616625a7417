import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { connect, keysOf, sharedStores, testClock, uniqueNamespace } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { setUp } from './setup.js';

const OPTIONS = { maxConcurrent: 2, maxQueue: 5, maxWaitMs: 60_000, leaseMs: 60_000 };

describe.each(sharedStores)('on $name', (store) => {
  test("a bulkhead's busiest subjects are listed, and drop out as soon as they are idle", async () => {
    const { admin, gear, replica, clock, namespace } = await setUp(store);
    const other = await replica('web-2');
    const [here, there] = [gear.bulkhead('jobs', OPTIONS), other.bulkhead('jobs', OPTIONS)];
    const first = await here.for('acme').acquire();
    clock.advance(700);
    const permits = [await there.for('acme').acquire(), await there.for('globex').acquire(), await here.acquire()];
    const waiter = there.for('acme').acquire();
    await Promise.all([gear.ready(), other.ready()]);

    await expect
      .poll(async () => (await admin.bulkheads.subjects('jobs')).items)
      .toMatchObject([
        { subject: 'acme', active: 2, queued: 1, oldestPermitAgeMs: 700 },
        { subject: 'globex', active: 1, queued: 0, oldestPermitAgeMs: 0 },
      ]);
    const counts = {
      busySubjects: 2,
      queuedSubjects: 1,
      subjectCalls: { active: 3, queued: 1 },
      subjectsComplete: true,
    };
    expect(await admin.bulkheads.subjects('jobs', { limit: 1 })).toMatchObject({ items: [{ active: 2 }], ...counts });
    expect((await admin.bulkheads.list()).items).toMatchObject([{ active: 1, ...counts }]);

    await first.release();
    await Promise.all([...permits, await waiter].map((permit) => permit.release()));
    expect(await admin.bulkheads.subjects('jobs')).toMatchObject({ items: [], busySubjects: 0, queuedSubjects: 0 });
    await Promise.all([gear.ready(), other.ready()]);
    expect((await keysOf(namespace, await store.url())).filter((key) => key.includes(':busy'))).toEqual([]);
  });

  test("a subject's cap is the one that its calls get, and is unknown while it has none", async () => {
    const { admin, gear } = await setUp(store);
    const jobs = gear.bulkhead('jobs', { ...OPTIONS, plans: { pro: { maxConcurrent: 10 } } });
    const subjects = { a: { plan: 'pro' }, b: { maxConcurrent: 7 }, c: {}, d: { plan: 'pro', maxConcurrent: 3 } };
    for (const [subject, options] of Object.entries(subjects)) await jobs.for(subject, options).acquire();
    const expectCaps = async (...caps) => {
      await gear.ready();
      await gear.ready();
      const { items } = await admin.bulkheads.subjects('jobs');
      expect(items.map(({ limit, capFrom, plan }) => [limit, capFrom, plan])).toEqual(caps);
      for (const { subject, limit, maxConcurrent, capFrom, plan } of items) {
        expect(await admin.bulkheads.get('jobs', { subject })).toMatchObject({ limit, maxConcurrent, capFrom, plan });
        expect(await jobs.for(subject, subjects[subject]).status()).toMatchObject({ limit, maxConcurrent });
      }
    };
    await expectCaps([10, 'plan', 'pro'], [7, 'call', null], [2, 'bulkhead', null], [3, 'call', null]);
    await admin.bulkheads.patch('jobs', { options: { maxConcurrent: 4, plans: { pro: { maxConcurrent: 20 } } } });
    await expectCaps([20, 'plan', 'pro'], [7, 'call', null], [4, 'bulkhead', null], [3, 'call', null]);
    await admin.bulkheads.patch('jobs', { options: { maxConcurrent: 1 } });
    await expectCaps([1, 'plan', 'pro'], [1, 'call', null], [1, 'bulkhead', null], [1, 'call', null]);
    expect(await admin.bulkheads.get('jobs', { subject: 'idle' })).toMatchObject({ capFrom: 'unknown' });
  });

  test('a fair bulkhead says whose calls hold its permits, and whose wait', async () => {
    const { admin, gear } = await setUp(store);
    const jobs = gear.bulkhead('jobs', { ...OPTIONS, order: 'fair' });
    const tenants = async () => (await admin.bulkheads.get('jobs')).tenants.map(Object.values);
    const [first] = [await jobs.acquire({ tenant: 'acme' }), await jobs.acquire()];
    for (const tenant of ['acme', 'acme', '__proto__']) jobs.acquire({ tenant }).catch(() => {});
    await expect.poll(tenants).toEqual([
      ['acme', 1, 2],
      [null, 1, 0],
      ['__proto__', 0, 1],
    ]);
    expect((await admin.bulkheads.get('jobs')).permits).toMatchObject([{ tenant: 'acme' }, { tenant: null }]);

    const after = await admin.bulkheads.revoke('jobs', first.id);
    const total = (part) => after.tenants.reduce((sum, tenant) => sum + tenant[part], 0);
    expect(total('active') + total('queued')).toBe(4);
    await expect.poll(tenants).toEqual([
      ['acme', 0, 2],
      [null, 1, 0],
      ['__proto__', 1, 0],
    ]);
  });
});

test("a dead holder's subject is listed until its lease ends", async () => {
  const [namespace, clock, proxy] = [uniqueNamespace(), testClock(), await startProxy()];
  const holder = await connect({ namespace, clock, redis: proxy.url });
  const admin = createAdmin(await connect({ namespace, clock }));
  await holder.bulkhead('jobs', OPTIONS).for('acme').acquire();
  await holder.ready();
  await proxy.close();

  clock.advance(59_000);
  expect((await admin.bulkheads.subjects('jobs')).items).toMatchObject([{ active: 1, oldestPermitAgeMs: 59_000 }]);
  clock.advance(1000);
  expect((await admin.bulkheads.subjects('jobs')).items).toEqual([]);
});

test('a stuck permit is found among more busy subjects than a replica reports, though it has the fewest calls', async () => {
  const { admin, gear, clock } = await setUp(sharedStores[0]);
  const jobs = gear.bulkhead('jobs', OPTIONS);
  await jobs.for('stuck').acquire();
  clock.advance(30_000);
  await Promise.all(Array.from({ length: 2400 }, (_, index) => jobs.for(`tenant-${index % 1200}`).acquire()));
  await gear.ready();
  expect((await admin.bulkheads.subjects('jobs', { by: 'oldest', limit: 2 })).items).toMatchObject([
    { subject: 'stuck', oldestPermitAgeMs: 30_000 },
    { active: 2, oldestPermitAgeMs: 0 },
  ]);
  await expect(admin.bulkheads.subjects('jobs', { by: 'age' })).rejects.toMatchObject({ field: 'by' });
});

test('with more busy subjects than can be checked, the busiest is found, and the count is marked', async () => {
  const { admin, gear } = await setUp(sharedStores[0]);
  const jobs = gear.bulkhead('jobs', OPTIONS);
  await Promise.all(Array.from({ length: 1200 }, (_, index) => jobs.for(`tenant-${index}`).acquire()));
  await jobs.for('tenant-1199').acquire();
  // These have had more calls, which have all ended.
  const finishTwo = async (subject) => {
    for (let call = 0; call < 2; call++) await (await jobs.for(subject).acquire()).release();
  };
  await Promise.all(Array.from({ length: 1100 }, (_, index) => finishTwo(`tenant-${index}`)));
  await gear.ready();
  expect(await admin.bulkheads.subjects('jobs', { limit: 1 })).toMatchObject({
    items: [{ subject: 'tenant-1199', active: 2 }],
    busySubjects: 1000,
    subjectsComplete: false,
  });
});
