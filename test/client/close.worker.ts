import { createSwitchgear } from 'switchgear';
import { serve, workerArgs } from '../support/worker.js';

const gear = createSwitchgear({ ...workerArgs<{ redis: string; namespace: string }>(), timeoutMs: 1000 });
const limiter = gear.limiter('api', { algorithm: 'token-bucket', limit: 5, windowMs: 1000 });
const [slots, circuit] = [gear.bulkhead('slots', { maxConcurrent: 2 }), gear.breaker('circuit')];
const use = () => Promise.allSettled([limiter.take('user'), slots.acquire(), circuit.execute(() => 1)]);

serve({
  ready: () => gear.ready(),
  degraded: () => new Promise((resolve) => gear.on('degraded', resolve)),
  async useAndClose() {
    await Promise.all([use(), gear.close(), gear.close()]);
    return limiter.take('user');
  },
});
