import { getEventListeners } from 'node:events';
import {
  bulkheadSize,
  fallback,
  gather,
  type Policy,
  pipeline,
  resilientFetch,
  retry,
  shedLoad,
  timeout,
} from 'switchgear';
import { expect, test, vi } from 'vitest';
import { pipelineReportingTo } from '../../client/policies/pipeline.js';
import { always, failWith, finish, hang, httpError, useFakeClock } from './support.js';

useFakeClock();

const twice = retry({ maxRetries: 1, backoff: 'fixed', jitter: 'none', baseDelayMs: 10 });

/** A policy written outside the library, which hands on a context of its own. */
const foreign = (visit = () => {}): Policy => ({
  async execute(fn, options) {
    visit();
    return fn({ signal: options?.signal ?? new AbortController().signal, attempt: 1, remainingMs: () => 500 });
  },
});

test('policies nest outermost first, and a pipeline is a policy', async () => {
  const order: string[] = [];
  const [a, b, c] = ['a', 'b', 'c'].map((name) => foreign(() => void order.push(name)));
  expect(await pipeline(a, pipeline(b, pipeline()), c).execute(() => order.join(''))).toBe('abc');
});

test('deadline and priority pass through a third-party policy', async () => {
  const policy = pipeline(timeout(100), foreign(), timeout(500, { reserveMs: 30 }));
  expect(await policy.execute((context) => context, { priority: 3 })).toMatchObject({ priority: 3 });
  expect((await finish(policy.execute(hang))).at).toBe(70);
});

test('a named pipeline hears of each retry, timeout, fallback and shed', async () => {
  const heard: string[] = [];
  const named = { record: (activity, error) => heard.push(`${activity} ${error.code}`) };
  await finish(pipelineReportingTo(named, [fallback(() => 0, always), foreign(), twice, timeout(5)]).execute(hang));
  await pipelineReportingTo(named, []).execute((context) =>
    gather(
      { optional: { a: { run: (inner) => shedLoad({ maxInFlight: 0 }).execute(hang, inner), default: 0 } } },
      context,
    ),
  );
  expect(heard).toEqual([
    ...['timeout TIMEOUT', 'retry TIMEOUT', 'timeout TIMEOUT', 'fallback TIMEOUT'],
    ...['shed OVERLOADED', 'fallback OVERLOADED'],
  ]);
});

const policies: Record<string, Policy<unknown>> = {
  pipeline: pipeline(twice, timeout(5)),
  retry: twice,
  timeout: timeout(5),
  fallback: fallback(() => 0, always),
  shedLoad: shedLoad({ maxInFlight: 200 }),
  gather: { execute: (fn, options) => gather({ required: { fn } }, options) },
};

test.each(Object.entries(policies))('%s starts nothing for a caller who has already gone', async (_, policy) => {
  const fn = vi.fn();
  await expect(policy.execute(fn, { signal: AbortSignal.abort('gone') })).rejects.toBe('gone');
  expect(fn).not.toHaveBeenCalled();
});

test.each(Object.entries(policies))('%s leaves nothing on a signal shared by 300 calls', async (_, policy) => {
  const { signal } = new AbortController();
  const work = [() => 1, failWith(httpError(503)), () => new Promise((resolve) => setTimeout(resolve, 8))];
  const calls = Promise.allSettled(Array.from({ length: 300 }, (_, i) => policy.execute(work[i % 3], { signal })));
  await vi.advanceTimersByTimeAsync(1);
  expect(getEventListeners(signal, 'abort').length).toBeLessThanOrEqual(1);
  vi.advanceTimersByTime(7);
  await finish(calls);
  vi.advanceTimersByTime(8);
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});

test('one abort ends every call that shares the signal', async () => {
  const controller = new AbortController();
  const calls = Array.from({ length: 50 }, () => timeout(99).execute(hang, { signal: controller.signal }));
  controller.abort('gone');
  expect(await Promise.allSettled(calls)).toEqual(calls.map(() => ({ status: 'rejected', reason: 'gone' })));
});

test.each([
  ['policies.1', () => pipeline(twice, retry as never)],
  ['maxRetry', () => retry({ maxRetry: 1 } as never)],
  ['maxRetries', () => retry({ maxRetries: -1 })],
  ['backoff', () => retry({ backoff: 'quadratic' as never })],
  ['baseDelayMs', () => retry({ baseDelayMs: Number.NaN })],
  ['maxDelayMs', () => retry({ maxDelayMs: 2 ** 31 })],
  ['budget', () => retry({ budget: 10 as never })],
  ['ms', () => timeout(0)],
  ['ms', () => timeout(2 ** 31)],
  ['reserveMs', () => timeout(1, { reserveMs: -1 })],
  ['handler', () => fallback([] as never, always)],
  ['when', () => fallback(() => 0, undefined as never)],
  ['maxInFlight', () => shedLoad({})],
  ['p99Ms', () => bulkheadSize({ rps: 1 } as never)],
  ['policy', () => resilientFetch({ maxRetries: 2 } as never)],
  ['timeoutMs', () => resilientFetch(twice, { timeoutMs: 0 })],
])('a bad %s is a ConfigError that names it', (field, declare) => {
  expect(declare).toThrow(expect.objectContaining({ name: 'ConfigError', field }));
});
