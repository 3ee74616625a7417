import { createSwitchgear, type SwitchgearError } from 'switchgear';
import { serve, workerArgs } from '../support/worker.js';

const gear = createSwitchgear({ ...workerArgs<{ redis: string; namespace: string }>(), timeoutMs: 10_000 });
const breaker = gear.breaker('payments', { openMs: 1 });

const methods = serve({
  ready: () => gear.ready(),
  pay: () => breaker.execute(() => 'paid').catch(({ code }: SwitchgearError) => code),
});

export type Replica = typeof methods;
