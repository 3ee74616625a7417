// What `upstream` costs beside bare `fetch`, what hedging gains, and the heap that its hosts hold.
import type { Bench, Suite } from '../lib/bench.js';
import { median, medians, metOrMissed, printTable, ratioWithRange } from '../lib/figures.js';
import { hasNotGrown } from '../lib/heap.js';
import { alternate } from '../lib/rounds.js';
import type { Dependency } from './upstream.dependency.worker.js';
import type { Caller, Client } from './upstream.worker.js';

const startCaller = (bench: Bench, redisUrl: string) =>
  bench.worker<Caller>(new URL('upstream.worker.ts', import.meta.url), redisUrl);
const startDependency = (bench: Bench) =>
  bench.worker<Dependency>(new URL('upstream.dependency.worker.ts', import.meta.url));

/** Each client has a process of its own, so that none pays for another's garbage. */
async function entrants(bench: Bench, redisUrl: string, clients: Client[]) {
  return Promise.all(clients.map(async (client) => ({ client, caller: await startCaller(bench, redisUrl) })));
}

async function healthy(bench: Bench, redisUrl: string): Promise<void> {
  const url = await (await startDependency(bench)).call('listen', 0, 0);
  const competing = await entrants(bench, redisUrl, ['fetch', 'fetch with a timeout', 'upstream']);
  // `fetch` takes thousands of calls to reach its full speed.
  for (const { client, caller } of competing) await caller.call('load', client, url, { calls: 10_000 });
  const seconds = bench.settings.seconds ?? 2;
  const turns = await alternate(bench, competing, ({ client, caller }) =>
    caller.call('load', client, url, { seconds }),
  );
  const rates = turns.map(({ rounds }) => rounds.map(({ callsPerSecond }) => callsPerSecond));
  const bare = rates[0] ?? [];
  const rows = turns.map(({ entrant: { client }, rounds }, index) => {
    const ours = rates[index] ?? [];
    const share = median(ours.map((rate, round) => rate / (bare[round] as number)));
    return {
      Client: client,
      'Calls/s': median(ours),
      'CPU µs/call': medians(rounds).cpuUs,
      'Against fetch': ratioWithRange(ours, bare),
      'Target: 0.9': client === 'upstream' ? metOrMissed(share >= 0.9) : '',
    };
  });
  printTable('A healthy dependency that answers at once', rows);
}

async function hedging(bench: Bench, redisUrl: string): Promise<void> {
  const dependency = await startDependency(bench);
  const url = await dependency.call('listen', 100, 1 / 50);
  const competing = await entrants(bench, redisUrl, ['upstream', 'upstream, hedged after 200 ms']);
  const turns = await alternate(bench, competing, async ({ client, caller }) => {
    const before = await dependency.call('requests');
    const { calls, p50Ms, p99Ms } = await caller.call('load', client, url, { calls: 2000 });
    return { p50Ms, p99Ms, extra: ((await dependency.call('requests')) - before) / calls - 1 };
  });
  const results = turns.map(({ entrant, rounds }) => ({ ...entrant, ...medians(rounds) }));
  const rows = results.map(({ client, p50Ms, p99Ms, extra }) => {
    const gain = (results[0]?.p99Ms ?? 0) / p99Ms;
    return {
      Client: client,
      'p50 ms': p50Ms,
      'p99 ms': p99Ms,
      'p99 cut by': gain,
      'Extra requests %': 100 * extra,
      'Target: 5 times, under 10%': client === 'upstream' ? '' : metOrMissed(gain >= 5 && extra < 0.1),
    };
  });
  printTable('Calls take 100 ms, and 1 in 50 takes twenty times as long', rows);
}

async function hosts(bench: Bench, redisUrl: string): Promise<void> {
  const caller = await startCaller(bench, redisUrl);
  const [fewMb, manyMb] = [await caller.call('growTo', 100_000), await caller.call('growTo', 200_000)];
  printTable('Heap held by hosts that each have a circuit, a limit and a cap, with `fetch` replaced by a stub', [
    { 'MB at 100,000': fewMb, 'MB at 200,000': manyMb, 'Target: flat': metOrMissed(hasNotGrown(manyMb, fewMb)) },
  ]);
}

const upstream: Suite = async (bench) => {
  for (const [title, measure] of Object.entries({ healthy, hedging, hosts })) {
    if (!bench.wants(title)) continue;
    await measure(bench, (await bench.redis()).url);
    await bench.close();
  }
};

export default upstream;
