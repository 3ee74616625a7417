import { expect, onTestFinished, test } from 'vitest';
import { connect, recordEvents, uniqueNamespace } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { yearly } from './traffic.js';

const LIMIT = 1e6;

/** Starts takes without waiting for them, and counts who answered. */
function flood(gear) {
  const limiter = gear.limiter('api', yearly(LIMIT));
  const seen = { started: 0, shared: 0, degraded: 0 };
  const count = ({ degraded }) => seen[degraded ? 'degraded' : 'shared']++;
  return {
    limiter,
    seen,
    raiseTo(total) {
      for (; seen.started < total; seen.started++) limiter.take('user').then(count);
    },
    isAnswered: () => seen.shared + seen.degraded === seen.started,
  };
}

// About 2,000 calls are in flight at once, so the round trip sets how many Redis can serve.
test.each([
  ['answers late', 550, 0],
  ['answers promptly but falls ever further behind', 350, 8],
])('when Redis %s, old calls follow whenRedisDown', async (_, roundTripMs, moreCallsPerMs) => {
  const proxy = await startProxy();
  const gear = await connect({ redis: proxy.url, timeoutMs: 1000 });
  const outages = recordEvents(gear, 'degraded');
  const takes = flood(gear);
  await gear.ready();

  // The proxy runs in this process, and is held up while the takes are started.
  takes.raiseTo(30_000);
  await until(() => takes.seen.shared > 0);
  proxy.delay(roundTripMs, 'replies');
  const startedAt = performance.now();
  const timer = setInterval(() => takes.raiseTo(30_000 + moreCallsPerMs * (performance.now() - startedAt)), 20);
  onTestFinished(() => clearInterval(timer));
  await until(() => outages.length > 0 || takes.seen.shared >= 30_000);
  clearInterval(timer);
  await until(takes.isAnswered);
  // On a loaded machine, a late reply may also be taken for silence.
  expect(outages).toEqual([{ reason: expect.stringMatching(/too slowly|no reply/) }]);

  // Of the calls that were answered without Redis, only those in flight may go uncharged.
  proxy.delay(0);
  await expect.poll(() => takes.limiter.peek('user')).toMatchObject({ degraded: false });
  const used = LIMIT - (await takes.limiter.peek('user')).remaining;
  expect(used).toBeGreaterThan(takes.seen.started - 2200);
  expect(used).toBeLessThanOrEqual(takes.seen.started);
});

test('breakers, releases and renewals do not wait behind takes', async () => {
  const [proxy, namespace] = [await startProxy(), uniqueNamespace()];
  const [gear, other] = await Promise.all([connect({ redis: proxy.url, namespace }), connect({ namespace })]);
  const options = { maxConcurrent: 1, leaseMs: 3000, maxWaitMs: 0 };
  const [held, released] = await Promise.all(
    ['held', 'released'].map((name) => gear.bulkhead(name, options).acquire()),
  );
  const breaker = gear.breaker('db', { consistency: 'strict' });
  const rival = (name) =>
    other
      .bulkhead(name, options)
      .execute(() => 'ran')
      .catch(({ code }) => code);
  const takes = flood(gear);
  await gear.ready();

  // The takes need 20 round trips, which is longer than the lease.
  proxy.delay(200, 'replies');
  takes.raiseTo(40_000);
  await Promise.all([released.release(), breaker.execute(() => 'ran')]);
  await expect.poll(() => rival('released')).toBe('ran');
  expect(takes.seen.shared).toBeLessThan(30_000);

  await until(async () => takes.isAnswered() || (await rival('held')) === 'ran');
  expect([takes.seen.shared, held.signal.aborted]).toEqual([40_000, false]);
  proxy.delay(0);
});
