import { Cluster, Redis } from 'ioredis';
import { Cluster as Cluster5, Redis as Redis5 } from 'ioredis5';
import { createSwitchgear } from 'switchgear';
import { expect, test } from 'vitest';
import { yearly } from '../faults/traffic.js';
import { connect, keysOf, uniqueNamespace } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { clusterUrl, redisUrl } from '../support/redis.js';

test.each([
  [undefined, 'options'],
  [{}, 'redis'],
  [{ redis: 'memory', timeout: 5 }, 'timeout'],
  [{ redis: 'memory', timeoutMs: 0 }, 'timeoutMs'],
  [{ redis: 'memory', namespace: 'a:b' }, 'namespace'],
  [{ redis: 'memory', whenRedisDown: 'open' }, 'whenRedisDown'],
  [{ redis: 'memory', replica: '' }, 'replica'],
  [{ redis: 'memory', logger: true }, 'logger'],
  [{ redis: 'memory', clock: () => new Date() }, 'clock'],
])('the options %j are refused, naming %s', (options, field) => {
  expect(() => createSwitchgear(options)).toThrow(expect.objectContaining({ name: 'ConfigError', field }));
});

test('a client of the shape of node-redis is refused, with what to pass instead', () => {
  const nodeRedis = { duplicate() {}, connect() {}, sendCommand() {}, isOpen: false };
  expect(() => createSwitchgear({ redis: nodeRedis })).toThrow(/for node-redis or any other client, pass its URL/);
});

test.each([
  ['127.0.0.1:1', /starting redis:\/\//],
  ['http://:hunter2@127.0.0.1:1', /starting redis:\/\//],
  ['redis://:hunter2@', /no host/],
  ['redis://:hunter2@127.0.0.1:port', /host or port/],
  ['redis://:hunter2%@127.0.0.1:1', /%25/],
  ['redis://:hunter2@127.0.0.1:1/cache', /database/],
  ['redis://127.0.0.1:1?hunter2=1', /only the parameters/],
  ['redis://:hunter2@127.0.0.1:1,127.0.0.1:2', /redis\+cluster/],
  ['redis+cluster://:hunter2@127.0.0.1:1/2', /only database 0/],
  ['redis+cluster://:hunter2@127.0.0.1:1?db=2', /only database 0/],
  ['redis+cluster://:hunter2@127.0.0.1:1/0?db=2', /two databases/],
  ['redis+sentinel://:hunter2@127.0.0.1:1', /master's name/],
])('the URL %s is refused with its cause and without its password', (redis, cause) => {
  expect(() => createSwitchgear({ redis })).toThrow(cause);
  expect(() => createSwitchgear({ redis })).not.toThrow(/hunter2/);
});

test.each([
  ['redis://127.0.0.1:1/2', {}],
  [{ host: '127.0.0.1', port: 1, db: 2 }, {}],
  [{ host: '127.0.0.1', port: 1 }, { db: 2 }],
])('a Cluster client with the node %j and the options %j is refused for its database', (node, redisOptions) => {
  const redis = new Cluster([node], { lazyConnect: true, redisOptions });
  expect(() => createSwitchgear({ redis })).toThrow('only database 0');
});

test('a URL may have space around it, an escaped or a bare @ in its password, and a database', async () => {
  const redis = await ownRedis(['--requirepass', 'p@ss']);
  const take = async (url) =>
    (await (await connect({ redis: url, namespace: 'sg' })).limiter('api', yearly(5)).take('u')).remaining;
  const host = `127.0.0.1:${redis.port}`;
  expect(await take(` redis://:p%40ss@${host}/2\n`)).toBe(4);
  expect(await take(`redis://default:p@ss@${host}?db=2`)).toBe(3);
  expect(await take(`REDIS://:p%40ss@${host}/`)).toBe(4);
});

test('a database that does not exist rejects ready()', async () => {
  await expect(connect({ redis: `${redisUrl()}/99` })).rejects.toThrow(/DB index is out of range/);
});

const quirks = { keyPrefix: 'app:', stringNumbers: true, commandTimeout: 1 };

test.each([
  ['Redis 6', async () => [redisUrl(), Redis]],
  ['Redis 5', async () => [redisUrl(), Redis5]],
  ['Cluster 6', async () => [await clusterUrl(), Cluster]],
  ['Cluster 5', async () => [await clusterUrl(), Cluster5]],
])("an application's ioredis %s lends its address, not its quirks, and is left alone", async (name, pick) => {
  const [[url, Client], namespace] = [await pick(), uniqueNamespace()];
  const client = name.startsWith('Cluster')
    ? new Client(url.split('//')[1].split(','), { lazyConnect: true, redisOptions: quirks })
    : new Client(url, { lazyConnect: true, ...quirks });
  const before = JSON.stringify(client.options);
  const gear = await connect({ redis: client, namespace });
  expect(await gear.limiter('api', yearly(5)).take('user')).toMatchObject({ remaining: 4, degraded: false });
  await gear.close();
  expect(await keysOf(namespace, url)).toContain(`${namespace}:v1:limiter:{api:user}:w`);
  expect([client.status, JSON.stringify(client.options)]).toEqual(['wait', before]);
});

test('a client declares at most 10,000 policies', () => {
  const gear = createSwitchgear({ redis: 'memory' });
  for (let index = 0; index < 10_000; index++) gear.pipeline(`p${index}`);
  expect(() => gear.limiter('one more', yearly(1))).toThrow(/10000 policies/);
});
