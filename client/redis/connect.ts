import { Cluster, type ClusterOptions, Redis, type RedisOptions } from 'ioredis';
import { ConfigError } from '../core/errors.js';
import { ClusterTopology } from './cluster.js';
import { SingleTopology } from './single.js';
import { guardedTls } from './tls.js';
import type { Topology } from './topology.js';
import { parseRedisUrl } from './url.js';

/** Jittered, so that a fleet does not come back in step. */
const reconnectDelayMs = (attempt: number): number => Math.min(attempt * 50, 300) * (0.5 + Math.random());

/** Drawn once. ioredis quotes it in its errors, and a warning whose text keeps changing is never held back. */
const SENTINEL_RETRY_MS = Math.round(reconnectDelayMs(4));

/** These replace whatever the application set on its own client. */
const NODE_OPTIONS = {
  // ioredis would otherwise hold calls while Redis is away, and send again one whose reply was lost.
  maxRetriesPerRequest: 0,
  autoResendUnfulfilledCommands: false,
  reconnectOnError: null,
  // Its own timeouts take a stalled event loop for a dead server. Lanes judge silence instead.
  commandTimeout: undefined,
  socketTimeout: undefined,
  connectTimeout: 10_000,
  disconnectTimeout: 50,
  maxLoadingRetryTime: 200,
  // The admin server must find the same keys, and knows only the namespace.
  keyPrefix: '',
  stringNumbers: false,
  enableAutoPipelining: false,
  protocol: 2,
  replyMapping: 'legacy',
  maintNotifications: 'disabled',
} satisfies RedisOptions;

const SINGLE_OPTIONS = {
  ...NODE_OPTIONS,
  lazyConnect: false,
  enableOfflineQueue: false,
  retryStrategy: reconnectDelayMs,
  role: 'master',
  // See sentinels.ts.
  failoverDetector: false,
  sentinelCommandTimeout: 1000,
  sentinelRetryStrategy: () => SENTINEL_RETRY_MS,
} satisfies RedisOptions;

function clusterOptions(redisOptions: RedisOptions = {}): ClusterOptions {
  return {
    redisOptions: { ...redisOptions, ...guardedTls(redisOptions), ...NODE_OPTIONS },
    keyPrefix: '',
    lazyConnect: false,
    enableAutoPipelining: false,
    scaleReads: 'master',
    // Node connections are lazy, and a call has to wait while one opens. Its deadline keeps that safe.
    enableOfflineQueue: true,
    clusterRetryStrategy: reconnectDelayMs,
    clusterNodeRetryStrategy: null,
    retryDelayOnFailover: 0,
    retryDelayOnClusterDown: 0,
    retryDelayOnMoved: 0,
    retryDelayOnTryAgain: 5,
    maxRedirections: 8,
    slotsRefreshTimeout: 500,
  };
}

/** Opens Switchgear's own connection. An application's client only lends its settings. */
export function connect(redis: unknown): Topology {
  if (typeof redis === 'string') {
    const { options, clusterNodes } = parseRedisUrl(redis);
    return clusterNodes
      ? new ClusterTopology(new Cluster(clusterNodes, clusterOptions(options)))
      : new SingleTopology(new Redis({ ...options, ...guardedTls(options), ...SINGLE_OPTIONS }));
  }
  if (!isIoredis(redis)) {
    throw new ConfigError(
      'redis',
      "must be a URL, 'memory', or an ioredis Redis or Cluster; for node-redis or any other client, pass its URL",
    );
  }
  return isCluster(redis)
    ? new ClusterTopology(redis.duplicate([], clusterOptions(redis.options.redisOptions)))
    : new SingleTopology(redis.duplicate({ ...guardedTls(redis.options), ...SINGLE_OPTIONS }));
}

/** By shape, since the application's copy of ioredis may not be ours. */
function isIoredis(value: unknown): value is Redis | Cluster {
  const client = value as Partial<Redis> | null | undefined;
  return typeof client?.duplicate === 'function' && typeof client.defineCommand === 'function';
}

function isCluster(client: Redis | Cluster): client is Cluster {
  return client.isCluster;
}
