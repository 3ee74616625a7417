// Policies look into what a call gives or throws. If that cannot be read, the caller must get it all the same.
import { fallback, gather, hedge, retry, TimeoutError, timeout } from 'switchgear';
import { expect, test } from 'vitest';
import { connect } from '../support/gear.js';

/** Throws when asked for a field that it does not have, as checked settings and some mocks do. */
const strict = (target: object) =>
  new Proxy(target, {
    get(_, field) {
      if (field === 'then' || field in target) return Reflect.get(target, field);
      throw new Error(`There is no ${String(field)}`);
    },
  });

const eager = { maxRetries: 1, backoff: 'immediate', retryIf: () => true } as const;

test.each([
  ['a breaker', (gear) => gear.breaker('b', { maxRetryAfterMs: 1000 })],
  ['an adaptive bulkhead', (gear) => gear.bulkhead('b', { maxConcurrent: 2, adaptive: true })],
  ['retry', () => retry()],
  ['retry with retryIf', () => retry(eager)],
  ['a named pipeline', (gear) => gear.pipeline('p', retry(eager))],
  ['hedge', () => hedge({ afterMs: 20_000 })],
  ['fallback', () => fallback(() => 0, { when: () => false })],
])('%s passes on a value or an error that cannot be read', async (_, policyOf) => {
  const policy = policyOf(await connect());
  const [value, error] = [strict({}), strict(new Error('own'))];
  expect((await policy.execute(() => value)) === value).toBe(true);
  expect(await policy.execute(() => Promise.reject(error)).catch((caught) => caught === error)).toBe(true);
});

test('a fallback may replace a response with such a value', async () => {
  const substitute = strict({});
  const policy = fallback(() => substitute, { when: () => true });
  expect((await policy.execute(() => new Response(null, { status: 503 }))) === substitute).toBe(true);
});

test('gather rejects with such an error', async () => {
  const error = strict(new Error('own'));
  const fail = () => Promise.reject(error);
  expect(await gather({ required: { a: fail, b: fail } }).catch((caught) => caught === error)).toBe(true);
});

// In these two, a throw would be an unhandled one, which fails the run.

test('such a value may come after a timeout', async () => {
  const late = ({ signal }) => new Promise((resolve) => signal.addEventListener('abort', () => resolve(strict({}))));
  await expect(timeout(1).execute(late)).rejects.toThrow(TimeoutError);
});

test('such an error may be the reason of an abort', async () => {
  const breaker = (await connect()).breaker('b');
  const controller = new AbortController();
  await breaker.execute(() => controller.abort(strict(new Error('own'))), { signal: controller.signal });
  expect(await breaker.status()).toMatchObject({ consecutiveFailures: 0 });
});
