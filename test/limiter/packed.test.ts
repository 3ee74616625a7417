import fc from 'fast-check';
import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { connect, rawRedis, testClock, uniqueNamespace } from '../support/gear.js';
import { HOUR } from './timeline.js';

const SUBJECTS = ['s', 't', 'u'];
const STORED = { 'token-bucket': { part: 'b', size: 28 }, 'fixed-window': { part: 'w', size: 18 } };

const upTo = (min, max) => fc.integer({ min, max });
const rarely = (arbitrary, times = 4) => fc.oneof({ arbitrary: fc.constant(undefined), weight: times }, arbitrary);

/** Two declarations, and steps whose calls are made in one turn, so that usual calls and others share a batch. */
function scenario(count, durationMs, advanceMs) {
  const limits = fc.record({ limit: count, windowMs: durationMs }, { requiredKeys: ['limit'] });
  const declaration = fc.record({
    algorithm: fc.constantFrom('token-bucket', 'fixed-window'),
    limit: count,
    windowMs: durationMs,
    blockMs: rarely(durationMs),
  });
  const target = { index: upTo(0, 1), subject: fc.constantFrom('s', ...SUBJECTS) };
  const call = fc.record({
    ...target,
    method: fc.constantFrom('take', 'take', 'take', 'take', 'take', 'peek', 'reserve'),
    cost: fc.oneof(fc.constant(1), upTo(0, 3), count),
    plan: rarely(limits),
  });
  const change = fc.record({
    ...target,
    kind: fc.constantFrom('ban', 'override', 'override', 'lift', 'lift', 'short value', 'wrong type'),
    limits,
    forMs: rarely(durationMs, 1),
  });
  const calls = fc.array(call, { minLength: 1, maxLength: 8 });
  const steps = fc.array(fc.record({ advanceMs, change: rarely(change), calls }), { minLength: 15, maxLength: 25 });
  return fc.tuple(fc.tuple(declaration, declaration), steps);
}

/** A `perMember` rule takes the general script. With one member, it must act as a rule for the whole subject does. */
async function side(member) {
  const [namespace, clock, redis] = [uniqueNamespace(), testClock(), rawRedis()];
  const gear = await connect({ namespace, clock });
  const admin = createAdmin(gear).limiters;
  const reason = 'débit / 滥用 🚫 "\\\n';

  return async (name, declarations, steps) => {
    const limiters = declarations.map((options, index) =>
      gear.limiter(`${name}-${index}`, { ...options, perMember: Boolean(member), whenRedisDown: 'deny' }),
    );
    await gear.ready();
    const baseKey = (index, subject) => `${namespace}:v1:limiter:{${name}-${index}:${subject}}`;
    const keyOf = (index, subject) =>
      [baseKey(index, subject), STORED[declarations[index].algorithm].part, ...(member ? [member] : [])].join(':');
    const changes = {
      ban: ({ index, subject, forMs }) => admin.ban(limiters[index].name, subject, { forMs, reason }),
      override: ({ index, subject, limits, forMs }) =>
        admin.override(limiters[index].name, subject, { limits: { default: limits }, forMs, reason }),
      lift: ({ index, subject }) => redis.del(`${baseKey(index, subject)}:c`),
      'short value': ({ index, subject }) => redis.set(keyOf(index, subject), 'text'),
      'wrong type': ({ index, subject }) =>
        redis.multi().del(keyOf(index, subject)).sadd(keyOf(index, subject), 'text').exec(),
    };
    const decide = async ({ index, subject, method, cost, plan }) => {
      const canReserve = declarations[index].algorithm === 'token-bucket';
      const options = { cost, member, limits: plan && { default: plan } };
      const decision = await limiters[index][method === 'reserve' && !canReserve ? 'take' : method](subject, options);
      // An answer without Redis depends on which messages have arrived.
      return decision.degraded ? 'degraded' : decision;
    };
    /** Without the expiry and the charge id, which come from Redis's own clock. */
    const stored = async (index) => {
      const { size } = STORED[declarations[index].algorithm];
      const values = await redis.mgetBuffer(SUBJECTS.map((subject) => keyOf(index, subject)));
      return values.map((value) => {
        if (!value || value.length < size) return value;
        const hasPlan = value.subarray(4, size).equals(value.subarray(size, 2 * size - 4));
        const plan = hasPlan && value.toString('latin1', 2 * size - 4, value.indexOf(0, 2 * size - 4));
        return { state: value.toString('hex', 4, size - 4), plan };
      });
    };

    const seen = [];
    for (const { advanceMs, change, calls } of steps) {
      clock.advance(advanceMs);
      if (change) await changes[change.kind](change);
      seen.push(await Promise.all(calls.map(decide)), await Promise.all([stored(0), stored(1)]));
      // The admin cannot read a subject whose value is short.
      if (change?.kind === 'short value') await redis.del(keyOf(change.index, change.subject));
    }
    return seen;
  };
}

test.each([
  ['small', scenario(upTo(0, 12), upTo(1, 300), fc.oneof(upTo(0, 40), upTo(0, 40), upTo(-700, 400)))],
  ['the largest', scenario(upTo(5e8, 1e9), upTo(HOUR, 366 * 24 * HOUR), fc.oneof(upTo(0, 4e9), upTo(-2e10, 2e10)))],
])('a limiter with one rule answers and stores what the general script does, for %s numbers', async (_, scenarios) => {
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
