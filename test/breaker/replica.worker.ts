import { createSwitchgear } from 'switchgear';
import { serve, workerArgs } from '../support/worker.js';
import { fail, rush } from './calls.js';

const { skewMs, ...client } = workerArgs();
let now = 1_800_000_000_000;
// A skewed replica runs on Redis's clock, with a wrong one of its own.
if (skewMs) {
  const trueNow = Date.now;
  Date.now = () => trueNow() + skewMs;
  Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + skewMs });
}
const gear = createSwitchgear({ ...client, timeoutMs: 10_000, clock: skewMs ? undefined : () => now });
const breakers = {
  strict: gear.breaker('strict', { consistency: 'strict' }),
  cached: gear.breaker('cached'),
  burst: gear.breaker('burst'),
  windowed: gear.breaker('windowed', { trip: { failures: 4, windowMs: 600_000 }, openMs: 600_000 }),
};
const changes = [];
gear.on('stateChange', (change) => changes.push(change));
await gear.ready();
const permits = [];

serve({
  fail: (name) => fail(breakers[name]),
  status: (name) => breakers[name].status(),
  heard: (name) => changes.filter((change) => change.name === name).map(({ to }) => to),
  advance(ms) {
    now += ms;
  },
  /** Starts `count` calls at once, and gives the number admitted. They run until `failRunning`. */
  async start(name, count) {
    const granted = await rush(breakers[name], count);
    permits.push(...granted);
    return granted.length;
  },
  failRunning: async () => void (await Promise.all(permits.splice(0).map((permit) => permit.failure()))),
});
