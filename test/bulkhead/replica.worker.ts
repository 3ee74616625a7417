import { type BulkheadOptions, type BulkheadPermit, createSwitchgear } from 'switchgear';
import { serve, workerArgs } from '../support/worker.js';

const { redis, namespace, options } = workerArgs<{ redis: string; namespace: string; options: BulkheadOptions }>();
const gear = createSwitchgear({ redis, namespace, timeoutMs: 10_000 });
const slots = gear.bulkhead('b', options);
const permits: BulkheadPermit[] = [];
await gear.ready();

const methods = serve({
  acquire: async () => void permits.push(await slots.acquire()),
  release: () => permits.shift()?.release(),
  loss: () => permits[0]?.signal.reason?.reason,
  close: () => gear.close(),

  /** Makes the calls in one turn, and gives those that were refused at once. */
  async flood(calls: number, subjects: number) {
    const refused: { call: number; code: string }[] = [];
    // Lets the start-up's calls finish, as they would count as pending.
    await gear.ready();
    for (let call = 1; call <= calls; call++) {
      slots
        .for(call % subjects)
        .acquire()
        .catch(({ code }) => refused.push({ call, code }));
    }
    await new Promise(setImmediate);
    // No more than a test can show in a failure.
    return refused.slice(0, 3);
  },

  async heapAfterVisiting(from: number, to: number) {
    let next = from;
    const visit = async () => {
      while (next < to) await (await slots.for(next++).acquire()).release();
    };
    await Promise.all(Array.from({ length: 200 }, visit));
    await slots.status();
    globalThis.gc?.();
    return process.memoryUsage().heapUsed;
  },
});

export type Replica = typeof methods;
