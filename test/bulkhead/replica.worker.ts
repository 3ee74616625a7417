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
});

export type Replica = typeof methods;
