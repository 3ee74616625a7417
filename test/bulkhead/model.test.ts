import fc from 'fast-check';
import type { BulkheadPermit, SubjectBulkhead } from 'switchgear';
import { expect, test } from 'vitest';
import { connect } from '../support/gear.js';

/** A negative step acquires; any other releases or aborts an earlier call. */
async function trace(bulkhead: SubjectBulkhead, steps: number[]) {
  const calls: { state: string; controller: AbortController; permit?: BulkheadPermit }[] = [];
  const seen = [];
  for (const step of steps) {
    if (step < 0) {
      const call: (typeof calls)[number] = { state: 'waiting', controller: new AbortController() };
      calls.push(call);
      bulkhead.acquire({ signal: call.controller.signal }).then(
        (permit) => Object.assign(call, { state: 'granted', permit }),
        (error) => Object.assign(call, { state: error.name }),
      );
    } else {
      calls[step % calls.length]?.controller.abort();
      void calls[step % calls.length]?.permit?.release();
    }
    const { active, queued } = await bulkhead.status();
    await new Promise(setImmediate);
    seen.push([active, queued, calls.map(({ state }) => state)]);
  }
  return seen;
}

test('Redis and the local fallback agree on random timelines', async () => {
  const gears = await Promise.all([connect(), connect({ redis: 'memory' })]);
  const steps = fc.array(fc.integer({ min: -12, max: 12 }), { maxLength: 30, size: 'max' });
  let run = 0;
  const agree = fc.asyncProperty(fc.nat(3), fc.nat(3), steps, async (maxConcurrent, maxQueue, timeline) => {
    const [name, options] = [`b${run++}`, { maxConcurrent, maxQueue, maxWaitMs: 600_000 }];
    const [shared, local] = await Promise.all(gears.map((gear) => trace(gear.bulkhead(name, options), timeline)));
    expect(shared).toEqual(local);
  });
  await fc.assert(agree, { seed: 7, numRuns: 30 });
});
