import { ConfigError, hedge, pipeline, RateLimitedError, timeout } from 'switchgear';
import { expect, test, vi } from 'vitest';
import { elapse, finish, hang, httpError, useFakeClock } from './support.js';

useFakeClock();

/** Each step is how long an attempt takes, and what it gives. An error is thrown. */
function attempts(...steps) {
  const signals: AbortSignal[] = [];
  const fn = ({ signal, attempt }) => {
    signals.push(signal);
    const [ms, result] = steps[attempt - 1];
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => (result instanceof Error ? reject : resolve)(result), ms);
      signal.addEventListener('abort', () => clearTimeout(timer));
    });
  };
  return { fn, aborted: () => signals.map(({ aborted }) => aborted) };
}

const [busy, broken, missing] = [httpError(503), httpError(500), httpError(404)];

test.each([
  ['a quick call runs once', [99, 'a'], undefined, { value: 'a', at: 99 }, [false]],
  ['a quick failure is left to a retry', [10, busy], undefined, { error: busy, at: 10 }, [false]],
  ['the second attempt wins', [500, 'a'], [20, 'b'], { value: 'b', at: 120 }, [true, false]],
  ['the first attempt wins', [150, 'a'], [500, 'b'], { value: 'a', at: 150 }, [false, true]],
  ['the first fails, and the second is waited for', [110, busy], [50, 'b'], { value: 'b', at: 150 }, [false, false]],
  ['the second fails, and the first is waited for', [200, 'a'], [10, busy], { value: 'a', at: 200 }, [false, false]],
  ['of two failures the first attempt’s is kept', [110, busy], [50, broken], { error: busy, at: 150 }, [false, false]],
  ['a 404 is an answer', [500, 'a'], [10, missing], { error: missing, at: 110 }, [true, false]],
])('%s', async (_, first, second, outcome, aborted) => {
  const call = attempts(first, second);
  expect(await finish(hedge({ afterMs: 100 }).execute(call.fn))).toEqual(outcome);
  expect(call.aborted()).toEqual(aborted);
});

test.each([
  [503, 200, [true, false]],
  [503, 500, [false, true]],
])('of responses %i and %i, the one that is not returned is freed', async (first, second, used) => {
  const responses = [first, second].map((status) => new Response('body', { status }));
  const { value } = await finish(hedge({ afterMs: 100 }).execute(attempts([110, responses[0]], [50, responses[1]]).fn));
  expect(value).toBe(responses[used.indexOf(false)]);
  expect(responses.map(({ bodyUsed }) => bodyUsed)).toEqual(used);
});

test('if the budget refuses, the first attempt goes on alone', async () => {
  const budget = { execute: vi.fn(() => Promise.reject(new RateLimitedError('hedges'))) };
  const fn = vi.fn(() => elapse(300).then(() => 'a'));
  expect(await finish(hedge({ afterMs: 100, budget }).execute(fn))).toEqual({ value: 'a', at: 300 });
  expect([fn.mock.calls.length, budget.execute.mock.calls.length]).toEqual([1, 1]);
});

test('an enclosing timeout aborts both attempts', async () => {
  const call = attempts([500, 'a'], [500, 'b']);
  const outcome = await finish(pipeline(timeout(200), hedge({ afterMs: 100 })).execute(call.fn));
  expect(outcome).toMatchObject({ error: { name: 'TimeoutError' }, at: 200 });
  expect(call.aborted()).toEqual([true, true]);
});

test('a caller who leaves before the second attempt leaves no timer', async () => {
  const controller = new AbortController();
  const call = hedge({ afterMs: 100 }).execute(hang, { signal: controller.signal });
  controller.abort('gone');
  await expect(call).rejects.toBe('gone');
});

test.each([[undefined], [{}], [{ afterMs: 0 }], [{ afterMs: 1, budget: 5 }]])('%j is a ConfigError', (options) => {
  expect(() => hedge(options)).toThrow(ConfigError);
});
