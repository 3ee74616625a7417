import { createSwitchgear } from 'switchgear';
import { serve, workerArgs } from '../support/worker.js';

const { skewMs = 0, ...options } = workerArgs<{ redis: string; namespace: string; skewMs?: number }>();
const realNow = Date.now;
Date.now = () => realNow() + skewMs;
Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + skewMs });

const gear = createSwitchgear({ ...options, timeoutMs: 10_000 });
await gear.ready();

serve({
  async take(name, rule, count) {
    const limiter = gear.limiter(name, rule);
    const decisions = await Promise.all(Array.from({ length: count }, () => limiter.take('user')));
    if (decisions.some(({ degraded }) => degraded)) throw new Error('A decision was degraded');
    return decisions.filter(({ allowed }) => allowed).length;
  },
});
