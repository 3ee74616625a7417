// A Fastify route under autocannon. Each request comes on a socket of its own, so batches have to form across sockets.
import type { TestRedis } from '../../test/support/redis.js';
import type { Suite, Worker } from '../lib/bench.js';
import { figure, medians, percentile, printTable, verdict } from '../lib/figures.js';
import { cpuUs, scriptCalls } from '../lib/redis-info.js';
import { alternate } from '../lib/rounds.js';
import { autocannon } from '../peers/index.js';
import { isOurs } from '../race/field.js';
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
];
const [CONNECTIONS, SUBJECTS_EACH, ROUND_SECONDS] = [100, 100, 2];

/** autocannon's own figures are in whole milliseconds, and include the time it takes to build its requests. */
async function bombard(url: string, duration: number): Promise<{ latenciesMs: number[]; seconds: number }> {
  let subjects = 0;
  const request = () => ({ headers: { 'x-user': `user-${subjects++}` } });
  const setupClient = (client: { setRequests(requests: object[]): void }): void =>
    client.setRequests(Array.from({ length: SUBJECTS_EACH }, request));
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

async function turn({ url, server }: Site, redis: TestRedis, duration: number): Promise<Figures> {
  const meters = () => Promise.all([server.call('cpuUs'), cpuUs(redis), scriptCalls(redis)]);
  const before = await meters();
  const { latenciesMs, seconds } = await bombard(url, duration);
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

const http: Suite = async (bench) => {
  const redis = await bench.redis();
  const sites: Site[] = [];
  for (const guard of GUARDS.filter((guard) => bench.wants(guard))) {
    const server = await bench.worker<Server>(new URL('http.worker.ts', import.meta.url), redis.url);
    sites.push({ guard, server, url: await server.call('listen', guard) });
  }
  const turns = await alternate(bench, sites, (site) => turn(site, redis, bench.settings.seconds ?? ROUND_SECONDS));
  const results = turns.map(({ entrant, rounds }) => ({ ...entrant, ...medians(rounds) }));
  const bestPeer = Math.max(...results.filter(({ guard }) => guard.startsWith('@')).map(({ perSecond }) => perSecond));

  const rows = results.map(async ({ guard, url, ...figures }) => {
    const speed = figures.perSecond / bestPeer;
    return {
      Route: guard,
      'Limit headers': await limitHeaders(url),
      'Requests/s': figures.perSecond,
      'p50 ms': figures.p50Ms,
      'p99 ms': figures.p99Ms,
      'Server µs/request': figures.serverUs,
      'Redis µs/request': guard === 'No limiter' ? '' : figures.redisUs,
      'Requests/script call': guard === 'No limiter' ? '' : figures.perScript,
      'Target: ahead': isOurs(guard) && bestPeer > 0 ? `${figure(speed)}x: ${verdict(speed > 1)}` : '',
    };
  });
  const subjects = figure(CONNECTIONS * SUBJECTS_EACH);
  printTable(`A fixed window, ${CONNECTIONS} connections, ${subjects} subjects`, await Promise.all(rows));
};

export default http;
