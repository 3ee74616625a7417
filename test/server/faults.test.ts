import { expect, test } from 'vitest';
import { startAdmin } from '../support/admin.js';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { connect, uniqueNamespace } from '../support/gear.js';
import { ownCluster, ownRedis } from '../support/own.js';
import { startProxy } from '../support/proxy.js';
import { FIVE_A_MINUTE, readEvents } from './setup.js';

allowConcurrentTests();

test.concurrent('a change whose reply is lost is OUTCOME_UNKNOWN, is made once, and is listed and audited', async () => {
  const namespace = uniqueNamespace();
  const proxy = await startProxy();
  const [{ request }, gear] = await Promise.all([startAdmin({ redis: proxy.url, namespace }), connect({ namespace })]);
  gear.breaker('payments');
  await gear.ready();
  // Loads the script, so that the request that is cut is one that runs.
  await request('POST', '/v1/breakers/payments/reset');

  void proxy.cutBeforeReply('"action":"trip"');
  expect(await request('POST', '/v1/breakers/payments/trip?subject=a')).toMatchObject({
    status: 503,
    body: { error: { code: 'OUTCOME_UNKNOWN' } },
  });
  await poll(() => request('GET', '/v1/breakers/payments/holds')).toMatchObject({
    body: { items: [{ subject: 'a' }] },
  });
  expect((await request('GET', '/v1/breakers/payments?subject=a')).body.history).toHaveLength(1);
  const { outcome } = (await request('GET', '/v1/audit')).body.items[0];
  expect(['pending', 'unknown']).toContain(outcome);
});

test('a frozen Redis is a 503, event readers are told, and nothing is changed after the thaw', async () => {
  const redis = await ownRedis();
  const namespace = uniqueNamespace();
  const gear = await connect({ redis: redis.url, namespace });
  gear.limiter('api', FIVE_A_MINUTE);
  await gear.ready();
  const { request, url } = await startAdmin({ redis: redis.url, namespace, timeoutMs: 500 });
  const { events } = await readEvents(url);

  redis.freeze();
  expect(await request('PUT', '/v1/limiters/api/ban?subject=u')).toMatchObject({
    status: 503,
    body: { error: { code: 'STORE_UNAVAILABLE' } },
  });
  await poll(() => events.at(-1)?.event).toBe('degraded');
  redis.thaw();
  await poll(() => events.findLast(({ event }) => event !== 'fleet')?.event).toBe('ready');
  await poll(() => request('GET', '/v1/limiters/api/usage?subject=u')).toMatchObject({ body: { ban: null } });
});

test.concurrent('after Redis loses its data, heartbeats make names known again', async () => {
  const redis = await ownRedis();
  const fleet = { redis: redis.url, namespace: uniqueNamespace() };
  const [{ request }, gear] = await Promise.all([startAdmin(fleet), connect(fleet)]);
  gear.breaker('payments');
  await gear.ready();
  await redis.command('FLUSHALL');
  await redis.command('SCRIPT', 'FLUSH');
  await poll(() => request('POST', '/v1/breakers/payments/trip')).toMatchObject({ status: 200 });
});

test.concurrent('on Cluster, what operators set survives a crash of every master, the replicas and the server', async () => {
  const cluster = await ownCluster({ args: ['--appendonly', 'yes', '--appendfsync', 'always'] });
  const fleet = { redis: cluster.url, namespace: uniqueNamespace() };
  const [before, gear] = await Promise.all([startAdmin(fleet), connect(fleet)]);
  gear.breaker('payments');
  gear.limiter('api', FIVE_A_MINUTE);
  await gear.ready();
  await before.request('POST', '/v1/breakers/payments/trip');
  await before.request('PATCH', '/v1/limiters/api/config', { body: { options: { limit: 7 } } });
  await before.request('PUT', '/v1/limiters/api/override?subject=vip', {
    body: { limits: { default: { limit: 99 } } },
  });
  await Promise.all([before.close(), gear.close()]);
  await Promise.all(cluster.masters.map((master) => master.kill().then(master.start)));
  for (const master of cluster.masters) {
    await poll(() => master.command('CLUSTER', 'INFO')).toContain('cluster_state:ok');
  }

  const [{ request }, restarted] = await Promise.all([startAdmin(fleet), connect(fleet)]);
  const api = restarted.limiter('api', FIVE_A_MINUTE);
  await expect(restarted.breaker('payments').acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
  expect([await api.take('u'), await api.take('vip')]).toMatchObject([{ limit: 7 }, { limit: 99 }]);
  expect((await request('GET', '/v1/audit')).body.items).toHaveLength(3);
});
