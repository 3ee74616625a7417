import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { connect, stores } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { settlesAt } from './support.js';

const PLANS = { maxConcurrent: 1, plans: { pro: { maxConcurrent: 3 }, suspended: { maxConcurrent: 0 } } };

/** How many of five calls at once get a permit. */
async function granted(slots) {
  const results = await Promise.allSettled(Array.from({ length: 5 }, () => slots.acquire()));
  return results.filter(({ status }) => status === 'fulfilled').length;
}

describe.each(stores)('on $name', ({ connect }) => {
  test("a plan gives a subject its cap, and a call's own number goes on top", async () => {
    const slots = (await connect()).bulkhead('b', { ...PLANS, maxQueue: 0 });
    const options = [{ plan: undefined }, { plan: 'pro' }, { plan: 'suspended' }, { plan: 'pro', maxConcurrent: 4 }];
    expect(await Promise.all(options.map((own, id) => granted(slots.for(id, own))))).toEqual([1, 3, 0, 4]);
  });
});

test('under shadow, calls beyond the plan run and are reported', async () => {
  const gear = await connect();
  const refusals = [];
  gear.on('refused', (event) => refusals.push(event));
  expect(await granted(gear.bulkhead('b', { ...PLANS, maxQueue: 0, shadow: true }).for('a', { plan: 'pro' }))).toBe(5);
  expect(refusals).toMatchObject([{ shadow: true }, { shadow: true }]);
});

test('while Redis is down, a plan follows whenRedisDown', async () => {
  const proxy = await startProxy();
  const gear = await connect({ redis: proxy.url });
  const modes = ['local', 'allow', 'deny'];
  const bulkheads = modes.map((whenRedisDown) =>
    gear.bulkhead(whenRedisDown, { ...PLANS, maxQueue: 0, whenRedisDown }),
  );
  await gear.ready();
  await proxy.close();
  expect(await Promise.all(bulkheads.map((slots) => granted(slots.for('a', { plan: 'pro' }))))).toEqual([3, 5, 0]);
});

test("a plan's patch starts its waiting calls, and goes through an export", async () => {
  const gear = await connect();
  const admin = createAdmin(gear);
  const pro = gear.bulkhead('b', { ...PLANS, maxWaitMs: 60_000 }).for('a', { plan: 'pro' });
  for (let n = 0; n < 5; n++) pro.acquire().catch(() => {});
  await settlesAt(pro, 3, 2);
  const { options } = await admin.bulkheads.patch('b', { options: { plans: { pro: { maxConcurrent: 4 } } } });
  expect(options.plans).toEqual({ ...PLANS.plans, pro: { maxConcurrent: 4 } });
  await settlesAt(pro, 4, 1);

  const saved = await admin.export();
  await admin.bulkheads.patch('b', { options: { plans: { pro: { maxConcurrent: null } } } });
  expect(await pro.status()).toMatchObject({ limit: 3 });
  await admin.import(saved);
  expect(await pro.status()).toMatchObject({ limit: 4 });
});

test('a bad plan names its field, in a declaration, a call or a patch', async () => {
  const gear = await connect();
  const slots = gear.bulkhead('b', PLANS);
  for (const plan of ['Pro', 'constructor', '', 3, null]) {
    expect(() => slots.for('a', { plan })).toThrow(/^plan .*pro, suspended/);
  }
  expect(() => gear.bulkhead('plain', { maxConcurrent: 1 }).for('a', { plan: 'pro' })).toThrow(/^plan /);
  for (const pro of [10, {}, { maxConcurrent: -1 }, { maxConcurrent: 1, maxQueue: 1 }]) {
    expect(() => gear.bulkhead('bad', { maxConcurrent: 1, plans: { pro } })).toThrow(/^plans\.pro/);
  }

  const admin = createAdmin(gear);
  for (const plans of [{ por: { maxConcurrent: 5 } }, { pro: { maxConcurrent: 1.5 } }, { pro: { maxQueue: 5 } }]) {
    await expect(admin.bulkheads.patch('b', { options: { plans } })).rejects.toThrow(/^options\.plans\.p/);
  }
  expect((await admin.bulkheads.get('b')).patch).toBeNull();
});
