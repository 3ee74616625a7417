import fc from 'fast-check';
import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { connect, rawRedis, testClock, uniqueNamespace } from '../support/gear.js';
import { HOUR } from './timeline.js';

const SUBJECTS = ['s', 't', 'u'];
const STORED = {
  'token-bucket': { part: 'b', size: 28 },
  'fixed-window': { part: 'w', size: 18 },
  day: { part: 'qd', size: 26 },
};
const storedAs = (rule) => STORED[rule.period ?? rule.algorithm];

const upTo = (min, max) => fc.integer({ min, max });
const rarely = (arbitrary, times = 4) => fc.oneof({ arbitrary: fc.constant(undefined), weight: times }, arbitrary);

/** Two declarations, and steps whose calls are made in one turn, so that usual calls and others share a batch. */
function scenario(count, durationMs, advanceMs) {
  const limits = fc.record({ limit: count, windowMs: durationMs }, { requiredKeys: ['limit'] });
  const rule = fc.oneof(
    fc.record({ algorithm: fc.constant('token-bucket'), limit: count, windowMs: durationMs }),
    fc.record({
      algorithm: fc.constant('fixed-window'),
      limit: count,
      windowMs: durationMs,
      align: fc.constantFrom(undefined, 'clock'),
    }),
    fc.record({ algorithm: fc.constant('fixed-window'), limit: count, period: fc.constant('day') }),
  );
  const declaration = fc.record({ rules: fc.array(rule, { minLength: 1, maxLength: 3 }), planLimit: count });
  const target = { index: upTo(0, 1), subject: fc.constantFrom('s', ...SUBJECTS) };
  const call = fc.record({
    ...target,
    method: fc.constantFrom('take', 'take', 'take', 'take', 'take', 'peek', 'reserve'),
    cost: fc.oneof(fc.constant(1), upTo(0, 3), count),
    firstRuleOnly: rarely(fc.constant(true)),
    plan: rarely(fc.constant('pro')),
    limits: rarely(limits),
  });
  const change = fc.record({
    ...target,
    kind: fc.constantFrom('ban', 'override', 'assign', 'assign', 'lift', 'lift', 'short value', 'wrong type'),
    limits,
    forMs: rarely(durationMs, 1),
  });
  const calls = fc.array(call, { minLength: 1, maxLength: 8 });
  const steps = fc.array(fc.record({ advanceMs, change: rarely(change), calls }), { minLength: 15, maxLength: 25 });
  return fc.tuple(fc.tuple(declaration, declaration), steps);
}

/** `perMember` rules take the general script. With one member, they must act as rules for the whole subject do. */
async function side(member) {
  const [namespace, clock, redis] = [uniqueNamespace(), testClock(), rawRedis()];
  const gear = await connect({ namespace, clock });
  const admin = createAdmin(gear).limiters;
  const reason = 'débit / 滥用 🚫 "\\\n';

  return async (name, declarations, steps) => {
    const limiters = declarations.map(({ rules, planLimit }, index) =>
      gear.limiter(`${name}-${index}`, {
        rules: Object.fromEntries(rules.map((rule, at) => [`r${at}`, { ...rule, perMember: Boolean(member) }])),
        plans: { pro: { [`r${rules.length - 1}`]: { limit: planLimit } } },
        whenRedisDown: 'deny',
      }),
    );
    await gear.ready();
    const baseKey = (index, subject) => `${namespace}:v1:limiter:{${name}-${index}:${subject}}`;
    const keyOf = (index, subject, at = 0) =>
      `${baseKey(index, subject)}:${storedAs(declarations[index].rules[at]).part}.r${at}${member ? `:${member}` : ''}`;
    const ofFirstRule = (index, limits) => ({
      r0: declarations[index].rules[0].period ? { limit: limits.limit } : limits,
    });
    const changes = {
      ban: ({ index, subject, forMs }) => admin.ban(limiters[index].name, subject, { forMs, reason }),
      override: ({ index, subject, limits, forMs }) =>
        admin.override(limiters[index].name, subject, { limits: ofFirstRule(index, limits), forMs, reason }),
      assign: ({ index, subject, forMs }) =>
        admin.assignPlan(limiters[index].name, subject, { plan: 'pro', forMs, reason }),
      lift: ({ index, subject }) => redis.del(`${baseKey(index, subject)}:c`),
      'short value': ({ index, subject }) => redis.set(keyOf(index, subject), 'text'),
      'wrong type': ({ index, subject }) =>
        redis.multi().del(keyOf(index, subject)).sadd(keyOf(index, subject), 'text').exec(),
    };
    const decide = async ({ index, subject, method, cost, firstRuleOnly, plan, limits }) => {
      const canReserve = declarations[index].rules.every(({ algorithm }) => algorithm === 'token-bucket');
      const options = {
        cost: firstRuleOnly ? { r0: cost } : cost,
        member,
        plan,
        limits: limits && ofFirstRule(index, limits),
      };
      const decision = await limiters[index][method === 'reserve' && !canReserve ? 'take' : method](subject, options);
      // An answer without Redis depends on which messages have arrived.
      return decision.degraded ? 'degraded' : decision;
    };
    /** Without the expiry and the charge id, which come from Redis's own clock. */
    const stored = async (index, at) => {
      const { size } = storedAs(declarations[index].rules[at]);
      const values = await redis.mgetBuffer(SUBJECTS.map((subject) => keyOf(index, subject, at)));
      return values.map((value) => {
        if (!value || value.length < size) return value;
        // A quota's previous total, or a reserved bucket's pace, starts with the charge id again.
        const hasExtra = value.subarray(size - 4, size).equals(value.subarray(size, size + 4));
        const end = size + (hasExtra ? (size === STORED.day.size ? 10 : 12) : 0);
        const hasNote = value.subarray(4, end).equals(value.subarray(end, 2 * end - 4));
        const note = hasNote && value.toString('latin1', 2 * end - 4, value.indexOf(0, 2 * end - 4));
        return { state: value.toString('hex', 4, size - 4), extra: value.toString('hex', size + 4, end), note };
      });
    };
    const allStored = () => declarations.flatMap(({ rules }, index) => rules.map((_, at) => stored(index, at)));

    const seen = [];
    for (const { advanceMs, change, calls } of steps) {
      clock.advance(advanceMs);
      if (change) await changes[change.kind](change);
      seen.push(await Promise.all(calls.map(decide)), await Promise.all(allStored()));
      // The admin cannot read a subject whose value is short.
      if (change?.kind === 'short value') await redis.del(keyOf(change.index, change.subject));
    }
    return seen;
  };
}

test.each([
  ['small', scenario(upTo(0, 12), upTo(1, 300), fc.oneof(upTo(0, 40), upTo(0, 40), upTo(-700, 400)))],
  ['daily', scenario(upTo(3, 30), upTo(HOUR, 30 * HOUR), fc.oneof(upTo(0, 9 * HOUR), upTo(-30 * HOUR, 30 * HOUR)))],
  ['the largest', scenario(upTo(5e8, 1e9), upTo(HOUR, 366 * 24 * HOUR), fc.oneof(upTo(0, 4e9), upTo(-2e10, 2e10)))],
])('packed takes answer and store what the general script does, for %s numbers', async (_, scenarios) => {
  const [packed, general] = await Promise.all([side(undefined), side('m')]);
  let run = 0;
  await fc.assert(
    fc.asyncProperty(scenarios, async ([declarations, steps]) => {
      const name = `run-${run++}`;
      const [got, expected] = await Promise.all([packed, general].map((play) => play(name, declarations, steps)));
      expect(got).toEqual(expected);
    }),
    { seed: 20_263, numRuns: Number(process.env.MODEL_RUNS ?? 10), endOnFailure: true },
  );
});

test.each(['default', 'débit "滥用" 🚫'])('an override finds the lone rule %s, and keeps its burst', async (rule) => {
  const gear = await connect({ clock: testClock() });
  const admin = createAdmin(gear).limiters;
  for (const [burst, remaining] of [
    [undefined, 6],
    [0, 0],
    [3, 2],
  ]) {
    const rules = { [rule]: { algorithm: 'token-bucket', limit: 5, windowMs: HOUR, burst } };
    const limiter = gear.limiter(`burst-${burst}`, { rules });
    await gear.ready();
    await admin.override(limiter.name, 's', { limits: { [rule]: { limit: 7 } } });
    expect(await limiter.take('s')).toMatchObject({ allowed: burst !== 0, remaining, degraded: false });
    expect(await limiter.take('t')).toMatchObject({ allowed: burst !== 0, degraded: false });
  }
});
