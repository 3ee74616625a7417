// The sidecar's check against an empty Fastify route, under autocannon. The target is 60% of that route's requests.
import type { TestRedis } from '../../test/support/redis.js';
import type { Bench, Suite } from '../lib/bench.js';
import { medians, printTable, range, ratioWithRange } from '../lib/figures.js';
import { alternate } from '../lib/rounds.js';
import { CONNECTIONS, turn } from './http.js';
import type { Server } from './sidecar.worker.js';

const ROUND_SECONDS = 2;
const CASES = [
  { title: '10,000 subjects', subjects: 10_000 },
  { title: 'one subject', subjects: 1 },
];

export type Site = Parameters<typeof turn>[0] & { name: string };

/** Each site is compared with the first. `server` names the process whose CPU time is shown. */
export async function race(
  { bench, redis }: { bench: Bench; redis: TestRedis },
  title: string,
  server: string,
  sites: Site[],
  subjects = 10_000,
): Promise<void> {
  const turns = await alternate(bench, sites, (site) =>
    turn(site, redis, subjects, bench.settings.seconds ?? ROUND_SECONDS),
  );
  const rates = turns.map(({ rounds }) => rounds.map(({ perSecond }) => perSecond));
  const rows = turns.map(({ entrant, rounds }, index) => {
    const { perSecond, p50Ms, p99Ms, serverUs, redisUs } = medians(rounds);
    return {
      Route: entrant.name,
      'Requests/s': perSecond,
      Range: range(rates[index] ?? []),
      'p50 ms': p50Ms,
      'p99 ms': p99Ms,
      [`${server} µs/request`]: serverUs,
      'Redis µs/request': redisUs,
      'Against the first': index === 0 ? '' : ratioWithRange(rates[index] ?? [], rates[0] ?? []),
    };
  });
  printTable(`${title}, ${CONNECTIONS} connections`, rows);
}

/** A check that denies without Redis, so that a degraded answer fails the run. */
const policiesFor = (consistency: string): object => ({
  limiters: {
    [consistency]: { algorithm: 'token-bucket', limit: 1e8, windowMs: '1h', consistency, whenRedisDown: 'deny' },
  },
  checks: { public: { limiter: consistency, subject: { header: 'X-User' } } },
});

const sidecar: Suite = async (bench) => {
  for (const { title, subjects } of CASES.filter(({ title }) => bench.wants(title))) {
    const redis = await bench.redis();
    const start = () => bench.worker<Server>(new URL('sidecar.worker.ts', import.meta.url), redis.url);
    const empty = await start();
    const sites = [{ name: 'An empty Fastify route', server: empty, url: await empty.call('emptyRoute') }];
    for (const consistency of ['strict', 'cached']) {
      const server = await start();
      const url = `${await server.call('sidecar', policiesFor(consistency))}/checks/public`;
      sites.push({ name: `A check, ${consistency}`, server, url });
    }
    await race({ bench, redis }, `A token bucket, ${title}`, 'Server', sites, subjects);
    await bench.close();
  }
};

export default sidecar;
