import { upstream } from 'switchgear/upstream';
import { serve, workerArgs } from '../../test/support/worker.js';
import { percentile } from '../lib/figures.js';
import { healthyGear } from '../lib/gear.js';
import { heapMb, UniqueSubjects } from '../lib/heap.js';

const IN_FLIGHT = 32;

const gear = healthyGear(workerArgs<string>());
const CLIENTS = {
  fetch: (url: string) => fetch(url),
  'fetch with a timeout': (url: string) => fetch(url, { signal: AbortSignal.timeout(10_000) }),
  upstream: upstream(gear, 'api'),
  'upstream, hedged after 200 ms': upstream(gear, 'hedged', { hedge: { afterMs: 200 } }),
};
const hooks = upstream(gear, 'hooks', {
  perHost: true,
  limiter: { algorithm: 'token-bucket', limit: 10, windowMs: 1000 },
  bulkhead: { maxConcurrent: 5 },
});
await gear.ready();
const [hosts, baseMb] = [new UniqueSubjects(), await heapMb()];

const methods = serve({
  /** Stops at the first of `calls` and `seconds`. Every call is timed, since the tail is what matters. */
  async load(
    client: Client,
    url: string,
    { calls = Infinity, seconds = Infinity }: { calls?: number; seconds?: number },
  ) {
    const latenciesMs: number[] = [];
    const [cpuBefore, startedAt] = [process.cpuUsage(), performance.now()];
    let started = 0;
    const loop = async (): Promise<void> => {
      while (started++ < calls && performance.now() - startedAt < seconds * 1000) {
        const sentAt = performance.now();
        const response = await CLIENTS[client](url);
        if (!response.ok) throw new Error(`The dependency answered ${response.status}`);
        await response.json();
        latenciesMs.push(performance.now() - sentAt);
      }
    };
    await Promise.all(Array.from({ length: IN_FLIGHT }, loop));
    const [elapsedMs, { user, system }] = [performance.now() - startedAt, process.cpuUsage(cpuBefore)];
    return {
      calls: latenciesMs.length,
      callsPerSecond: (latenciesMs.length * 1000) / elapsedMs,
      cpuUs: (user + system) / latenciesMs.length,
      p50Ms: percentile(latenciesMs, 0.5),
      p99Ms: percentile(latenciesMs, 0.99),
    };
  },

  /** Resolves to the MB that the heap has gained, once this many hosts have had a call. Nothing is sent to them. */
  async growTo(count: number): Promise<number> {
    globalThis.fetch = async () => new Response(null);
    await hosts.serve(
      (host) => hooks(`https://${host}/`),
      () => hosts.count < count,
    );
    return (await heapMb()) - baseMb;
  },
});

export type Client = keyof typeof CLIENTS;
export type Caller = typeof methods;
