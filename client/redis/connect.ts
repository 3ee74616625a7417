// Turns the `redis` option into a way to make connections. An application's own ioredis client only lends its settings:
// Switchgear never sends a command through it.
import dns from 'node:dns';
import { isIP } from 'node:net';
import { promisify } from 'node:util';
import { type Cluster, type ClusterNode, type ClusterOptions, Redis, type RedisOptions } from 'ioredis';
import { ConfigError } from '../core/errors.js';
import { Connection, type Credentials } from './connection.js';
import { sentinelOptions } from './sentinel.js';
import { tlsFor } from './tls.js';
import { type Address, addressText, parseRedisUrl } from './url.js';

/** The way to one primary, named directly or found through Sentinel. */
export interface SingleConnector {
  readonly isCluster: false;
  readonly database: number;
  connect(options?: RedisOptions): Connection;
}

/** The way to the nodes of a Cluster. */
export interface ClusterConnector {
  readonly isCluster: true;
  /** The nodes that the user named. */
  readonly seeds: readonly Address[];
  /** Applies the application's own ways of looking a seed up, if it has any. */
  resolve(seed: Address): Promise<Address>;
  /** Where a node that announces this address is reached. */
  translate(announced: Address): Address;
  connect(address: Address, options?: RedisOptions): Connection;
}

/** Throws `ConfigError`. */
export function connectorFor(redis: unknown, timeoutMs: number): SingleConnector | ClusterConnector {
  if (typeof redis === 'string') {
    const { options, clusterNodes } = parseRedisUrl(redis);
    if (clusterNodes) return clusterConnector(clusterNodes, { redisOptions: options });
    return singleConnector({ options }, timeoutMs);
  }
  if (!isIoredis(redis)) {
    throw new ConfigError(
      'redis',
      "must be a URL, 'memory', or an ioredis Redis or Cluster; for node-redis or any other client, pass its URL",
    );
  }
  if (!isCluster(redis)) return singleConnector(redis, timeoutMs);
  return clusterConnector((redis as unknown as { startupNodes: ClusterNode[] }).startupNodes, redis.options);
}

function singleConnector(owner: { options: RedisOptions }, timeoutMs: number): SingleConnector {
  const { options } = owner;
  const route = (): RedisOptions =>
    options.sentinels
      ? sentinelOptions(options, timeoutMs)
      : { tls: tlsFor(options.tls, options.path ? [] : [options.host as string]) };
  return {
    isCluster: false,
    database: Number(options.db ?? 0),
    connect: (more) => new Connection({ ...options, ...route(), ...more }, () => credentialsOf(owner.options)),
  };
}

function clusterConnector(nodes: readonly ClusterNode[], cluster: ClusterOptions): ClusterConnector {
  // ioredis takes a node as a port, a URL or an object, and the last two may carry credentials and TLS settings.
  const parsed = nodes.map((node) => new Redis(node as string, { lazyConnect: true }).options);
  const seeds = parsed.map(({ host = 'localhost', port = 6379 }) => ({ host, port }));
  if (seeds.length === 0) throw new ConfigError('redis', 'is a Cluster with no startup node');
  // Valkey's Cluster can have more databases, so ignoring the number would put keys among someone else's.
  if ([cluster.redisOptions, ...parsed].some((given) => Number(given?.db ?? 0) !== 0)) {
    throw new ConfigError(
      'redis',
      'names a database, and Switchgear uses only database 0 of a Cluster: set namespace instead',
    );
  }
  const seedHosts = seeds.map(({ host }) => host).filter((host) => !isIP(host));
  const options = (): RedisOptions => {
    const { username, password, tls } = cluster.redisOptions ?? {};
    const [first] = parsed;
    const access = { username: username ?? first?.username, password: password ?? first?.password };
    return { ...cluster.redisOptions, ...access, tls: tls ?? first?.tls, db: 0 };
  };
  return {
    isCluster: true,
    seeds,
    resolve: (seed) => resolveSeed(seed, cluster),
    translate(announced) {
      const { natMap } = cluster;
      const key = addressText(announced);
      return (typeof natMap === 'function' ? natMap(key) : natMap?.[key]) ?? announced;
    },
    connect({ host, port }, more) {
      // Nodes often announce addresses, while their certificate names only the host that the user gave.
      const tls = tlsFor(options().tls, [host, ...seedHosts]);
      return new Connection({ ...options(), tls, host, port, ...more }, () => credentialsOf(options()));
    },
  };
}

async function resolveSeed(seed: Address, cluster: ClusterOptions): Promise<Address> {
  if (isIP(seed.host)) return seed;
  const { host, port } = cluster.useSRVRecords ? await pickSrvRecord(seed, cluster) : seed;
  const lookup = cluster.dnsLookup;
  // The socket looks the name up itself, and tries each of its addresses.
  if (!lookup) return { host, port };
  return new Promise((resolve, reject) => {
    lookup(host, (error, address) => (error ? reject(error) : resolve({ host: address, port })));
  });
}

async function pickSrvRecord(seed: Address, cluster: ClusterOptions): Promise<Address> {
  const records = await promisify(cluster.resolveSrv ?? dns.resolveSrv)(seed.host);
  const record = records?.[Math.floor(Math.random() * records.length)];
  return record ? { host: record.name, port: record.port } : seed;
}

function credentialsOf({ username, password, sentinelUsername, sentinelPassword }: RedisOptions): Credentials {
  return { username, password, sentinelUsername, sentinelPassword };
}

/** By shape, since the application's copy of ioredis may not be ours. */
function isIoredis(value: unknown): value is Redis | Cluster {
  const client = value as Partial<Redis> | null | undefined;
  return typeof client?.duplicate === 'function' && typeof client.defineCommand === 'function';
}

function isCluster(client: Redis | Cluster): client is Cluster {
  return client.isCluster;
}
