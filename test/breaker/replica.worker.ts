import { createSwitchgear } from 'switchgear';
import { serve, workerArgs } from '../support/worker.js';
import { fail } from './calls.js';

let now = 1_800_000_000_000;
const gear = createSwitchgear({ ...workerArgs(), timeoutMs: 10_000, clock: () => now });
const breakers = { strict: gear.breaker('strict', { consistency: 'strict' }), cached: gear.breaker('cached') };
const opened = [];
gear.on('stateChange', ({ name, to }) => to === 'open' && opened.push(name));
await gear.ready();

serve({
  fail: (name) => fail(breakers[name]),
  opened: () => opened,
  async rush(name) {
    now += 30_000;
    const permits = await Promise.allSettled(Array.from({ length: 10 }, () => breakers[name].acquire()));
    return permits.filter(({ status }) => status === 'fulfilled').length;
  },
});
