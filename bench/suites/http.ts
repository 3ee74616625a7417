// A Fastify route under autocannon. Each request comes on a socket of its own, so batches have to form across sockets.
import type { TestRedis } from '../../test/support/redis.js';
import type { Bench, Suite, Worker } from '../lib/bench.js';
import { medians, percentile, printTable, range, ratioWithRange } from '../lib/figures.js';
import { withLatency } from '../lib/latency.js';
import { cpuUs, scriptCalls } from '../lib/redis-info.js';
import { alternate } from '../lib/rounds.js';
import { autocannon } from '../peers/index.js';
import { isOurs } from '../race/setup.js';
import type { Guard, Server } from './http.worker.js';

interface Site {
  guard: Guard;
  url: string;
  server: Worker<Server>;
}

type Figures = Record<'perSecond' | 'p50Ms' | 'p99Ms' | 'serverUs' | 'redisUs' | 'perScript', number>;

const GUARDS: Guard[] = [
  'No limiter',
  '@fastify/rate-limit, ioredis',
  '@fastify/rate-limit, auto-pipelining',
  'Switchgear, the same headers',
  'Switchgear, default headers',
  'Switchgear cached, the same headers',
];
export const CONNECTIONS = 100;
const ROUND_SECONDS = 2;
const CASES = [
  { title: '10,000 subjects', subjects: 10_000, latency: false },
  { title: 'one subject', subjects: 1, latency: false },
  { title: '10,000 subjects, 1 ms of latency', subjects: 10_000, latency: true },
  { title: 'one subject, 1 ms of latency', subjects: 1, latency: true },
];

/** autocannon's own figures are in whole milliseconds, and include the time it takes to build its requests. */
async function bombard(
  url: string,
  subjects: number,
  duration: number,
): Promise<{ latenciesMs: number[]; seconds: number }> {
  let made = 0;
  const request = () => ({ headers: { 'x-user': `user-${made++ % subjects}` } });
  const setupClient = (client: { setRequests(requests: object[]): void }): void =>
    client.setRequests(Array.from({ length: Math.ceil(subjects / CONNECTIONS) }, request));
  const run = autocannon({ url, duration, connections: CONNECTIONS, pipelining: 1, sampleInt: 100, setupClient });

  const latenciesMs: number[] = [];
  let [firstAt, lastAt] = [0, 0];
  run.on('response', (_client: unknown, _status: number, _bytes: number, ms: number) => {
    lastAt = performance.now();
    firstAt ||= lastAt;
    latenciesMs.push(ms);
  });
  const { errors, non2xx } = await run;
  if (errors + non2xx > 0) throw new Error(`${errors} requests failed, and ${non2xx} were not answered with a 200`);
  return { latenciesMs, seconds: (lastAt - firstAt) / 1000 };
}

export async function turn(
  { url, server }: { url: string; server: { call(method: 'cpuUs'): Promise<number> } },
  redis: TestRedis,
  subjects: number,
  duration: number,
): Promise<Figures> {
  const meters = () => Promise.all([server.call('cpuUs'), cpuUs(redis), scriptCalls(redis)]);
  const before = await meters();
  const { latenciesMs, seconds } = await bombard(url, subjects, duration);
  const after = await meters();
  const requests = latenciesMs.length;
  // The first on each socket include connecting.
  const settledMs = latenciesMs.slice(2 * CONNECTIONS);
  return {
    perSecond: requests / seconds,
    p50Ms: percentile(settledMs, 0.5),
    p99Ms: percentile(settledMs, 0.99),
    serverUs: (after[0] - before[0]) / requests,
    redisUs: (after[1] - before[1]) / requests,
    perScript: requests / (after[2] - before[2]),
  };
}

async function limitHeaders(url: string): Promise<number> {
  const { headers } = await fetch(url, { method: 'HEAD', headers: { 'x-user': 'user-0' } });
  return [...headers.keys()].filter((name) => name.includes('ratelimit')).length;
}

async function startSites(bench: Bench, redisUrl: string): Promise<Site[]> {
  const sites: Site[] = [];
  for (const guard of GUARDS) {
    const server = await bench.worker<Server>(new URL('http.worker.ts', import.meta.url), redisUrl);
    sites.push({ guard, server, url: await server.call('listen', guard) });
  }
  return sites;
}

const http: Suite = async (bench) => {
  const seconds = bench.settings.seconds ?? ROUND_SECONDS;
  for (const { title, subjects, latency } of CASES.filter(({ title }) => bench.wants(title))) {
    const redis = await bench.redis();
    const sites = await startSites(bench, latency ? await withLatency(bench, redis.url) : redis.url);
    const turns = await alternate(bench, sites, (site) => turn(site, redis, subjects, seconds));
    const results = turns.map(({ entrant, rounds }) => {
      return { ...entrant, ...medians(rounds), rates: rounds.map(({ perSecond }) => perSecond) };
    });
    const [peer] = results.filter(({ guard }) => guard.startsWith('@')).sort((a, b) => b.perSecond - a.perSecond);
    const rows = results.map(async ({ guard, url, rates, ...figures }) => ({
      Route: guard,
      'Limit headers': await limitHeaders(url),
      'Requests/s': figures.perSecond,
      Range: range(rates),
      'p50 ms': figures.p50Ms,
      'p99 ms': figures.p99Ms,
      'Server µs/request': figures.serverUs,
      'Redis µs/request': guard === 'No limiter' ? '' : figures.redisUs,
      'Requests/script call': guard === 'No limiter' ? '' : figures.perScript,
      'Against the peer': isOurs(guard) ? ratioWithRange(rates, peer?.rates ?? []) : '',
    }));
    printTable(`A fixed window, ${CONNECTIONS} connections, ${title}`, await Promise.all(rows));
    await bench.close();
  }
};

export default http;
