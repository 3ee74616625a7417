import fc from 'fast-check';
import { expect, test } from 'vitest';
import { connect, testClock } from '../support/gear.js';

const trip = fc.constantFrom(
  { consecutiveFailures: 2 },
  { failures: 3, windowMs: 1000 },
  { failureRate: 0.5, minimumCalls: 3, windowMs: 1000, slowCallMs: 400 },
);
const step = fc.constantFrom('acquire', 'acquire', 'acquire', 'success', 'failure', 'failure', 'ignore', 99, 500, -300);

test('Lua and the twin agree on random timelines', async () => {
  const clock = testClock();
  const gears = [await connect({ clock }), await connect({ clock, redis: 'memory' })];
  let run = 0;
  const agree = async (trip, steps) => {
    const options = { trip, openMs: 500, maxOpenMs: 1500, probes: 2, probeTimeoutMs: 600 };
    const sides = gears.map((gear) => ({ breaker: gear.breaker(`b${run}`, options), permits: [] }));
    run++;
    for (const step of ['acquire', ...steps]) {
      if (typeof step === 'number') clock.advance(step);
      const seen = [];
      for (const { breaker, permits } of sides) {
        if (step === 'acquire') await breaker.acquire().then(permits.push.bind(permits), () => {});
        else if (typeof step === 'string') await permits.shift()?.[step]();
        seen.push({ ...(await breaker.status()), held: permits.length });
      }
      expect(seen[0]).toEqual(seen[1]);
    }
  };
  await fc.assert(fc.asyncProperty(trip, fc.array(step, { minLength: 50, maxLength: 70 }), agree), {
    seed: 1,
    numRuns: 25,
    endOnFailure: true,
  });
});
