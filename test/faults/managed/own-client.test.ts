import * as ioredis6 from 'ioredis';
import * as ioredis5 from 'ioredis5';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../support/gear.js';
import { ownRedis } from '../../support/own.js';
import { startCluster } from '../../support/redis.js';
import { until } from '../../support/until.js';
import { yearly } from '../traffic.js';
import { certificateFor } from './certificate.js';
import { clusterPorts, ownGateway, singlePorts, takeAcrossSlots } from './stand-ins.js';

const host = '127.0.0.1';
let byName: ReturnType<typeof certificateFor>;
let cluster: Awaited<ReturnType<typeof startCluster>>;
beforeAll(async () => {
  byName = certificateFor('DNS:localhost');
  cluster = await startCluster();
  return cluster.close;
});

/** Gives a user a new password on every server, and ends the connections made with the old one. */
async function issueToken(servers, username, token) {
  for (const server of servers) {
    await server.command('ACL', 'SETUSER', username, 'reset', 'on', `>${token}`, '~*', '&*', '+@all');
    await server.command('CLIENT', 'KILL', 'USER', username);
  }
}

async function expectToFollow(gear, servers, username, setPassword) {
  const limiter = gear.limiter('api', yearly(1000));
  await gear.ready();
  setPassword('second-token');
  await issueToken(servers, username, 'second-token');
  const connected = async () => (await Promise.all(servers.map((server) => server.command('CLIENT', 'LIST')))).join();
  await until(async () => new RegExp(`sub=2 .*user=${username}`).test(await connected()), 'the subscriber', 10_000);
  const subjects = Array.from({ length: 20 }, (_, subject) => subject);
  await until(async () =>
    (await Promise.all(subjects.map((id) => limiter.take(id)))).every(({ degraded }) => !degraded),
  );
  await takeAcrossSlots(gear);
}

describe.each([
  [5, ioredis5],
  [6, ioredis6],
])("the application's ioredis %i", (version, { Redis, Cluster }) => {
  const username = `app${version}`;

  test('client gets a new password, and Switchgear follows', async () => {
    const redis = await ownRedis();
    await issueToken([redis], username, 'first-token');
    const client = new Redis({ host, port: redis.port, username, password: 'first-token', lazyConnect: true });
    await expectToFollow(await connect({ redis: client }), [redis], username, (token) => {
      client.options.password = token;
    });
  });

  test('Cluster gets a new password, and Switchgear follows', async () => {
    await issueToken(cluster.nodes, username, 'first-token');
    const redisOptions = { username, password: 'first-token' };
    const client = new Cluster([{ host, port: cluster.nodes[0].port }], { redisOptions, lazyConnect: true });
    await expectToFollow(await connect({ redis: client }), cluster.nodes, username, (token) => {
      client.options.redisOptions.password = token;
    });
  });

  test('client reaches a router that needs SNI', async () => {
    const { ports } = await ownGateway(await singlePorts(), { tls: byName, servername: 'localhost' });
    const client = new Redis({ host: 'localhost', port: ports[0], tls: { ca: byName.cert }, lazyConnect: true });
    await takeAcrossSlots(await connect({ redis: client }));
  });

  // The masters' own ports speak no TLS, so only a translated address works.
  test.each(['an object', 'a function'])('Cluster keeps a natMap that is %s', async (form) => {
    const targets = await clusterPorts();
    const { ports } = await ownGateway(targets, { tls: byName, announce: false });
    const map = Object.fromEntries(targets.map((port, index) => [`${host}:${port}`, { host, port: ports[index] }]));
    const client = new Cluster([{ host, port: ports[0] }], {
      natMap: form === 'an object' ? map : (address) => map[address] ?? null,
      redisOptions: { tls: { ca: byName.cert, servername: 'localhost' } },
      lazyConnect: true,
    });
    await takeAcrossSlots(await connect({ redis: client }));
  });

  test.each([
    ['keeps the name, as AWS advises', 'localhost', (name) => name, {}],
    ['gives an address', host, () => host, { servername: 'localhost' }],
  ])('Cluster keeps a dnsLookup that %s', async (_, announce, resolve, tls) => {
    const { ports } = await ownGateway(await clusterPorts(), { tls: byName, announce });
    const dnsLookup = vi.fn((name, callback) => callback(null, resolve(name)));
    const redisOptions = { tls: { ca: byName.cert, ...tls } };
    const client = new Cluster([{ host: 'localhost', port: ports[0] }], { dnsLookup, redisOptions, lazyConnect: true });
    await takeAcrossSlots(await connect({ redis: client }));
    expect(dnsLookup.mock.calls[0][0]).toBe('localhost');
  });

  test.each([
    ['a URL with credentials', (port) => `redis://${username}:token@${host}:${port}`, {}],
    ['host:port', (port) => `${host}:${port}`, { username, password: 'token' }],
    ['a port', (port) => port, { username, password: 'token' }],
  ])('Cluster may name its first node by %s', async (_, nodeAt, redisOptions) => {
    await issueToken(cluster.nodes, username, 'token');
    const client = new Cluster([nodeAt(cluster.nodes[0].port)], { redisOptions, lazyConnect: true });
    onTestFinished(() => client.disconnect());
    await takeAcrossSlots(await connect({ redis: client }));
  });
});
