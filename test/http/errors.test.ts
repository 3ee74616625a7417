import {
  BulkheadFullError,
  CircuitOpenError,
  ConfigError,
  OverloadedError,
  RateLimitedError,
  StoreUnavailableError,
  TimeoutError,
} from 'switchgear';
import { describe, expect, test } from 'vitest';
import { frameworks, get } from './frameworks.js';

describe.each(frameworks)('errorHandler in $name', ({ serve }) => {
  const answerTo = async (error: Error) =>
    get(await serve({ routes: { '/': { handler: () => Promise.reject(error) } } }));

  test.each([
    [new RateLimitedError('ledger', 1001), 429, '2'],
    [new RateLimitedError('ledger', null), 429, null],
    [new CircuitOpenError('ledger', 30_000), 503, '30'],
    [new CircuitOpenError('ledger', null), 503, null],
    [new BulkheadFullError('ledger'), 503, null],
    [new OverloadedError('ledger', 0), 503, '1'],
    [new StoreUnavailableError('ledger'), 503, null],
    [new TimeoutError(50), 504, null],
  ])('%s is a %i with Retry-After %s', async (error, status, retryAfter) => {
    const response = await answerTo(error);
    expect([response.status, response.headers.get('retry-after')]).toEqual([status, retryAfter]);
    expect(await response.json()).toEqual({
      error: { code: error.code, message: expect.not.stringContaining('ledger') },
    });
  });

  test.each([
    [new RateLimitedError('ledger', 1001), 429, '2'],
    [new CircuitOpenError('ledger', 30_000), 503, '30'],
    [new TimeoutError(50), 504, null],
  ])('%s inside a client library’s error is a %i', async (cause, status, retryAfter) => {
    const response = await answerTo(new Error('Connection error.', { cause: new TypeError('failed', { cause }) }));
    expect([response.status, response.headers.get('retry-after')]).toEqual([status, retryAfter]);
  });

  test('an error with a status of its own is not answered for its cause', async () => {
    const error = Object.assign(new Error('chosen', { cause: new CircuitOpenError('ledger') }), { status: 500 });
    expect((await answerTo(error)).status).toBe(500);
  });

  test.each([new Error('broken'), new ConfigError('cost', 'is wrong')])(
    '%s is left to the framework',
    async (error) => {
      expect((await answerTo(error)).status).toBe(500);
    },
  );
});
