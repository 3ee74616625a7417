// How long a bulkhead's one place stays empty, from a release in one process to the grant in another.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Suite, Worker } from '../lib/bench.js';
import { median, percentile, printTable, verdict } from '../lib/figures.js';
import { scriptCalls } from '../lib/redis-info.js';
import { alternate, msBetween } from '../lib/rounds.js';
import { isOurs } from '../race/field.js';
import type { Holder } from './handoff.worker.js';

type Pair = [Worker<Holder>, Worker<Holder>];

const CONTENDERS = [
  { name: 'Switchgear' },
  { name: 'redis-semaphore, retry at 10 ms (its default)', retryMs: 10 },
  { name: 'redis-semaphore, retry at 1 ms', retryMs: 1 },
];
const ROUND_SECONDS = 2;

async function passBackAndForth([holder, waiter]: Pair, seconds: number): Promise<number[]> {
  const handOffsMs: number[] = [];
  await holder.call('acquire');
  for (const endAt = performance.now() + seconds * 1000; performance.now() < endAt; ) {
    const granted = waiter.call('acquire');
    // Long enough for the waiter to be waiting, and varied, so that releases fall evenly between a poller's tries.
    await sleep(5 + (handOffsMs.length % 11));
    const ms = msBetween(await holder.call('release'), await granted);
    if (ms < 0) throw new Error('Two processes held the one place');
    handOffsMs.push(ms);
    [holder, waiter] = [waiter, holder];
  }
  await holder.call('release');
  return handOffsMs;
}

const handoff: Suite = async (bench) => {
  const redis = await bench.redis();
  const entrants = [];
  for (const { name, retryMs } of CONTENDERS.filter(({ name }) => bench.wants(name))) {
    const start = () =>
      bench.worker<Holder>(new URL('handoff.worker.ts', import.meta.url), { url: redis.url, retryMs });
    entrants.push({ name, pair: await Promise.all([start(), start()]) });
  }
  const turns = await alternate(bench, entrants, async ({ pair }) => {
    const before = await scriptCalls(redis);
    const ms = await passBackAndForth(pair, bench.settings.seconds ?? ROUND_SECONDS);
    return { ms, scripts: ((await scriptCalls(redis)) - before) / ms.length };
  });

  // One round has too few hand-offs for a p99, so the rounds are pooled.
  const results = turns.map(({ entrant, rounds }) => ({ ...entrant, rounds, ms: rounds.flatMap(({ ms }) => ms) }));
  const peersMs = results.filter(({ name }) => !isOurs(name)).map(({ ms }) => median(ms));
  const rows = results.map(({ name, rounds, ms }) => ({
    Contender: name,
    'Hand-offs': ms.length,
    'p50 ms': median(ms),
    'p99 ms': percentile(ms, 0.99),
    'Script calls each': median(rounds.map(({ scripts }) => scripts)),
    'Target: ahead at p50': isOurs(name) && peersMs.length > 0 ? verdict(median(ms) < Math.min(...peersMs)) : '',
  }));
  printTable('From release to grant, across two processes', rows);
};

export default handoff;
