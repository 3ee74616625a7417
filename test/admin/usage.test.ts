import { describe, expect, test } from 'vitest';
import { ALGORITHMS, HOUR } from '../limiter/timeline.js';
import { rawRedis, sharedStores } from '../support/gear.js';
import { FIVE_A_MINUTE, setUp } from './setup.js';

const plan = (limits) => ({ limits: { default: limits } });

describe.each(sharedStores)('on $name', (store) => {
  async function declare(options) {
    const fleet = await setUp(store);
    const api = fleet.gear.limiter('api', options);
    await fleet.gear.ready();
    return { ...fleet, api, usage: (member?) => fleet.admin.limiters.usage('api', 'u', { member }) };
  }

  describe.each(ALGORITHMS)('%s', (algorithm) => {
    const options = { algorithm, limit: 100, windowMs: 60_000 };

    test('usage is judged by the limits of the last charge', async () => {
      const { api, usage, clock } = await declare(options);
      expect(await usage()).toMatchObject({ stored: false, limitsFrom: 'declaration', used: { default: 0 } });

      await api.take('u', { cost: 290, ...plan({ limit: 5000, windowMs: 24 * HOUR }) });
      await api.settle(await api.take('u', { cost: 50, ...plan({ limit: 5000, windowMs: 24 * HOUR }) }), 10);
      expect(await usage()).toMatchObject({
        ...{ allowed: true, remaining: 4700, used: { default: 300 }, stored: true, limitsFrom: 'call' },
        limits: { default: { limit: 5000, windowMs: 24 * HOUR } },
      });

      await api.take('u', plan({ limit: 400 }));
      expect((await usage()).limits).toEqual({ default: { limit: 400, windowMs: 60_000 } });

      clock.advance(HOUR / 2);
      await api.take('u');
      expect(await usage()).toMatchObject({ limit: 100, remaining: 99, limitsFrom: 'declaration' });
    });

    test('an override goes on top of the plan, and the amount used stays true', async () => {
      const { api, admin } = await declare(options);
      await api.take('u', { cost: 300, ...plan({ limit: 5000, windowMs: HOUR }) });
      expect(await admin.limiters.override('api', 'u', plan({ limit: 10 }))).toMatchObject({
        ...{ allowed: false, remaining: 0, used: { default: 300 }, limitsFrom: 'override' },
        limits: { default: { limit: 10, windowMs: HOUR } },
      });
      await admin.limiters.override('api', 'u', plan({ limit: 900 }));
      await api.take('u', plan({ limit: 5000 }));
      expect(await admin.limiters.clearOverride('api', 'u')).toMatchObject({ limit: 5000, limitsFrom: 'call' });
    });
  });

  test('a patch is named as the source only if it changes limits', async () => {
    const { admin, usage } = await declare(FIVE_A_MINUTE);
    await admin.limiters.patch('api', { options: { shadow: true } });
    expect(await usage()).toMatchObject({ limitsFrom: 'declaration', shadow: true });
    await admin.limiters.patch('api', { options: { limit: 7 } });
    expect(await usage()).toMatchObject({ limitsFrom: 'patch', limits: { default: { limit: 7 } } });
  });

  test("a lockout is shown under a ban too, and a member's is its own", async () => {
    const { api, admin, usage, clock } = await declare({ ...FIVE_A_MINUTE, perMember: true, blockMs: HOUR });
    await api.take('u', { member: 'ann', cost: 2, ...plan({ limit: 2 }) });
    await api.take('u', { member: 'ann', ...plan({ limit: 2 }) });
    expect(await usage()).toMatchObject({ allowed: null, lockedUntil: null, stored: true, used: {} });
    expect(await usage('bo')).toMatchObject({ limit: 5, lockedUntil: null, stored: false });
    await admin.limiters.ban('api', 'u');
    expect(await usage('ann')).toMatchObject({ limit: 2, lockedUntil: clock() + HOUR });
  });
});

test('a subject with no plan stores nothing more, and a plan that a plain write left behind is ignored', async () => {
  const { gear, admin, namespace } = await setUp(sharedStores[0]);
  const api = gear.limiter('api', FIVE_A_MINUTE);
  const size = (subject) => rawRedis().strlen(`${namespace}:v1:limiter:{api:${subject}}:w`);
  await Promise.all([api.take('plain'), api.take('u', plan({ limit: 50 })), gear.ready()]);
  expect(await size('plain')).toBe(18);

  // Stored data can have a charge written over the start of the value, whatever follows it.
  await rawRedis().setrange(`${namespace}:v1:limiter:{api:u}:w`, 10, '\x02');
  expect(await size('u')).toBeGreaterThan(18);
  expect(await admin.limiters.usage('api', 'u')).toMatchObject({ limit: 5, used: { default: 2 } });
});
