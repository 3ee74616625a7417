import { serve, workerArgs } from '../../test/support/worker.js';
import { healthyGear } from '../lib/gear.js';
import * as peers from '../peers/index.js';

type Acquire = () => Promise<{ release(): Promise<void> }>;

/** With `retryMs` it is redis-semaphore, and otherwise Switchgear. */
const { url, retryMs } = workerArgs<{ url: string; retryMs?: number }>();

async function switchgear(): Promise<Acquire> {
  const gear = healthyGear(url);
  const slot = gear.bulkhead('slot', { maxConcurrent: 1 });
  await gear.ready();
  return () => slot.acquire();
}

function semaphore(retryInterval: number): Acquire {
  const redis = new peers.Redis(url);
  process.once('disconnect', () => redis.quit());
  return async () => {
    const slot = new peers.Semaphore(redis, 'slot', 1, { retryInterval });
    await slot.acquire();
    return slot;
  };
}

const acquire = retryMs === undefined ? await switchgear() : semaphore(retryMs);
let permit: Awaited<ReturnType<Acquire>>;

const methods = serve({
  /** Resolves to when the permit was granted. */
  async acquire(): Promise<bigint> {
    permit = await acquire();
    return process.hrtime.bigint();
  },

  /** Resolves to when the release began. */
  async release(): Promise<bigint> {
    const at = process.hrtime.bigint();
    await permit.release();
    return at;
  },
});

export type Holder = typeof methods;
