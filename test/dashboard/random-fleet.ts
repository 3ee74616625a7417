// A seeded story of what applications and operators do, and checks of what an operator then reads against real calls.
import { createAdmin } from 'switchgear/admin';
import { expect } from 'vitest';
import { until } from '../support/until.js';
import { FRAGILE, fail, outcomeOf } from './fleet.js';

const HOUR = 3_600_000;
const SUBJECTS = ['acme', 'globex', 'initech'];
const PLANS = ['free', 'pro', 'team'];
const RULES = {
  second: { algorithm: 'token-bucket', windowMs: 1000 },
  minute: { algorithm: 'sliding-log', windowMs: 60_000 },
  hour: { algorithm: 'fixed-window', windowMs: HOUR },
  month: { algorithm: 'fixed-window', period: 'month' },
};

/** What is read of a limiter's subject: its state, and for each rule its limit in words and what is left. */
export interface Reading {
  label: string;
  rows: { rule: string; limit: string; left: string }[];
}

export async function randomFleet(seed: number, gear, clock) {
  let state = Math.imul(seed, 0x9e3779b1) >>> 0;
  function below(bound: number) {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  }
  const pick = <T>(items: readonly T[]) => items[below(items.length)] as T;
  const maybe = <T>(value: T) => (below(2) === 0 ? value : undefined);
  const someOf = (names: string[]) => [...new Set([pick(names), ...names.filter(() => below(2) === 0)])];

  const names = someOf(Object.keys(RULES));
  const someLimits = () => Object.fromEntries(someOf(names).map((rule) => [rule, { limit: 1 + below(9) }]));
  const bringsLimits = seed % 2 === 0;
  const someTerms = () => ({ plan: maybe(pick(PLANS)), limits: bringsLimits ? maybe(someLimits()) : undefined });
  const lasting = () => ({ forMs: maybe(pick([5000, HOUR, 48 * HOUR])) });

  const api = gear.limiter('api', {
    rules: Object.fromEntries(names.map((rule) => [rule, { ...RULES[rule], limit: 1 + below(5) }])),
    plans: Object.fromEntries(PLANS.map((plan) => [plan, someLimits()])),
    blockMs: pick([0, 0, 30_000]),
  });
  const hooks = gear.breaker('hooks', { ...FRAGILE, consistency: 'strict' });
  await gear.ready();
  const admin = createAdmin(gear);
  if (bringsLimits) {
    // Until a replica has reported such a take, nobody can know that the application brings limits at all.
    await api.take('an earlier customer', { limits: someLimits() });
    await until(async () => (await admin.limiters.get('api')).takesWithLimits > 0);
  }
  const terms = new Map(SUBJECTS.map((subject) => [subject, someTerms()]));
  const take = (subject: string) => api.take(subject, terms.get(subject));
  const circuit = (subject?: string) => (subject ? hooks.for(subject) : hooks);

  const steps: ((subject: string) => unknown)[] = [
    take,
    (subject) => Promise.all([take(subject), take(subject), take(subject)]),
    // The application moves the customer to another plan. Nobody can know that before its next call.
    (subject) => terms.set(subject, someTerms()) && take(subject),
    () => clock.advance(pick([300, 2000, 90_000, 2 * HOUR, 20 * 24 * HOUR])),
    () => admin.limiters.patch('api', { options: { rules: someLimits() } }),
    () => admin.limiters.patch('api', { options: { plans: { [pick(PLANS)]: someLimits() } } }),
    (subject) => admin.limiters.assignPlan('api', subject, { plan: pick(PLANS), ...lasting() }),
    (subject) => admin.limiters.override('api', subject, { limits: someLimits() }),
    (subject) => admin.limiters.override('api', subject, { limits: someLimits(), forMs: HOUR }),
    (subject) =>
      admin.limiters[pick(['clearPlan', 'clearOverride', 'clearBan', 'clearUsage'] as const)]('api', subject),
    (subject) => below(3) === 0 && admin.limiters.ban('api', subject, lasting()),
    (subject) => fail(circuit(maybe(subject))).catch(() => {}),
    (subject) => admin.breakers[pick(['trip', 'bypass'] as const)]('hooks', { subject: maybe(subject), ...lasting() }),
    (subject) => admin.breakers.reset('hooks', { subject: maybe(subject) }),
  ];

  return {
    admin,
    subjects: SUBJECTS,
    async play(count: number) {
      for (let step = 0; step < count; step++) await pick(steps)(pick(SUBJECTS));
    },

    /** Takes as the application would, and gives the kind of state that was compared. */
    async checkLimiter(subject: string, { label, rows }: Reading) {
      const before = await api.peek(subject, terms.get(subject));
      const decision = await take(subject);
      const where = `seed ${seed}, ${subject}: ${JSON.stringify({ label, rows, decision })}`;
      const kind = label.replace(/ for .*/, '');
      const refusals = { Banned: 'blocked', 'Locked out': 'blocked', Limited: 'limit' };
      if (kind in refusals) expect([decision.allowed, decision.reason], where).toEqual([false, refusals[kind]]);
      else if (kind === 'Limits unknown') expect(decision.reason, where).not.toBe('blocked');
      else expect([kind, decision.allowed], where).toEqual([expect.stringMatching(/^(Allowed|Nothing stored)$/), true]);

      expect(rows.map(({ rule }) => rule).sort(), where).toEqual(names.toSorted());
      for (const { rule, limit, left } of rows) {
        if (limit.startsWith('Unknown')) {
          // That is allowed only of a subject with no usage.
          if (before.reason !== 'blocked') expect(before.rules[rule].remaining, where).toBe(before.rules[rule].limit);
          continue;
        }
        expect(Number.parseInt(limit, 10), where).toBe(decision.rules[rule].limit);
        if (decision.reason === 'blocked') continue;
        expect(Number(left) - Number(decision.allowed), where).toBe(decision.rules[rule].remaining);
      }
      return kind;
    },

    /** Calls through the circuit of a subject, or the breaker's own. */
    async checkBreaker(subject: string | undefined, label: string) {
      const expected = label === 'Open' || label === 'Held open' ? 'CIRCUIT_OPEN' : 'called';
      expect(await outcomeOf(circuit(subject)), `seed ${seed}, ${subject}: ${label}`).toBe(expected);
      return label;
    },
  };
}
