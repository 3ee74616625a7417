import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { runtimeOf } from '../../client/fleet/runtime.js';
import { connect, connectFleet, keysOf, rawRedis, sharedStores, testClock, uniqueNamespace } from '../support/gear.js';
import { FIVE_A_MINUTE, setUp } from './setup.js';

const OUTCOMES = ['allowed', 'refused', 'shadowRefused'] as const;

const takeMany = (limiter, subject: string, count: number) =>
  Promise.all(Array.from({ length: count }, () => limiter.take(subject)));

/** Counts a take as the limiter does, without its trip to Redis, so that a test can afford a million. */
function counterOf(gear, name: string) {
  const policy = runtimeOf(gear).registry.find('limiter', name);
  const denial = { code: 'RATE_LIMITED', retryAfterMs: 1, byOperator: false };
  return (outcome: string, subject: string) =>
    outcome === 'allowed' ? policy.admit(subject) : policy.refuse(subject, denial, outcome === 'shadowRefused');
}

function seeded(seed: number) {
  return () => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed / 2_147_483_647;
  };
}

describe.each(sharedStores)('on $name', (store) => {
  test("the fleet's heaviest subjects are listed for five minutes, also those of a replica that has left", async () => {
    const { admin, gear, replica, clock } = await setUp(store);
    const other = await replica('web-2');
    const [here, there] = [gear.limiter('api', FIVE_A_MINUTE), other.limiter('api', FIVE_A_MINUTE)];
    const odd = 'a "b" {c}/\u00e9\u{1f600}';
    await Promise.all([takeMany(here, 'scraper', 20), takeMany(there, 'scraper', 10), takeMany(there, odd, 6)]);
    await Promise.all([here.take('quiet'), here.peek('peeker')]);
    await admin.limiters.patch('api', { options: { shadow: true } });
    await gear.ready();
    await takeMany(here, odd, 3);
    await Promise.all([gear.ready(), other.close()]);

    const scraper = { subject: 'scraper', allowed: 5, refused: 25, shadowRefused: 0 };
    const second = { subject: odd, allowed: 5, refused: 1, shadowRefused: 3 };
    expect(await admin.limiters.top('api')).toMatchObject({ items: [scraper, second], replicas: 1, reporting: 1 });
    expect((await admin.limiters.top('api', { by: 'shadowRefused' })).items).toEqual([second]);
    expect((await admin.limiters.top('api', { by: 'allowed' })).items).toHaveLength(3);
    clock.advance(300_000);
    expect((await admin.limiters.top('api', { limit: 1 })).items).toEqual([scraper]);
    clock.advance(10_000);
    expect(await admin.limiters.top('api')).toMatchObject({ items: [], since: clock() - 300_000 });
  });
});

test('every subject with 1% of the calls is listed within 5%, among a million others', async () => {
  const [clock, random] = [testClock(), seeded(13)];
  const [own, ...fleet] = await connectFleet(7, { clock });
  for (const gear of fleet) gear.limiter('api', FIVE_A_MINUTE);
  const truth = new Map<string, Record<string, number>>();
  const totals = { allowed: 0, refused: 0, shadowRefused: 0 };
  let strangers = 0;

  for (let round = 0; round < 5; round++) {
    const counters = fleet.map((gear) => counterOf(gear, 'api'));
    for (let call = 0; call < 250_000; call++) {
      // The outcomes differ in volume. Each has subjects that are steady, that come late, and that use one replica.
      const outcome = OUTCOMES[random() < 0.9 ? 0 : random() < 0.9 ? 1 : 2];
      const [draw, replica] = [random(), Math.floor(random() * counters.length)];
      let subject: string;
      if (draw < 0.08) subject = `steady-${outcome}-${Math.floor(draw / 0.0115)}`;
      else if (draw < 0.14 && round === 4) subject = `late-${outcome}`;
      else if (draw < 0.15 && replica === 0) subject = `pinned-${outcome}`;
      else if (draw < 0.17 && draw >= 0.15) subject = `middling-${Math.floor(random() * 300)}`;
      else subject = `stranger-${strangers++}`;
      counters[replica](outcome, subject);
      totals[outcome]++;
      if (subject.startsWith('stranger')) continue;
      if (!truth.has(subject)) truth.set(subject, { allowed: 0, refused: 0, shadowRefused: 0 });
      truth.get(subject)[outcome]++;
    }
    if (round % 2 === 0) await fleet.pop().close();
    await Promise.all(fleet.map((gear) => gear.ready()));
    clock.advance(55_000);
  }
  expect(strangers).toBeGreaterThan(1_000_000);

  for (const by of OUTCOMES) {
    const heavy = [...truth].filter(([, counts]) => counts[by] >= totals[by] / 100);
    expect(heavy.length).toBeGreaterThan(5);
    const read = async () => (await createAdmin(own).limiters.top('api', { by })).items;
    const misses = async () => {
      const listed = new Map((await read()).map((item) => [item.subject, item[by]]));
      return heavy.filter(([subject, counts]) => !(listed.get(subject) >= 0.95 * counts[by]));
    };
    await expect.poll(misses).toEqual([]);
    for (const item of await read()) expect(item[by]).toBeLessThanOrEqual(truth.get(item.subject)?.[by] ?? 1);
  }
});

test('Redis keeps a bounded set, which a heavy subject can still enter with its true count', async () => {
  const [namespace, clock] = [uniqueNamespace(), testClock()];
  async function visit(subjects: string[]) {
    const gear = await connect({ namespace, clock });
    gear.limiter('api', FIVE_A_MINUTE);
    const count = counterOf(gear, 'api');
    for (const subject of subjects) count('refused', subject);
    await gear.close();
  }
  for (const group of ['a', 'b', 'c']) await visit(Array.from({ length: 4000 }, (_, i) => `${group}-${i % 2000}`));
  for (let i = 0; i < 4; i++) await visit(['0-late']);

  const [key] = (await keysOf(namespace)).filter((key) => key.includes(':top:'));
  expect(await rawRedis().zcard(key)).toBe(4096);
  const { items } = await createAdmin(await connect({ namespace, clock })).limiters.top('api', { limit: 2 });
  expect(items).toMatchObject([{ subject: '0-late', refused: 4 }, { refused: 2 }]);
});

test('a client holds a bounded number of subjects, however many limiters it has', async () => {
  const namespace = uniqueNamespace();
  const gear = await connect({ namespace });
  const names = Array.from({ length: 40 }, (_, index) => `api-${index}`);
  for (const name of names) gear.limiter(name, FIVE_A_MINUTE);
  const counters = names.map((name) => counterOf(gear, name));
  for (let call = 0; call < 3000; call++) {
    for (const count of counters) count('allowed', call % 50 === 0 ? 'heavy' : `stranger-${call}`);
  }
  // Closing sends all that it held.
  await gear.close();

  const redis = rawRedis();
  const sets = (await keysOf(namespace)).filter((key) => key.includes(':top:'));
  const sizes = await Promise.all(sets.map((key) => redis.zcard(key)));
  expect(sizes.reduce((total, size) => total + size)).toBeLessThanOrEqual(32_768);
  const { items } = await createAdmin(await connect({ namespace })).limiters.top('api-7', { by: 'allowed' });
  expect(items[0]).toMatchObject({ subject: 'heavy', allowed: 60 });
});

test('the answer says how many replicas count subjects', async () => {
  const { admin, gear, namespace } = await setUp(sharedStores[0]);
  await takeMany(gear.limiter('private', { ...FIVE_A_MINUTE, topSubjects: false }), 'someone', 9);
  gear.limiter('api', FIVE_A_MINUTE);
  await gear.ready();
  expect(await admin.limiters.top('private')).toMatchObject({ items: [], replicas: 1, reporting: 0 });
  expect((await keysOf(namespace)).filter((key) => key.includes(':top:'))).toEqual([]);

  await expect(admin.limiters.top('api', { by: 'denied' })).rejects.toMatchObject({ field: 'by' });
  await expect(admin.limiters.top('apj')).rejects.toMatchObject({ code: 'NOT_FOUND' });
});
