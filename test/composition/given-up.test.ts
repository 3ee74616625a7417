import { setTimeout as delay } from 'node:timers/promises';
import { fallback, gather, pipeline, retry, shedLoad, timeout } from 'switchgear';
import { expect, test, vi } from 'vitest';
import { connect } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';

const hourly = { algorithm: 'fixed-window', limit: 10, windowMs: 3_600_000 };
const shared = {
  limiter: (gear) => gear.limiter('api', hourly).for('user'),
  'waiting limiter': (gear) => gear.limiter('api', hourly).for('user', { maxWaitMs: 1000 }),
  breaker: (gear) => gear.breaker('api'),
  bulkhead: (gear) => gear.bulkhead('api', { maxConcurrent: 1 }),
};

test.each(Object.keys(shared))('a %s does not start a call that timed out while Redis decided', async (kind) => {
  const proxy = await startProxy();
  const gear = await connect({ redis: proxy.url });
  const [policy, work] = [shared[kind](gear), vi.fn()];
  await gear.ready();
  proxy.delay(75);
  let inner: Promise<unknown>;
  const outer = timeout(20).execute((context) => {
    inner = policy.execute(work, context);
    return inner;
  });
  await expect(outer).rejects.toMatchObject({ code: 'TIMEOUT' });
  await expect(inner).rejects.toMatchObject({ code: 'TIMEOUT' });
  proxy.restore();
  await gear.ready();
  expect(work).not.toHaveBeenCalled();
});

test('a third-party policy that ignores the signal cannot start a call that was given up', async () => {
  const [controller, work] = [new AbortController(), vi.fn()];
  const careless = { execute: (fn, options) => delay(1).then(() => fn(options)) };
  const call = pipeline(careless).execute(work, { signal: controller.signal });
  controller.abort('gave up');
  await expect(call).rejects.toBe('gave up');
  expect(work).not.toHaveBeenCalled();
});

test('gather starts nothing more once a required dependency has thrown', async () => {
  const later = vi.fn();
  const first = () => {
    throw new Error('no');
  };
  await expect(gather({ required: { first, later } })).rejects.toThrow('no');
  expect(later).not.toHaveBeenCalled();
});

test('the fields of any context work when taken out of it, and a copy of a permit keeps its signal', async () => {
  const gear = await connect({ redis: 'memory' });
  const local = [
    pipeline(),
    timeout(1000),
    retry(),
    shedLoad({ maxInFlight: 1 }),
    fallback(() => 0, { when: () => false }),
  ];
  const check = (context) => {
    const { signal, attempt, remainingMs } = context;
    expect(signal).toBe(context.signal);
    expect([attempt, remainingMs() > 0]).toEqual([1, true]);
  };
  for (const policy of [...local, ...Object.values(shared).map((make) => make(gear))]) await policy.execute(check);
  await gather({ required: { check } });
  const permit = await gear.bulkhead('permits', { maxConcurrent: 1 }).acquire();
  const { signal, release } = permit;
  expect(signal).toBe(permit.signal);
  await release();
});
