// What a plan, a call's own limits and an assignment add to a take, and what 100,000 assignments add to all else.
import { startAdminServer } from '../lib/admin-server.js';
import type { Suite } from '../lib/bench.js';
import { median, printTable } from '../lib/figures.js';
import { cpuUs } from '../lib/redis-info.js';
import { alternate } from '../lib/rounds.js';
import type { Worker } from './plans.worker.js';

const CALLS = ['no plan', 'plan', 'limits', 'assigned'] as const;
const ASSIGNMENTS = 100_000;
const PATHS = ['/v1/limiters', '/v1/limiters/bucket/overrides', '/metrics'];

const plans: Suite = async (bench) => {
  const redis = await bench.redis();
  const worker = await bench.worker<Worker>(new URL('plans.worker.ts', import.meta.url));
  await worker.call('prepare', redis.url);

  for (const limiter of ['bucket', 'two rules'] as const) {
    if (!bench.wants(limiter)) continue;
    await worker.call('assign', limiter, 10_000);
    const results = await alternate(bench, CALLS, async (call) => {
      const before = await cpuUs(redis);
      const measurement = await worker.call('run', limiter, call, bench.settings.seconds ?? 1);
      return { ...measurement, redisUs: ((await cpuUs(redis)) - before) / measurement.calls };
    });
    const rows = results.map(({ entrant, rounds }) => ({
      Take: entrant,
      'Calls/s': median(rounds.map(({ callsPerSecond }) => callsPerSecond)),
      'Node µs/call': median(rounds.map(({ nodeUs }) => nodeUs)),
      'Redis µs/call': median(rounds.map(({ redisUs }) => redisUs)),
    }));
    printTable(`${limiter}: 10,000 subjects, 256 in flight`, rows);
  }

  if (!bench.wants('assignments')) return;
  const request = await startAdminServer(bench, redis.url);
  const medianMs = async (measure: () => Promise<number>): Promise<number> => {
    const [result] = await alternate(bench, [measure], measure);
    return median(result?.rounds ?? []);
  };
  const measureAll = async (): Promise<Record<string, number>> => {
    const row: Record<string, number> = { 'Start-up': await medianMs(() => worker.call('startUpMs')) };
    for (const path of PATHS) row[path] = await medianMs(async () => (await request('GET', path)).ms);
    return row;
  };
  const before = await measureAll();
  await worker.call('assign', 'bucket', ASSIGNMENTS);
  printTable('Milliseconds, before and after 100,000 assignments', [before, await measureAll()]);
};

export default plans;
