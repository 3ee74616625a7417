import { fallback, pipeline, retry, TimeoutError, timeout } from 'switchgear';
import { describe, expect, test, vi } from 'vitest';
import { always, elapse, failWith, finish, hang, httpError, useFakeClock } from './support.js';

useFakeClock();

const timedOut = (timeoutMs: number) => new TimeoutError(timeoutMs);

test('a call that ends in time keeps its value or error, and its signal never aborts', async () => {
  const signal = await timeout(50).execute((context) => context.signal);
  await expect(timeout(50).execute(() => JSON.parse('{'))).rejects.toThrow(SyntaxError);
  await vi.advanceTimersByTimeAsync(100);
  expect(signal.aborted).toBe(false);
});

test('a call that ignores its signal is rejected, with the error that is the signal’s reason', async () => {
  const fn = vi.fn(hang);
  const { error, at } = await finish(timeout(50).execute(fn));
  expect({ error, at }).toEqual({ error: timedOut(50), at: 50 });
  expect(fn.mock.calls[0][0].signal.reason).toBe(error);
});

test('a rejection after the timeout causes no second fallback and is not unhandled', async () => {
  const handler = vi.fn(() => 'spare');
  const call = pipeline(fallback(handler, always), timeout(50)).execute(() =>
    elapse(100).then(failWith(new Error('late'))),
  );
  expect(await finish(call)).toEqual({ value: 'spare', at: 50 });
  await vi.advanceTimersByTimeAsync(100);
  expect(handler).toHaveBeenCalledExactlyOnceWith(timedOut(50), expect.anything());
});

test('a response that arrives after the timeout has its body freed', async () => {
  const cancel = vi.fn();
  await finish(timeout(50).execute(() => elapse(100).then(() => new Response(new ReadableStream({ cancel })))));
  await vi.advanceTimersByTimeAsync(100);
  expect(cancel).toHaveBeenCalledOnce();
});

test('the caller’s abort rejects at once and reaches the function', async () => {
  const controller = new AbortController();
  const fn = vi.fn(hang);
  setTimeout(() => controller.abort('gone'), 10);
  expect(await finish(timeout(50).execute(fn, { signal: controller.signal }))).toEqual({ error: 'gone', at: 10 });
  expect(fn.mock.calls[0][0].signal.reason).toBe('gone');
});

describe('budgets cascade', () => {
  test('remainingMs counts down to the nearest deadline', async () => {
    const call = pipeline(timeout(100), timeout(500)).execute(({ remainingMs }) => elapse(30).then(remainingMs));
    expect((await finish(call)).value).toBe(70);
    expect(await pipeline().execute(({ remainingMs }) => remainingMs())).toBe(Infinity);
  });

  test('reserveMs leaves a fallback its time', async () => {
    const spare = fallback((_, { remainingMs }) => remainingMs(), always);
    const call = pipeline(timeout(1000), spare, timeout(5000, { reserveMs: 200 })).execute(hang);
    expect(await finish(call)).toEqual({ value: 200, at: 800 });
  });

  test('into a call that is handed only the signal', async () => {
    const call = timeout(100).execute(({ signal }) => timeout(500, { reserveMs: 40 }).execute(hang, { signal }));
    expect(await finish(call)).toEqual({ error: timedOut(60), at: 60 });
  });

  test('a call with no time left does not start, and is not retried', async () => {
    const fn = vi.fn();
    const call = pipeline(timeout(5000), retry(), timeout(50, { reserveMs: 5000 })).execute(fn);
    expect(await finish(call)).toEqual({ error: timedOut(0), at: 0 });
    expect(fn).not.toHaveBeenCalled();
  });

  test('a total timeout bounds all attempts', async () => {
    const fn = vi.fn(hang);
    const again = retry({ maxRetries: 99, backoff: 'fixed', jitter: 'none', baseDelayMs: 10 });
    const result = await finish(pipeline(timeout(250), again, timeout(100)).execute(fn));
    expect(result).toEqual({ error: timedOut(250), at: 250 });
    await vi.advanceTimersByTimeAsync(1000);
    expect(fn).toHaveBeenCalledTimes(3);
  });

  test('retry starts no wait that would pass the deadline', async () => {
    const error = httpError(503);
    const call = pipeline(timeout(2500), retry({ jitter: 'none' })).execute(failWith(error));
    expect(await finish(call)).toEqual({ error, at: 1000 });
  });
});
