import { once } from 'node:events';
import { type AddressInfo, createServer, connect as openSocket } from 'node:net';
import { pipeline } from 'node:stream';
import calculateSlot from 'cluster-key-slot';
import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { allowConcurrentTests, atTestEnd, poll } from '../support/concurrent.js';
import { connect, uniqueNamespace } from '../support/gear.js';
import { ownCluster, ownRedis } from '../support/own.js';
import { addMaster, moveSlot } from '../support/resharding.js';
import { until } from '../support/until.js';
import { yearly } from './traffic.js';

allowConcurrentTests();

/** Messages sent before a subscription is in place are lost, so `server` publishes until one is heard. */
async function expectToHear(gear, namespace, server) {
  const heard = [];
  createAdmin(gear).events(({ type }) => heard.push(type));
  const publish = () => server.command('PUBLISH', `${namespace}:v1:events:0`, '{"type":"config"}');
  await poll(() => publish().then(() => heard)).toContain('config');
}

test.concurrent('messages are heard from the new server after an endpoint is switched, while the old one still runs', async () => {
  const [old, next] = await Promise.all([ownRedis(), ownRedis()]);
  let { port } = old;
  const endpoint = createServer((client) => pipeline(client, openSocket(port, '127.0.0.1'), client, () => {}));
  await once(endpoint.listen(0, '127.0.0.1'), 'listening');
  atTestEnd(() => void endpoint.close());
  const namespace = uniqueNamespace();
  const gear = await connect({ namespace, redis: `redis://127.0.0.1:${(endpoint.address() as AddressInfo).port}` });

  port = next.port;
  await old.command('CLIENT', 'KILL', 'TYPE', 'normal');
  await expectToHear(gear, namespace, next);
});

test.concurrent('messages are heard after the master that delivered them has left the Cluster, while it still runs', async () => {
  const cluster = await ownCluster();
  const [staying, slot] = [[...cluster.masters], calculateSlot('api:user')];
  const leaver = await addMaster(cluster);
  await moveSlot(cluster, slot, leaver);
  // A client subscribes on any master.
  const { gear, namespace } = await until(async () => {
    const namespace = uniqueNamespace();
    const gear = await connect({ namespace, redis: cluster.url });
    const channels = await leaver.command<string[]>('PUBSUB', 'CHANNELS', `${namespace}:*`);
    return channels.length > 0 && { gear, namespace };
  }, 'a client that listens on the new master');

  // As `redis-cli --cluster del-node` does.
  await moveSlot(cluster, slot, staying[0]);
  const id = await leaver.command<string>('CLUSTER', 'MYID');
  for (const node of staying) await node.command('CLUSTER', 'FORGET', id);
  await leaver.command('CLUSTER', 'RESET', 'SOFT');
  await gear.limiter('api', yearly(5)).take('user');
  await expectToHear(gear, namespace, staying[0]);
});

test.concurrent('a subscriber that cannot connect backs off, and subscribes once it can', async () => {
  const redis = await ownRedis();
  const refusedAt = [];
  let connections = 0;
  const endpoint = createServer((client) => {
    if (++connections === 1 || refusedAt.length === 4) {
      pipeline(client, openSocket(redis.port, '127.0.0.1'), client, () => {});
    } else {
      refusedAt.push(performance.now());
      client.destroy();
    }
  });
  await once(endpoint.listen(0, '127.0.0.1'), 'listening');
  atTestEnd(() => void endpoint.close());
  const namespace = uniqueNamespace();
  const gear = await connect({ namespace, redis: `redis://127.0.0.1:${(endpoint.address() as AddressInfo).port}` });

  await expectToHear(gear, namespace, redis);
  // The waits of the last two attempts add up to at least 1.5 s. With no back-off they take 0.5 s.
  expect(performance.now() - refusedAt[2]).toBeGreaterThan(1000);
});
