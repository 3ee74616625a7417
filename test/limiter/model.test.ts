import fc from 'fast-check';
import { expect, test } from 'vitest';
import { connect, testClock } from '../support/gear.js';
import { ALGORITHMS, HOUR } from './timeline.js';

const small = (min, max) => fc.integer({ min, max });
const rule = fc
  .record({
    algorithm: fc.constantFrom(...ALGORITHMS),
    limit: small(0, 12),
    windowMs: small(1, 300),
    variant: small(0, 20),
  })
  .map(({ variant, ...base }) => ({
    ...base,
    ...(base.algorithm === 'token-bucket' && variant > 8 && { burst: variant }),
    ...(base.algorithm === 'fixed-window' && variant > 12 && { align: 'clock' }),
    ...(base.algorithm !== 'token-bucket' && variant % 2 && { warnAt: 0.6 }),
  }));
const declaration = fc.record({
  rules: fc.record({ a: rule, b: rule.map((each) => ({ ...each, perMember: true })) }, { requiredKeys: ['a'] }),
  blockMs: fc.constantFrom(0, 0, 120, 30),
  maxBlockMs: fc.constantFrom(undefined, 200),
});
const call = fc.record({
  limiter: fc.constantFrom(0, 0, 1),
  subject: fc.constantFrom('s', 's', 's', 't'),
  peek: fc.constantFrom(false, false, false, false, false, true),
  cost: small(0, 5),
  member: fc.constantFrom('x', 'y'),
  plan: fc.option(fc.record({ limit: small(0, 15), windowMs: small(1, 300) }, { requiredKeys: [] }), { freq: 2 }),
  pick: fc.nat(),
});
/** The calls of a step are made in one turn, so they share a script call, whatever their limiter or subject. */
const step = fc.record({
  op: fc.constantFrom('take', 'take', 'take', 'take', 'take', 'take', 'settle', 'settle', 'reset'),
  advanceMs: fc.oneof({ arbitrary: small(0, 40), weight: 8 }, { arbitrary: small(-700, 400), weight: 1 }),
  calls: fc.oneof(fc.tuple(call), fc.array(call, { minLength: 2, maxLength: 6 })),
});

async function play(gear, clock, name, declarations, steps) {
  const limiters = declarations.map((options, index) => gear.limiter(`${name}-${index}`, options));
  const taken = [];
  const warnings = [];
  const stopListening = gear.on('threshold', (event) => warnings.push(JSON.stringify(event)));
  const memberOf = ({ limiter, member }) => (declarations[limiter].rules.b ? member : undefined);
  const ops = {
    async take(each) {
      const { subject, peek, cost, plan } = each;
      const limiter = limiters[each.limiter];
      const options = { cost, member: memberOf(each), limits: plan ? { a: plan } : undefined };
      if (each.maxWaitMs)
        return { limiter, decision: await limiter.reserve(subject, { ...options, maxWaitMs: each.maxWaitMs }) };
      return { limiter, decision: await (peek ? limiter.peek(subject, options) : limiter.take(subject, options)) };
    },
    settle({ pick }) {
      const earlier = taken.at(-1 - (pick % Math.min(8, taken.length)));
      return earlier?.limiter.settle(earlier.decision, pick % 9);
    },
    reset: (each) => limiters[each.limiter].reset(each.subject, { member: each.pick % 2 ? memberOf(each) : undefined }),
  };
  for (const { op, advanceMs, calls } of steps) {
    clock.advance(advanceMs);
    const results = await Promise.all(calls.map(ops[op]));
    if (op === 'take') taken.push(...results);
  }
  stopListening();
  return { decisions: taken.map(({ decision }) => decision), warnings: warnings.sort() };
}

const bucket = fc.record(
  { algorithm: fc.constant('token-bucket'), limit: small(1, 12), windowMs: small(1, 300), burst: small(1, 8) },
  { requiredKeys: ['algorithm', 'limit', 'windowMs'] },
);
const quota = fc.record({
  algorithm: fc.constant('fixed-window'),
  limit: small(0, 12),
  period: fc.constantFrom('day', 'week', 'month'),
  warnAt: fc.constantFrom(undefined, 0.6),
});
const zone = fc.record({ timeZone: fc.constantFrom('UTC', 'America/Havana', 'Asia/Kathmandu'), limit: small(0, 15) });

/** Like `declaration`, with rules of one kind. */
const declarationOf = (kind) =>
  fc.record({
    rules: fc.record({ a: kind, b: kind.map((each) => ({ ...each, perMember: true })) }, { requiredKeys: ['a'] }),
    blockMs: fc.constantFrom(0, 0, 0, 120),
  });
/** Like `step`, with more fields in each call, and with time that runs `speed` times as fast. */
const stepWith = (fields, speed = 1) =>
  fc.tuple(step, fc.array(fc.record(fields), { minLength: 6, maxLength: 6 })).map(([each, more]) => ({
    ...each,
    advanceMs: each.advanceMs * speed,
    calls: each.calls.map((one, index) => ({ ...one, ...more[index] })),
  }));

/** One bucket or window, which has a script of its own. Peeks and costs of 0 go on from there to the general code. */
const plainOf = (limit, windowMs) =>
  fc
    .record({ algorithm: fc.constantFrom('token-bucket', 'fixed-window'), limit, windowMs })
    .map((a) => ({ rules: { a } }));
const largeCall = { cost: fc.oneof(small(0, 5), small(1e8, 1e9)), plan: fc.constant(null) };

test.each([
  ['takes', declaration, step, 100],
  ['takes from one rule', plainOf(small(0, 12), small(1, 300)), step, 30],
  ['the largest takes', plainOf(small(5e8, 1e9), small(HOUR, 366 * 24 * HOUR)), stepWith(largeCall, 1e8), 15],
  ['reservations', declarationOf(bucket), stepWith({ maxWaitMs: fc.constantFrom(0, 100, 5000, 5000) }), 40],
  ['calendar quotas', declarationOf(quota), stepWith({ plan: fc.option(zone, { freq: 2 }) }, HOUR), 20],
])('Lua and the local limiter agree on random timelines of %s', async (_, declared, steps, runs) => {
  const [luaClock, localClock] = [testClock(), testClock()];
  const lua = await connect({ clock: luaClock });
  const local = await connect({ clock: localClock, redis: 'memory' });
  const timeline = fc.array(steps, { minLength: 10, maxLength: 50 });
  let run = 0;
  await fc.assert(
    fc.asyncProperty(fc.tuple(declared, declared), timeline, async (declarations, steps) => {
      const name = `run-${run++}`;
      expect(await play(lua, luaClock, name, declarations, steps)).toEqual(
        await play(local, localClock, name, declarations, steps),
      );
    }),
    { seed: 20_261, numRuns: Number(process.env.MODEL_RUNS ?? runs) },
  );
});

test('work done at its slots never exceeds any bucket, whichever slots are given back', async () => {
  const clock = testClock();
  const gear = await connect({ clock });
  const job = fc.record({ advanceMs: small(0, 30), cost: small(1, 3), cancels: fc.option(small(1, 3), { freq: 2 }) });
  const jobs = fc.array(job, { minLength: 20, maxLength: 40 });
  let run = 0;
  await fc.assert(
    fc.asyncProperty(bucket, bucket, jobs, async (a, b, steps) => {
      const limiter = gear.limiter(`run-${run++}`, { rules: { a, b } });
      const slots = [];
      for (const { advanceMs, cost, cancels } of steps) {
        clock.advance(advanceMs);
        const reservation = await limiter.reserve('s', { cost });
        if (reservation.allowed) slots.push({ at: clock() + reservation.delayMs, cost, reservation });
        if (cancels && slots.at(-cancels)?.at > clock())
          await limiter.settle(slots.splice(-cancels, 1)[0].reservation, 0);
      }
      expect(slots.map(({ at }) => at)).toEqual(slots.map(({ at }) => at).sort());
      for (const { limit, windowMs, burst = limit } of [a, b]) {
        let [used, last] = [0, 0];
        for (const { at, cost } of slots) {
          [used, last] = [Math.max(0, used - (at - last) * limit) + cost * windowMs, at];
          // A slot is rounded up to the millisecond, so it may be that much closer to the next one.
          expect(used).toBeLessThanOrEqual(burst * windowMs + limit);
        }
      }
    }),
    { seed: 20_262, numRuns: 20 },
  );
});

test('a sliding log admits exactly what a plain list of calls would', async () => {
  const clock = testClock();
  const limiter = (await connect({ clock })).limiter('log', { algorithm: 'sliding-log', limit: 40, windowMs: 500 });
  let calls = [];
  for (const [advanceMs, cost] of fc.sample(fc.tuple(fc.oneof(small(0, 9), small(0, 9), small(0, 99)), small(1, 9)), {
    seed: 7,
    numRuns: 750,
  })) {
    clock.advance(advanceMs);
    calls = calls.filter(({ at }) => at > clock() - 500);
    const usedAfter = (waitMs) =>
      calls.reduce((sum, call) => sum + (call.at > clock() + waitMs - 500 ? call.cost : 0), 0);
    let waitMs = 0;
    while (usedAfter(waitMs) + cost > 40) waitMs++;
    if (waitMs === 0) calls.push({ at: clock(), cost });
    expect(await limiter.take('s', { cost })).toMatchObject({ retryAfterMs: waitMs, remaining: 40 - usedAfter(0) });
  }
});
