import fc from 'fast-check';
import type { BulkheadPermit, SubjectBulkhead } from 'switchgear';
import { expect, test } from 'vitest';
import { connect, connectFleet, keysOf, uniqueNamespace } from '../support/gear.js';

type Claim = { priority: number; tenant: string | undefined };
/** A claim acquires. A number releases or aborts an earlier call. */
type Step = Claim | number;
type Limits = { maxConcurrent: number; maxQueue: number };

const claims = fc.record({
  priority: fc.constantFrom(0, 0, 0, -0, 1, 1, 0.5, -1, -2.5, 1e300),
  tenant: fc.constantFrom('a', 'a', 'b', 'a:b', '"\u0000é', undefined),
});
const timelines = fc.array(fc.oneof({ arbitrary: claims, weight: 3 }, { arbitrary: fc.nat(12), weight: 2 }), {
  maxLength: 50,
  size: 'max',
});
const limits = fc.record({ maxConcurrent: fc.integer({ min: 1, max: 4 }), maxQueue: fc.nat(7) });

/** The manual's rules, with no index. Gives every call's state after each step. */
function expected({ maxConcurrent, maxQueue }: Limits, steps: Step[]) {
  const calls: (Claim & { state: string })[] = [];
  const all = (state: string) => calls.filter((call) => call.state === state);
  const count = (state: string, { tenant }: Claim) => all(state).filter((call) => call.tenant === tenant).length;
  const isHeavier = (a: Claim, b: Claim, extra = 0) =>
    b.priority - a.priority || count('waiting', a) - count('waiting', b) - extra || count('held', a) - count('held', b);

  /** The tenant of each grant since the bulkhead was last empty. */
  let grants: Claim['tenant'][] = [];
  const inTurn = (a: Claim, b: Claim) =>
    b.priority - a.priority ||
    count('held', a) - count('held', b) ||
    grants.lastIndexOf(a.tenant) - grants.lastIndexOf(b.tenant);

  return steps.map((step) => {
    if (typeof step === 'number') {
      const live = calls.filter(({ state }) => state === 'held' || state === 'waiting');
      if (live.length > 0) live[step % live.length].state = 'ended';
      const [next] = all('waiting').sort(inTurn);
      if (next && all('held').length < maxConcurrent) {
        next.state = 'held';
        grants.push(next.tenant);
      }
      if (all('held').length === 0) grants = [];
    } else if (all('held').length < maxConcurrent) {
      calls.push({ ...step, state: 'held' });
      grants.push(step.tenant);
    } else {
      const last = all('waiting').sort(isHeavier).at(-1);
      if (all('waiting').length === maxQueue && last && isHeavier(last, step, 1) > 0) last.state = 'BULKHEAD_FULL';
      calls.push({ ...step, state: all('waiting').length < maxQueue ? 'waiting' : 'BULKHEAD_FULL' });
    }
    return calls.map(({ state }) => state);
  });
}

/** Calls take turns among the replicas. */
async function observed(replicas: SubjectBulkhead[], steps: Step[]) {
  const calls: { state: string; controller: AbortController; permit?: BulkheadPermit }[] = [];
  const end = (call: (typeof calls)[number]) => {
    call.state = 'ended';
    call.controller.abort('ended');
    void call.permit?.release();
  };
  const settle = async () => {
    // The first round delivers the change, and the second tells the other replicas of it.
    for (let round = 0; round < replicas.length; round++) await Promise.all(replicas.map((slots) => slots.status()));
    await new Promise(setImmediate);
  };
  const seen = [];
  for (const step of steps) {
    if (typeof step === 'number') {
      const live = calls.filter(({ state }) => state === 'held' || state === 'waiting');
      if (live.length > 0) end(live[step % live.length]);
    } else {
      const call: (typeof calls)[number] = { state: 'waiting', controller: new AbortController() };
      replicas[calls.length % replicas.length].acquire({ ...step, signal: call.controller.signal }).then(
        (permit) => Object.assign(call, { state: 'held', permit }),
        (error) => Object.assign(call, { state: error.code ?? error }),
      );
      calls.push(call);
    }
    await settle();
    seen.push(calls.map(({ state }) => state));
  }
  calls.forEach(end);
  await settle();
  return seen;
}

test.each([
  ['memory', 200, async () => [await connect({ redis: 'memory' })]],
  ['Redis', 25, (namespace: string) => connectFleet(1, { namespace })],
  ['Redis with two replicas', 20, (namespace: string) => connectFleet(2, { namespace })],
])('%s follows the rules of fair order on random timelines, and keeps nothing', async (_, numRuns, open) => {
  const namespace = uniqueNamespace();
  const gears = await open(namespace);
  let run = 0;
  const agrees = fc.asyncProperty(limits, timelines, async (limit, steps) => {
    const name = `b${run++}`;
    const replicas = gears.map((gear) => gear.bulkhead(name, { ...limit, order: 'fair', maxWaitMs: 600_000 }));
    await Promise.all(gears.map((gear) => gear.ready()));
    expect(await observed(replicas, steps)).toEqual(expected(limit, steps));
  });
  await fc.assert(agrees, { seed: 14, numRuns, endOnFailure: true });
  expect(await keysOf(`${namespace}:v1:bulkhead`)).toEqual([]);
});
