import { bulkheadSize, OverloadedError, type Policy, shedLoad } from 'switchgear';
import { expect, test, vi } from 'vitest';
import { elapse, failWith, hang, useFakeClock } from './support.js';

useFakeClock();

// The event loop is sampled on real timers, whatever the application fakes. Here it must follow the test's.
vi.mock('../../client/core/timers.js', async (original) => ({
  ...(await original()),
  realTimers: { now: () => performance.now(), setTimeout: (callback, ms) => setTimeout(callback, ms) },
}));

/** Offers 20 calls that each run for 10 ms, and counts those that start. */
function admitted(policy: Policy, priority?: number) {
  const fn = vi.fn(() => elapse(10));
  for (let call = 0; call < 20; call++) policy.execute(fn, { priority }).catch(() => {});
  return fn.mock.calls.length;
}

const pass = (ms: number) => vi.advanceTimersByTimeAsync(ms);

test.each([0, 1, 12])('maxInFlight %i admits exactly that many, again once they end', async (maxInFlight) => {
  const policy = shedLoad({ maxInFlight });
  expect(admitted(policy)).toBe(maxInFlight);
  await expect(policy.execute(hang)).rejects.toThrow(OverloadedError);
  await pass(10);
  expect(admitted(policy)).toBe(maxInFlight);
  await pass(10);
});

test('a failed call gives its place back', async () => {
  const policy = shedLoad({ maxInFlight: 1 });
  await expect(policy.execute(failWith('down'))).rejects.toBe('down');
  expect(await policy.execute(() => 1, { priority: -5 })).toBe(1);
});

test('lower priorities leave room for higher ones, and nothing passes the cap', async () => {
  const policy = shedLoad({ maxInFlight: 12 });
  expect([-2, -1, 0, 1].map((priority) => admitted(policy, priority))).toEqual([8, 1, 3, 0]);
  await pass(10);
  expect([0, 1].map((priority) => admitted(policy, priority))).toEqual([9, 3]);
  await pass(10_001);
  expect(admitted(policy, 0)).toBe(12);
  await pass(10);
});

test('a late event loop sheds low priorities first, recovers, and stops sampling when idle', async () => {
  const policy = shedLoad({ maxEventLoopDelayMs: 100 });
  const clock = performance.now.bind(performance);
  let stalledMs = 0;
  vi.spyOn(performance, 'now').mockImplementation(() => clock() + stalledMs);
  const served = () =>
    Promise.all([-1, 0].map((priority) => policy.execute(() => true, { priority }).catch(() => false)));

  expect(await served()).toEqual([true, true]);
  stalledMs = 200;
  expect(await served()).toEqual([false, false]);
  await pass(20);
  expect(await served()).toEqual([false, false]);
  await pass(20);
  expect(await served()).toEqual([false, true]);
  await pass(20);
  expect(await served()).toEqual([true, true]);
  await pass(5000);
  expect(vi.getTimerCount()).toBe(0);
});

test.each([
  [{ rps: 100, p99Ms: 500 }, 100],
  [{ rps: 100, p99Ms: 500, margin: 1.1 }, 55],
  [{ rps: 3, p99Ms: 400 }, 3],
  [{ rps: 0.01, p99Ms: 1 }, 1],
])('bulkheadSize(%j) is %i', (options, size) => expect(bulkheadSize(options)).toBe(size));
