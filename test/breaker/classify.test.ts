import { getEventListeners } from 'node:events';
import { runInNewContext } from 'node:vm';
import { BulkheadFullError, CircuitOpenError, ConfigError, pipeline, retry, TimeoutError, timeout } from 'switchgear';
import { expect, test } from 'vitest';
import { recordEvents } from '../support/gear.js';
import { until } from '../support/until.js';
import { fail, succeed } from './calls.js';
import { redis, setUp, TOUCHY } from './support.js';

const answered = (status) => Object.assign(new Error('request failed'), { response: { status } });
const never = () => new Promise(() => {});

/** `counted()` says how the calls since it was last asked were counted: 'success', 'failure' or 'ignore'. */
async function watched(options = {}) {
  const fleet = await setUp(redis, { trip: { failures: 1000, windowMs: 1000 }, ...options });
  async function counted() {
    const { calls, failures } = (await fleet.breaker.status()).window;
    fleet.clock.advance(1000);
    expect(calls).toBeLessThanOrEqual(1);
    return failures ? 'failure' : calls ? 'success' : 'ignore';
  }
  return { ...fleet, counted };
}

test('a Response of 408, 429 or 5xx is a failure, and is still returned', async () => {
  const { breaker, counted } = await watched();
  const table = { success: [200, 302, 400, 404, 407, 409, 428, 499], failure: [408, 429, 500, 503, 599] };
  for (const [outcome, statuses] of Object.entries(table)) {
    for (const status of statuses) {
      const response = new Response(null, { status });
      expect(await breaker.execute(() => response)).toBe(response);
      expect([status, await counted()]).toEqual([status, outcome]);
    }
  }
  for (const value of [undefined, null, { status: 500 }, new Error('returned')]) {
    await breaker.execute(() => value);
    expect(await counted()).toBe('success');
  }
});

test('a throw is a failure, unless the dependency answered or was never asked', async () => {
  const { breaker, counted } = await watched();
  const table = {
    failure: [new Error(), 'text', undefined, answered(500), answered(429), answered(408), new TimeoutError(5)],
    success: [answered(400), answered(404)],
    ignore: [new BulkheadFullError('x'), new CircuitOpenError('x'), new ConfigError('x', 'y'), new TimeoutError(0)],
  };
  for (const [outcome, errors] of Object.entries(table)) {
    for (const error of errors) {
      const call = breaker.execute(() => {
        throw error;
      });
      await expect(call).rejects.toBe(error);
      expect([error, await counted()]).toEqual([error, outcome]);
    }
  }
});

test("the caller's abort is ignored, and leaves no listener", async () => {
  const { breaker, counted } = await watched({ classify: () => 'failure' });
  const caller = new AbortController();
  const { signal } = caller;
  await breaker.execute(() => 1, { signal });
  expect([await counted(), getEventListeners(signal, 'abort')]).toEqual(['failure', []]);
  const cutShort = () => {
    caller.abort(new Error('left'));
    throw new Error('cut short');
  };
  await expect(breaker.execute(cutShort, { signal })).rejects.toThrow('cut short');
  await expect(breaker.execute(cutShort, { signal })).rejects.toThrow('left');
  expect(await counted()).toBe('ignore');
});

test('a timeout inside the breaker is a failure', async () => {
  const { breaker, counted } = await watched();
  await expect(pipeline(breaker, timeout(5)).execute(never)).rejects.toThrow(TimeoutError);
  expect(await counted()).toBe('failure');
});

test('a timeout outside is one failure, reported when it fires, whatever the function does later', async () => {
  const { breaker, counted } = await watched();
  let finish: (() => void) | undefined;
  let inner: Promise<unknown> | undefined;
  const work = () => new Promise((resolve) => (finish = resolve));
  // On a busy machine the timeout may fire before the call is admitted, which counts for nothing.
  await until(async () => {
    const call = timeout(20).execute((context) => (inner = breaker.execute(work, context)));
    await expect(call).rejects.toThrow(TimeoutError);
    return finish;
  });
  expect(await counted()).toBe('failure');
  finish();
  await inner;
  expect(await counted()).toBe('ignore');
});

test.each([undefined, () => 'failure'])('a budget spent before the call began is ignored (%#)', async (classify) => {
  const { breaker, counted } = await watched({ classify });
  const spent = pipeline(timeout(20_000), breaker, timeout(50, { reserveMs: 20_000 }));
  await expect(spent.execute(never)).rejects.toMatchObject({ code: 'TIMEOUT', timeoutMs: 0 });
  expect(await counted()).toBe('ignore');
});

test('a retry that finds the budget spent does not hide the attempt before it', async () => {
  const { breaker, counted, gear } = await watched();
  const again = gear.pipeline('inner', retry({ maxRetries: 1, backoff: 'immediate' }));
  const spent = pipeline(timeout(20_000), timeout(50, { reserveMs: 20_000 }));
  for (const first of [() => Promise.reject(new TimeoutError(50)), () => new Response(null, { status: 503 })]) {
    const attempts = (context) => (context.attempt === 1 ? first() : spent.execute(never, context));
    await pipeline(breaker, again)
      .execute(attempts)
      .catch(() => {});
    expect(await counted()).toBe('failure');
  }
});

test('classify is given the value or the error, and undefined leaves it to the default', async () => {
  const { breaker, counted } = await watched({ classify: ({ value, error }) => (value ?? error).verdict });
  for (const verdict of ['success', 'failure', 'ignore', undefined]) {
    await breaker.execute(() => ({ verdict }));
    expect(await counted()).toBe(verdict ?? 'success');
    await expect(breaker.execute(() => Promise.reject({ verdict }))).rejects.toEqual({ verdict });
    expect(await counted()).toBe(verdict ?? 'failure');
  }
});

test.each([
  ['throws', () => JSON.parse('{')],
  ['returns something else', () => true],
  ['is async', () => Promise.reject(new Error('late'))],
])('a classify that %s gets one warning, and the caller its own result', async (_, classify) => {
  const { breaker, counted, gear } = await watched({ classify });
  const warnings = recordEvents(gear, 'warning');
  expect([await fail(breaker), await counted()]).toEqual(['ran', 'failure']);
  expect([await succeed(breaker), await counted()]).toEqual(['ran', 'success']);
  expect(warnings.filter(({ code }) => code === 'CLASSIFY_FAILED')).toHaveLength(1);
});

test("only a permit's first report counts", async () => {
  const { breaker, counted } = await watched();
  for (const first of ['success', 'failure', 'ignore']) {
    const permit = await breaker.acquire();
    await Promise.all([permit[first](), permit.failure(), permit.success()]);
    await permit.failure();
    expect(await counted()).toBe(first);
  }
});

const errorWith = (fields) => Object.assign(new Error('https://user:secret@host'), fields);

test.each([
  ['S3ServiceException HTTP 503', errorWith({ name: 'S3ServiceException', $metadata: { httpStatusCode: 503 } })],
  ['Throttling HTTP 400', errorWith({ name: 'Throttling', $metadata: { httpStatusCode: 400 } })],
  ['Server.InternalError', errorWith({ name: 'Server.InternalError' })],
  ['error 53300', errorWith({ name: 'error', code: '53300' })],
  ['error 57P03', errorWith({ name: 'error', code: '57P03' })],
  ['Error 14', errorWith({ code: 14 })],
  ['Error ERR_HTTP2_STREAM_ERROR', errorWith({ cause: { code: 'ERR_HTTP2_STREAM_ERROR' } })],
  ['Error rate_limit_exceeded HTTP 429', errorWith({ code: 'rate_limit_exceeded', status: 429 })],
  ['RangeError', runInNewContext('new RangeError()')],
  ['TimeoutError', new DOMException('Too slow', 'TimeoutError')],
  ['Error', errorWith({ code: 'sk_test_4eC39Hq' })],
  ['Error', errorWith({ code: 4_242_424_242_424_242 })],
  [null, errorWith({ name: 'Bearer abc', code: 'ann@example.com' })],
])('the last trip shows %j', async (text, thrown) => {
  const { breaker } = await setUp(redis, TOUCHY);
  await (await breaker.acquire()).failure(thrown);
  expect((await breaker.status()).lastTrip.error).toBe(text);
});
