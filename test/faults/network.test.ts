import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { connect, uniqueNamespace } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { SILENCE, startTraffic, yearly } from './traffic.js';

test('a connection cut after a take ran, before its reply, charges once', async () => {
  const proxy = await startProxy();
  const gear = await connect({ redis: proxy.url });
  const limiter = gear.limiter('api', yearly(10));
  await limiter.take('user');
  await gear.ready();
  const cut = proxy.cutBeforeReply('{api:user}');
  expect((await limiter.take('user')).degraded).toBe(true);
  await cut;
  await expect.poll(async () => (await limiter.peek('user')).degraded).toBe(false);
  expect((await limiter.peek('user')).remaining).toBe(8);
});

test('every connection cut under traffic', async () => {
  const proxy = await startProxy();
  const traffic = await startTraffic({ redis: proxy.url });
  proxy.dropConnections();
  await traffic.recovered();
  await traffic.finish();
});

test('a black hole whose connections never come back to life', async () => {
  const proxy = await startProxy();
  const traffic = await startTraffic({ redis: proxy.url, ...SILENCE });
  proxy.blackHole();
  await traffic.degraded();
  proxy.restore({ keepDead: true });
  await traffic.recovered();
  await traffic.finish();
});

test('with every message lost, trips and patches still arrive, and nothing degrades', async () => {
  const [proxy, namespace] = [await startProxy(), uniqueNamespace()];
  const traffic = await startTraffic({ redis: proxy.url, namespace });
  proxy.dropSubscriberTraffic();
  await traffic.finish({ outages: 0 });

  const [{ healthy, quota }] = traffic.replicas;
  const admin = createAdmin(await connect({ namespace }));
  await admin.breakers.trip('healthy');
  await admin.limiters.patch('quota', { options: { limit: 77 } });
  await expect.poll(() => healthy.execute(() => 'ran').catch(({ code }) => code)).toBe('CIRCUIT_OPEN');
  await expect.poll(async () => (await quota.peek('other')).limit).toBe(77);
});
