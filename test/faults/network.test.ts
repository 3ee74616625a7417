import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { connect, testClock, uniqueNamespace } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { SILENCE, startTraffic, yearly } from './traffic.js';

allowConcurrentTests();

test.concurrent('a black hole whose connections never come back to life', async () => {
  const proxy = await startProxy();
  const traffic = await startTraffic({ redis: proxy.url, ...SILENCE });
  proxy.blackHole();
  await traffic.degraded();
  proxy.restore({ keepDead: true });
  await traffic.recovered();
  await traffic.finish();
});

test.concurrent('on a slow link, a take that reaches Redis just after its caller was answered changes nothing', async () => {
  const proxy = await startProxy();
  // Redis's clock is then known only to within 150 ms either way, and the deadline must assume the worst.
  proxy.delay(150);
  const gear = await connect({ redis: proxy.url, timeoutMs: 800, whenRedisDown: 'deny' });
  const limiter = gear.limiter('api', yearly(5));
  expect(await limiter.take('user')).toMatchObject({ remaining: 4, degraded: false });
  await gear.ready();
  proxy.delay(830);
  expect(await limiter.take('user')).toMatchObject({ degraded: true });
  proxy.delay(0);
  await poll(() => limiter.peek('user')).toMatchObject({ degraded: false });
  expect(await limiter.peek('user')).toMatchObject({ remaining: 4 });
});

test.concurrent('a connection cut after a take ran, before its reply, charges once', async () => {
  const proxy = await startProxy();
  const gear = await connect({ redis: proxy.url });
  const limiter = gear.limiter('api', yearly(10));
  await limiter.take('user');
  await gear.ready();
  const cut = proxy.cutBeforeReply('{api:user}');
  expect((await limiter.take('user')).degraded).toBe(true);
  await cut;
  await poll(async () => (await limiter.peek('user')).degraded).toBe(false);
  expect((await limiter.peek('user')).remaining).toBe(8);
});

test.concurrent('every connection cut under traffic', async () => {
  const proxy = await startProxy();
  const traffic = await startTraffic({ redis: proxy.url });
  proxy.dropConnections();
  await traffic.recovered();
  await traffic.finish();
});

test.concurrent('with every message lost, trips and patches still arrive, and nothing degrades', async () => {
  const [proxy, namespace] = [await startProxy(), uniqueNamespace()];
  const traffic = await startTraffic({ redis: proxy.url, namespace });
  proxy.dropSubscriberTraffic();
  await traffic.finish({ outages: 0 });

  const [{ healthy, quota }] = traffic.replicas;
  const admin = createAdmin(await connect({ namespace }));
  await admin.breakers.trip('healthy');
  await admin.limiters.patch('quota', { options: { limit: 77 } });
  await poll(() => healthy.execute(() => 'ran').catch(({ code }) => code)).toBe('CIRCUIT_OPEN');
  await poll(async () => (await quota.peek('other')).limit).toBe(77);
});

const run = (policy) => policy.execute(() => 'ran').catch(({ code }) => code);

/** Two replicas. The first reaches Redis through the proxy. */
async function replicas(options = {}) {
  const [proxy, namespace] = [await startProxy(), uniqueNamespace()];
  const gear = await connect({ redis: proxy.url, namespace, ...options });
  return { proxy, gear, other: await connect({ namespace, ...options }) };
}

/** Resets the connection while the policy's next call is on its way, and delivers that call after the recovery. */
async function runWithLateRequest(proxy, policy, key) {
  const reset = proxy.resetInTransit(key);
  await run(policy);
  const deliver = await reset;
  await poll(() => policy.status()).toMatchObject({ degraded: false });
  await deliver();
}

test.concurrent('an acquire that reaches Redis after its connection was reset leaves no permit held', async () => {
  const { proxy, gear, other } = await replicas();
  const options = { maxConcurrent: 1, leaseMs: 300_000, maxWaitMs: 0 };
  const bulkhead = gear.bulkhead('slots', options);
  await gear.ready();
  await bulkhead.acquire().then((permit) => permit.release());
  await bulkhead.status();

  await runWithLateRequest(proxy, bulkhead, 'bulkhead:{slots}');
  expect(await run(other.bulkhead('slots', options))).toBe('ran');
});

test.concurrent('a request for a probe that reaches Redis after its connection was reset leaves no probe held', async () => {
  const clock = testClock();
  const { proxy, gear, other } = await replicas({ clock, whenRedisDown: 'deny' });
  const options = { trip: { consecutiveFailures: 1 }, openMs: 1000, consistency: 'strict' };
  const breaker = gear.breaker('db', options);
  await gear.ready();
  await breaker.execute(() => Promise.reject(new Error('boom'))).catch(() => {});
  expect(await breaker.status()).toMatchObject({ state: 'open' });
  clock.advance(1000);

  await runWithLateRequest(proxy, breaker, 'breaker:{db}');
  expect(await run(other.breaker('db', options))).toBe('ran');
});
