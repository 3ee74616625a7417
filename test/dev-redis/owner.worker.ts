import { type DevRedisOptions, startDevRedis } from '../../server/dev-redis/index.js';
import { serve } from '../support/worker.js';

const methods = serve({
  async start(options: DevRedisOptions) {
    const { url, pid } = await startDevRedis(options);
    return { url, pid: Number(pid) };
  },
});

export type Owner = typeof methods;
