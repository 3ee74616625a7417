import { type Backoff, type Jitter, RateLimitedError } from 'switchgear';
import { describe, expect, test, vi } from 'vitest';
import { delaysMs } from '../../client/policies/retry.js';
import { httpError, useFakeClock, waits } from './support.js';

useFakeClock();

const HIGHEST = 1 - Number.EPSILON;

test.each([
  ['immediate', [0, 0, 0, 0, 0]],
  ['fixed', [100, 100, 100, 100, 100]],
  ['linear', [100, 200, 300, 400, 450]],
  ['exponential', [100, 200, 400, 450, 450]],
] as const)('%s backoff waits %j', async (backoff, expected) => {
  const actual = await waits({ backoff, jitter: 'none', baseDelayMs: 100, maxDelayMs: 450, maxRetries: 5 });
  // A timer of 0 set from inside another takes 1 ms.
  expect(actual.map((ms) => (ms === 1 ? 0 : ms))).toEqual(expected);
});

test.each([
  ['full', 0.25, [25, 50, 100, 200]],
  ['full', HIGHEST, [100, 200, 400, 800]],
  ['proportional', 0, [50, 100, 200, 400]],
  ['proportional', HIGHEST, [150, 300, 600, 1000]],
  ['decorrelated', 0, [100, 100, 100, 100]],
  ['decorrelated', HIGHEST, [300, 900, 1000, 1000]],
] as const)('%s jitter drawing %d waits %j', async (jitter, draw, expected) => {
  vi.spyOn(Math, 'random').mockReturnValue(draw);
  expect(await waits({ jitter, baseDelayMs: 100, maxDelayMs: 1000, maxRetries: 4 })).toEqual(expected);
});

test('the default is three retries, exponential from a second, with full jitter', async () => {
  vi.spyOn(Math, 'random').mockReturnValue(0.5);
  expect(await waits({})).toEqual([500, 1000, 2000]);
});

test('through attempt 1,100, every backoff and jitter gives a finite delay within the cap', () => {
  for (const backoff of ['immediate', 'fixed', 'linear', 'exponential'] satisfies Backoff[]) {
    for (const jitter of ['none', 'full', 'proportional', 'decorrelated'] satisfies Jitter[]) {
      for (const baseDelayMs of [0, 1000, 60_000]) {
        const delays = delaysMs({ backoff, jitter, baseDelayMs, maxDelayMs: 30_000 });
        const drawn = Array.from({ length: 1100 }, () => delays.next().value);
        expect(drawn.filter((ms) => !(ms >= 0 && ms <= 30_000))).toEqual([]);
      }
    }
  }
});

test('a DNS failure is retried once, within 250 ms', async () => {
  expect(await waits({ jitter: 'none' }, Object.assign(new Error(), { code: 'ENOTFOUND' }))).toEqual([250]);
});

describe('at 08:49:30 UTC on 6 November 2030, in Tokyo, with a backoff of 10 ms', () => {
  const options = { jitter: 'none', baseDelayMs: 10, maxRetries: 1 } as const;

  test.each([
    ['2', [2000]],
    [' 2 ', [2000]],
    [2, [2000]],
    ['0', [10]],
    ['30', [30_000]],
    ['31', []],
    ['9'.repeat(400), []],
    ['Wed, 06 Nov 2030 08:49:37 GMT', [7000]],
    ['Wednesday, 06-Nov-30 08:49:37 GMT', [7000]],
    ['Wed Nov  6 08:49:37 2030', [7000]],
    ['Wed, 06 Nov 2030 09:49:37 GMT', []],
    ['Sunday, 06-Nov-94 08:49:37 GMT', [10]],
    ['Sun, 31 Nov 2030 08:49:37 GMT', [10]],
    ['-1', [10]],
    ['1.5', [1500]],
    ['2.0', [2000]],
    ['1.1', [1100]],
    ['2, 3', [3000]],
    [['3', '2'], [3000]],
    ['soon, 2', [2000]],
    ['Wed, 06 Nov 2030 08:49:37 GMT, Wed, 06 Nov 2030 08:49:38 GMT', [8000]],
    ['1e3', [10]],
    ['soon', [10]],
    ['', [10]],
  ])('Retry-After %j means waits of %j', async (value, expected) => {
    vi.stubEnv('TZ', 'Asia/Tokyo');
    expect(await waits(options, httpError(503, { 'Retry-After': value }))).toEqual(expected);
  });

  test('a date is measured from the server’s own Date header', async () => {
    const headers = new Headers({
      date: 'Wed, 06 Nov 2030 10:00:00 GMT',
      'retry-after': 'Wed, 06 Nov 2030 10:00:03 GMT',
    });
    expect(await waits(options, httpError(503, headers))).toEqual([3000]);
  });

  test('a refusal that retryIf accepts waits for its retryAfterMs', async () => {
    expect(await waits({ ...options, retryIf: () => true }, new RateLimitedError('api', 700))).toEqual([700]);
  });
});
