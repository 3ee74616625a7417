import fc from 'fast-check';
import { expect, test } from 'vitest';
import { connect, testClock } from '../support/gear.js';
import { ALGORITHMS } from './timeline.js';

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
  }));
const declaration = fc.record({
  rules: fc.record({ a: rule, b: rule.map((each) => ({ ...each, perMember: true })) }, { requiredKeys: ['a'] }),
  blockMs: fc.constantFrom(0, 0, 120),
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
  const memberOf = ({ limiter, member }) => (declarations[limiter].rules.b ? member : undefined);
  const ops = {
    async take(each) {
      const { subject, peek, cost, plan } = each;
      const limiter = limiters[each.limiter];
      const options = { cost, member: memberOf(each), limits: plan ? { a: plan } : undefined };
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
  return taken.map(({ decision }) => decision);
}

test('Lua and the twin agree on random timelines', async () => {
  const [luaClock, twinClock] = [testClock(), testClock()];
  const lua = await connect({ clock: luaClock });
  const twin = await connect({ clock: twinClock, redis: 'memory' });
  const timeline = fc.array(step, { minLength: 10, maxLength: 50 });
  let run = 0;
  await fc.assert(
    fc.asyncProperty(fc.tuple(declaration, declaration), timeline, async (declarations, steps) => {
      const name = `run-${run++}`;
      expect(await play(lua, luaClock, name, declarations, steps)).toEqual(
        await play(twin, twinClock, name, declarations, steps),
      );
    }),
    { seed: 20_261, numRuns: Number(process.env.MODEL_RUNS ?? 200) },
  );
});

test('a sliding log admits exactly what a plain list of calls would', async () => {
  const clock = testClock();
  const limiter = (await connect({ clock })).limiter('log', { algorithm: 'sliding-log', limit: 40, windowMs: 500 });
  let calls = [];
  for (const [advanceMs, cost] of fc.sample(fc.tuple(fc.oneof(small(0, 9), small(0, 9), small(0, 99)), small(1, 9)), {
    seed: 7,
    numRuns: 1500,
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
