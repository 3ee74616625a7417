import fc from 'fast-check';
import { createAdmin } from 'switchgear/admin';
import { describe, expect, test } from 'vitest';
import { ALGORITHMS, HOUR } from '../limiter/timeline.js';
import { rawRedis, sharedStores } from '../support/gear.js';
import { until } from '../support/until.js';
import { FIVE_A_MINUTE, setUp } from './setup.js';

const PAID = {
  rules: {
    second: { algorithm: 'token-bucket', limit: 5, windowMs: 1000 },
    month: { algorithm: 'fixed-window', limit: 100, period: 'month' },
  },
  plans: { free: {}, pro: { second: { limit: 50 }, month: { limit: 1000 } }, team: { month: { limit: 500 } } },
};
const limitsOf = ({ limits }) => [limits.second.limit, limits.month.limit];

async function declare(store, options = PAID) {
  const fleet = await setUp(store);
  const api = fleet.gear.limiter('api', options);
  await fleet.gear.ready();
  // An admin on the replica's own client resolves a patch only once the replica runs it.
  const { limiters } = createAdmin(fleet.gear, { actor: 'alice' });
  return { ...fleet, api, limiters, usage: (subject = 'u') => limiters.usage('api', subject) };
}

describe.each(sharedStores)('on $name', (store) => {
  test('an assignment is shown, listed apart from bans, audited, exported and imported', async () => {
    const { limiters, admin, clock } = await declare(store);
    const assignment = { plan: 'pro', by: 'alice', reason: 'trial', at: clock(), expiresAt: clock() + HOUR };
    const usage = await limiters.assignPlan('api', 'u', { plan: 'pro', forMs: HOUR, reason: 'trial' });
    expect(usage).toMatchObject({
      assignment,
      plan: 'pro',
      planFrom: 'assignment',
      limitsFrom: 'plan',
      limitsKnown: true,
    });
    expect(limitsOf(usage)).toEqual([50, 1000]);
    expect((await admin.audit()).items).toMatchObject([
      { action: 'assign-plan', subject: 'u', before: { assignment: null }, after: { assignment } },
    ]);
    expect((await limiters.overrides('api')).items).toEqual([]);
    expect((await limiters.overrides('api', { type: 'assignments' })).items).toMatchObject([
      { subject: 'u', assignment },
    ]);

    await limiters.override('api', 'u', { limits: { month: { limit: 7 } } });
    await limiters.override('api', 'u', { limits: { second: { limit: 8 } }, forMs: 1000 });
    const saved = await admin.export();
    expect(saved.entries.map(({ type }) => type)).toEqual(['assignment', 'override', 'override']);
    const empty = await declare(store);
    expect((await empty.admin.import(saved)).counts).toMatchObject({ restored: 3 });
    expect((await empty.admin.import(saved)).counts).toMatchObject({ unchanged: 3 });
    expect(await empty.admin.export()).toEqual(saved);
    expect(limitsOf(await empty.usage())).toEqual([8, 7]);

    expect(await limiters.clearPlan('api', 'u')).toMatchObject({ assignment: null, plan: null, limitsKnown: false });
    expect((await limiters.overrides('api', { type: 'assignments' })).items).toEqual([]);
    expect((await limiters.overrides('api')).items).toHaveLength(1);
  });

  test('a temporary override lies over a permanent one, which returns', async () => {
    const { limiters, api, usage, clock, admin } = await declare(store);
    const permanent = { second: { limit: 10 }, month: { limit: 2000 } };
    const boost = () => limiters.override('api', 'u', { limits: { second: { limit: 99 } }, forMs: HOUR });
    await limiters.override('api', 'u', { limits: permanent });
    expect(await boost()).toMatchObject({
      override: { expiresAt: clock() + HOUR },
      baseOverride: { limits: permanent },
    });
    expect((await api.take('u')).rules).toMatchObject({ second: { limit: 99 }, month: { limit: 2000 } });
    clock.advance(HOUR);
    expect(await usage()).toMatchObject({ override: { limits: permanent, expiresAt: null }, baseOverride: null });
    expect((await api.take('u')).rules.second.limit).toBe(10);
    expect((await admin.export()).entries).toHaveLength(1);

    await boost();
    expect(limitsOf(await limiters.override('api', 'u', { limits: { month: { limit: 3000 } } }))).toEqual([99, 3000]);
    expect(limitsOf(await limiters.clearOverride('api', 'u'))).toEqual([5, 3000]);
    await boost();
    expect(limitsOf(await limiters.clearOverride('api', 'u', { layer: 'permanent' }))).toEqual([99, 100]);
  });

  test('of two people who change one subject at once, one gets a conflict that names the other', async () => {
    const { limiters, own, usage, admin } = await declare(store);
    const bob = createAdmin(own, { actor: 'bob' }).limiters;
    const change = (limit, more) => ({ limits: { month: { limit } }, expectedOverride: null, ...more });
    const both = await Promise.allSettled([
      limiters.override('api', 'u', change(1)),
      bob.override('api', 'u', change(2)),
    ]);
    const { override } = await usage();
    expect(both.filter(({ status }) => status === 'rejected')).toMatchObject([
      { reason: { code: 'CONFLICT', message: expect.stringContaining(`"${override.by}"`) } },
    ]);
    const conflict = { code: 'CONFLICT' };
    await expect(bob.override('api', 'u', change(3, { forMs: 1000 }))).rejects.toMatchObject(conflict);
    await expect(bob.clearOverride('api', 'u', { expectedOverride: { at: 1 } })).rejects.toMatchObject(conflict);
    expect((await usage()).override).toEqual(override);
    expect(await bob.override('api', 'u', change(3, { forMs: 1000, expectedOverride: override }))).toMatchObject({
      baseOverride: override,
    });

    await limiters.assignPlan('api', 'u', { plan: 'pro', expectedAssignment: null });
    await expect(bob.assignPlan('api', 'u', { plan: 'free', expectedAssignment: null })).rejects.toMatchObject(
      conflict,
    );
    expect((await admin.audit()).items[0]).toMatchObject({ action: 'assign-plan', outcome: 'failed' });
    expect((await usage()).plan).toBe('pro');
  });
});

describe('on one Redis', () => {
  const [store] = sharedStores;

  test.each([[{ plan: 'pro' }], [{ limits: { second: { limit: 50 } } }]])(
    'the limits of %j are shown after the one-second key has expired',
    async (terms) => {
      const { api, usage, namespace } = await declare(store);
      await api.take('u', terms);
      expect(await rawRedis().del(`${namespace}:v1:limiter:{api:u}:b.second`)).toBe(1);
      expect(await usage()).toMatchObject({ limitsKnown: true, limits: { second: { limit: 50 } } });
    },
  );

  test.each(ALGORITHMS)(
    '%s: a subject that is refused after a move to a lower plan is shown on it',
    async (algorithm) => {
      const plans = { free: {}, pro: { default: { limit: 50 } } };
      const { api, usage } = await declare(store, { ...FIVE_A_MINUTE, algorithm, plans });
      expect(await usage()).toMatchObject({ limitsKnown: false, plan: null });
      const earlier = await api.take('u', { plan: 'pro', cost: 9 });
      for (const plan of ['free', undefined, 'free']) {
        expect(await api.take('u', { plan })).toMatchObject({ allowed: false });
        expect(await usage()).toMatchObject({ allowed: false, limit: 5, plan: plan ?? null, limitsKnown: true });
      }
      await api.settle(earlier, 10);
      expect(await usage()).toMatchObject({ plan: 'free', planFrom: 'call', used: { default: 10 } });
    },
  );

  test("a stored note of one rule's limits is used, and the others are said to be unknown", async () => {
    const { api, gear, replica, admin } = await declare(store, { rules: { second: PAID.rules.second } });
    await api.take('u', { limits: { second: { limit: 50 } } });
    await gear.close();
    const deployed = await replica('web-2');
    deployed.limiter('api', { rules: PAID.rules });
    await deployed.ready();
    const usage = await admin.limiters.usage('api', 'u');
    expect([usage.limitsKnown, ...limitsOf(usage)]).toEqual([false, 50, 100]);
  });

  test('a quota gives its reset date and its previous total, and an override can last until it resets', async () => {
    const { api, usage, limiters, clock } = await declare(store);
    const [february, march, april] = ['02', '03', '04'].map((month) => Date.parse(`2027-${month}-01T00:00Z`));
    await api.take('u', { cost: 42, plan: 'pro' });
    expect((await usage()).quotas).toEqual({ month: { resetsAt: february, previousUsed: null } });
    await limiters.override('api', 'u', { limits: { month: { limit: 9 } }, expiresAt: february });
    clock.advance(february - clock());
    expect(await usage()).toMatchObject({ override: null, quotas: { month: { resetsAt: march, previousUsed: 42 } } });
    await api.take('u', { cost: 3, plan: 'team' });
    await api.take('u', { cost: 99, plan: 'free' });
    expect(await usage()).toMatchObject({ plan: 'free', used: { month: 3 }, quotas: { month: { previousUsed: 42 } } });
    clock.advance(april - clock());
    expect((await usage()).quotas.month.previousUsed).toBe(null);
  });

  test('a patch says whom it does not reach, and idle subjects stop being known once calls bring limits', async () => {
    const { limiters } = await declare(store);
    const options = { rules: { month: { limit: 1 } }, plans: { team: { second: { limit: 9 } } }, shadow: true };
    expect(await limiters.patch('api', { options })).toMatchObject({
      plans: { free: { month: { limit: 1 } }, team: { second: { limit: 9 }, month: { limit: 500 } } },
      notReached: [{ field: 'rules.month.limit', plans: ['pro', 'team'], takesWithLimits: false }],
    });

    const plain = await declare(store, FIVE_A_MINUTE);
    expect((await plain.limiters.patch('api', { options: { limit: 6 } })).notReached).toEqual([]);
    expect((await plain.usage('idle')).limitsKnown).toBe(true);
    await plain.api.take('u', { limits: { default: { limit: 50 } } });
    await until(async () => (await plain.limiters.get('api')).takesWithLimits === 1);
    expect((await plain.limiters.get('api')).notReached).toEqual([
      { field: 'limit', plans: [], takesWithLimits: true },
    ]);
    expect((await plain.usage('idle')).limitsKnown).toBe(false);
  });

  test('a banned subject is marked among the heaviest', async () => {
    const { api, limiters } = await declare(store);
    await Promise.all([api.take('a'), api.take('a'), api.take('b'), limiters.ban('api', 'idle')]);
    await limiters.ban('api', 'b');
    const top = async () => (await limiters.top('api', { by: 'allowed' })).items;
    await until(async () => (await top()).length === 2);
    expect((await top()).map(({ banned }) => banned)).toEqual([undefined, true]);
  });

  test('bad input names its field, and changes nothing', async () => {
    const { limiters, admin, clock } = await declare(store);
    const patch = (plans) => () => limiters.patch('api', { options: { plans } });
    const override = (more) => () => limiters.override('api', 'u', { limits: { month: { limit: 1 } }, ...more });
    for (const [action, field, words] of [
      [() => limiters.assignPlan('api', 'u', { plan: 'gold' }), 'plan', 'free, pro, team'],
      [() => limiters.assignPlan('api', 'u', {}), 'plan', 'required'],
      [() => limiters.clearOverride('api', 'u', { layer: 'top' }), 'layer', 'temporary'],
      [patch({ gold: { month: { limit: 1 } } }), 'options.plans.gold', 'free, pro, team'],
      [patch({ pro: { year: { limit: 1 } } }), 'options.plans.pro.year', 'month, second'],
      [patch({ free: { month: { limit: -1 } } }), 'options.plans.free.month.limit', 'at least 0'],
      [patch({ pro: { month: { limit: '5' } } }), 'options.plans.pro.month.limit', 'number'],
      [override({ expiresAt: clock() }), 'expiresAt', 'within'],
      [override({ expiresAt: clock() + 1, forMs: 1 }), 'expiresAt', 'forMs'],
    ]) {
      await expect(action()).rejects.toMatchObject({ field, message: expect.stringContaining(words) });
    }
    expect([(await admin.audit()).items, (await admin.export()).entries]).toEqual([[], []]);
  });

  test.each([
    ['a bucket', { second: PAID.rules.second }],
    ['a window', { second: FIVE_A_MINUTE }],
    ['three rules', { ...PAID.rules, log: { ...FIVE_A_MINUTE, algorithm: 'sliding-log' } }],
  ])('with %s, usage and a real take agree with the layers, whatever is set', async (_, rules) => {
    const rule = fc.constantFrom(...Object.keys(rules));
    const limit = fc.integer({ min: 0, max: 12 });
    const limits = fc.dictionary(rule, fc.record({ limit }, { noNullPrototype: true }), {
      minKeys: 1,
      noNullPrototype: true,
    });
    const plan = fc.constantFrom('a', 'b');
    const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
    const step = fc.record({
      change: fc.constantFrom(
        'patch',
        'assign',
        'assign',
        'clearPlan',
        'override',
        'clearOverride',
        'clearOverride',
        'wait',
      ),
      ...{ rule, limit, limits, plan },
      forMs: maybe(fc.constant(500)),
      call: fc.record({ plan: maybe(plan), limits: maybe(maybe(limits)) }),
    });
    const plans = { a: { second: { limit: 9 } }, b: {} };
    const { api, limiters, usage, clock } = await declare(store, { rules, plans: structuredClone(plans) });
    // Under an injected clock, the keys that this makes outlive the test.
    await api.take('u');

    let set = {};
    const inForce = (part) => (part?.until > clock() ? part : undefined);
    for (const each of fc.sample(step, { seed: 21, numRuns: 60 })) {
      const { change, forMs, call } = each;
      const until = clock() + (forMs ?? Infinity);
      if (change === 'patch') {
        plans[each.plan][each.rule] = { limit: each.limit };
        await limiters.patch('api', { options: { plans: { [each.plan]: { [each.rule]: { limit: each.limit } } } } });
      } else if (change === 'assign') {
        set.assignment = { plan: each.plan, until };
        await limiters.assignPlan('api', 'u', { plan: each.plan, forMs });
      } else if (change === 'override') {
        set[forMs ? 'temporary' : 'permanent'] = { limits: each.limits, until };
        await limiters.override('api', 'u', { limits: each.limits, forMs });
      } else if (change === 'wait') {
        clock.advance(500);
      } else {
        const top = inForce(set.temporary) ? 'temporary' : 'permanent';
        set = { ...set, [change === 'clearPlan' ? 'assignment' : top]: undefined };
        await limiters[change]('api', 'u');
      }

      await api.take('u', call);
      const shown = await usage();
      const taken = await api.take('u', call);
      const onPlan = inForce(set.assignment)?.plan ?? call.plan;
      const layers = [rules, plans[onPlan], call.limits, set.permanent?.limits, inForce(set.temporary)?.limits];
      expect(shown).toMatchObject({
        allowed: taken.allowed,
        reason: taken.reason,
        plan: onPlan ?? null,
        limitsKnown: true,
      });
      for (const name of Object.keys(rules)) {
        const expected = layers.findLast((layer) => layer?.[name])[name].limit;
        expect([shown.limits[name].limit, taken.rules[name].limit]).toEqual([expected, expected]);
        expect(taken.rules[name].remaining).toBe(shown.rules[name].remaining - Number(taken.allowed));
      }
    }
  });
});
