import { ConfigError } from 'switchgear';
import { startRedis } from './redis.js';
import { serve, workerArgs } from './worker.js';

const methods = serve({
  args: () => workerArgs(),
  fail() {
    throw new ConfigError('limit', 'is wrong');
  },
  hang: () => new Promise(() => {}),
  async startFrozenRedis() {
    const redis = await startRedis();
    redis.freeze();
    return { pid: redis.pid, dir: redis.dir };
  },
});

export type Echo = typeof methods;
