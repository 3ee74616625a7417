// Servers that belong to one test, which may stop, freeze or reconfigure them. They are closed when it ends.
import { atTestEnd } from './concurrent.js';
import { type ClusterOptions, startCluster, startRedis } from './redis.js';

/** `args` are extra server arguments, and `config` is the text of a configuration file. */
export async function ownRedis(args: string[] = [], config?: string) {
  const redis = await startRedis({ args, config });
  atTestEnd(redis.close);
  return redis;
}

export async function ownCluster(options: ClusterOptions = {}) {
  const cluster = await startCluster(options);
  atTestEnd(cluster.close);
  return cluster;
}
