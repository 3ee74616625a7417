import {
  CircuitOpenError,
  ConfigError,
  type Policy,
  RateLimitedError,
  retry,
  shedLoad,
  TimeoutError,
  timeout,
} from 'switchgear';
import { describe, expect, test, vi } from 'vitest';
import { elapse, failWith, finish, httpError, useFakeClock, waits } from './support.js';

useFakeClock();

const steady = { backoff: 'fixed', jitter: 'none', baseDelayMs: 100 } as const;

function budgetOf(retries: number): Policy {
  let left = retries;
  return {
    execute: async (fn, options) =>
      left-- > 0 ? shedLoad({ maxInFlight: 1 }).execute(fn, options) : Promise.reject(new RateLimitedError('budget')),
  };
}

test('attempts are numbered, and the first success ends them', async () => {
  const call = retry(steady).execute(({ attempt }) => (attempt < 3 ? Promise.reject(new TimeoutError(5)) : attempt));
  expect(await finish(call)).toEqual({ value: 3, at: 200 });
});

test.each([0, 1, 70])('with maxRetries %i the caller gets the last attempt’s own error', async (maxRetries) => {
  const errors: Error[] = [];
  const call = retry({ ...steady, maxRetries }).execute(() => {
    errors.push(httpError(503));
    throw errors.at(-1);
  });
  expect((await finish(call)).error).toBe(errors[maxRetries]);
  expect(errors).toHaveLength(maxRetries + 1);
});

const loop = new Error('loop');
loop.cause = loop;

test.each([new TypeError('bug'), new CircuitOpenError('a', 5), new RateLimitedError('a', 5), loop, 'text', null])(
  '%s is not retried',
  async (error) => expect(await waits(steady, error)).toEqual([]),
);

test('a value that merely has a status is a success', async () => {
  expect(await finish(retry().execute(() => ({ status: 503 })))).toEqual({ value: { status: 503 }, at: 0 });
});

test('500s have their own allowance among other failures', async () => {
  const statuses = [503, 500, 503, 500, 503, 500, 200];
  const call = retry({ ...steady, maxRetries: 9 }).execute(() => new Response(null, { status: statuses.shift() }));
  expect(await finish(call)).toMatchObject({ value: { status: 500 }, at: 500 });
});

test('an abort during the wait rejects at once with its reason', async () => {
  const controller = new AbortController();
  const fn = failWith(httpError(503));
  setTimeout(() => controller.abort('gone'), 30);
  expect(await finish(retry(steady).execute(fn, { signal: controller.signal }))).toEqual({ error: 'gone', at: 30 });
  expect(fn).toHaveBeenCalledOnce();
});

describe('retryIf', () => {
  test('replaces the table, and is told what the table says', async () => {
    const error = httpError(500);
    const retryIf = vi.fn(async () => true);
    expect(await waits({ ...steady, retryIf }, error)).toHaveLength(3);
    expect(retryIf.mock.calls).toEqual(
      [true, true, false].map((retryable, i) => [error, { attempt: i + 1, retryable }]),
    );
    expect(await waits({ retryIf: async () => false })).toEqual([]);
  });

  test('cannot retry a ConfigError', async () => {
    expect(await waits({ retryIf: () => true }, new ConfigError('cost', 'is wrong'))).toEqual([]);
  });

  test('does not replace the call’s error by throwing', async () => {
    const error = httpError(503);
    await expect(retry({ retryIf: failWith(new Error('bug')) }).execute(failWith(error))).rejects.toBe(error);
  });
});

describe('a budget', () => {
  test('is spent by retries alone, and its refusal gives the last real error at once', async () => {
    const policy = retry({ ...steady, budget: budgetOf(2) });
    const error = httpError(503);
    expect(await policy.execute(() => 'free')).toBe('free');
    expect(await finish(policy.execute(failWith(error)))).toEqual({ error, at: 200 });
    expect(await finish(policy.execute(failWith(error)))).toEqual({ error, at: 0 });
  });

  test('leaves the last response readable when it refuses', async () => {
    const response = await retry({ budget: budgetOf(0) }).execute(() => new Response('busy', { status: 503 }));
    expect(await response.text()).toBe('busy');
  });

  test('is not mistaken for a refusal from inside the call', async () => {
    const open = new CircuitOpenError('payments');
    const call = retry({ ...steady, budget: budgetOf(9) }).execute(({ attempt }) =>
      Promise.reject(attempt === 1 ? httpError(503) : open),
    );
    expect((await finish(call)).error).toBe(open);
  });

  test('that is misconfigured says so', async () => {
    const budget = { execute: failWith(new ConfigError('cost', 'is wrong')) };
    await expect(retry({ budget }).execute(failWith(httpError(503)))).rejects.toThrow(ConfigError);
  });

  test('that answers too late for the wait ends the retries', async () => {
    const budget: Policy = { execute: (fn, context) => elapse(150).then(() => fn(context as never)) };
    const error = httpError(503);
    const call = timeout(200).execute((context) => retry({ ...steady, budget }).execute(failWith(error), context));
    expect(await finish(call)).toEqual({ error, at: 150 });
  });
});
