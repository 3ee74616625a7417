// The sidecar's proxy against @fastify/http-proxy, its memory under a large body, and gateways with and without a check.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { root } from '../../scripts/lib/project.js';
import { freePort } from '../../server/dev-redis/port.js';
import { endWithThisProcess } from '../../server/dev-redis/watchdog.js';
import { findGateway, type Gateway, startGateway } from '../../test/support/gateways.js';
import type { TestRedis } from '../../test/support/redis.js';
import { until } from '../../test/support/until.js';
import type { Bench, Suite, Worker } from '../lib/bench.js';
import { metOrMissed, printTable } from '../lib/figures.js';
import type { Server } from './proxy.worker.js';
import { race, type Site } from './sidecar.js';
import type { Server as Sidecar } from './sidecar.worker.js';

interface Setup {
  bench: Bench;
  redis: TestRedis;
  /** The URL of the service behind each proxy. */
  service: string;
}

const MB = 1e6;
const [BODY_MB, MAX_MEMORY_MB] = [1000, 200];

const startWorker = (bench: Bench): Promise<Worker<Server>> =>
  bench.worker(new URL('proxy.worker.ts', import.meta.url));

async function startSidecar(
  { bench, redis }: Setup,
  policies: object,
): Promise<{ server: Worker<Sidecar>; url: string }> {
  const server = await bench.worker<Sidecar>(new URL('sidecar.worker.ts', import.meta.url), redis.url);
  return { server, url: await server.call('sidecar', policies) };
}

/** The target is 80% of the peer's requests, with no policies. */
async function proxies(setup: Setup): Promise<void> {
  const peer = await startWorker(setup.bench);
  const sites: Site[] = [{ name: '@fastify/http-proxy', server: peer, url: await peer.call('peer', setup.service) }];
  const cases = { 'no policies': { breaker: false, retry: false }, 'default policies': {} };
  for (const [name, options] of Object.entries(cases)) {
    const { server, url } = await startSidecar(setup, { upstreams: { service: { url: setup.service, ...options } } });
    sites.push({ name: `The sidecar, ${name}`, server, url: `${url}/upstreams/service/` });
  }
  await race(setup, 'Proxies', 'Proxy', sites);
}

/** Runs the built command itself, since a worker's TypeScript loader has memory of its own. */
async function largeBody({ bench, redis, service }: Setup): Promise<void> {
  if (process.platform !== 'linux') return console.log('\nSkipped the large body, whose memory is read from /proc.');
  const dir = mkdtempSync(join(tmpdir(), 'switchgear-bench-'));
  const [config, port] = [join(dir, 'switchgear.json'), await freePort(0)];
  writeFileSync(config, JSON.stringify({ upstreams: { service: { url: service } } }));
  const args = [`${root}dist/server/cli/main.js`, 'sidecar', '--config', config, '--port', String(port)];
  const sidecar = spawn(process.execPath, args, { env: { REDIS_URL: redis.url }, stdio: 'ignore' });
  endWithThisProcess(sidecar, { signal: 'SIGKILL' });
  bench.atEnd(async () => {
    sidecar.kill('SIGKILL');
    rmSync(dir, { recursive: true });
  });
  const url = `http://127.0.0.1:${port}`;
  await until(() => fetch(`${url}/healthz`), 'the sidecar to start');
  const peakBytes = (): number =>
    1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${sidecar.pid}/status`, 'utf8'))?.[1]);

  const before = peakBytes();
  const upload = request(`${url}/upstreams/service`, { method: 'POST', headers: { 'content-length': BODY_MB * MB } });
  Readable.from(Array(BODY_MB).fill(Buffer.alloc(MB))).pipe(upload);
  const [response] = await once(upload, 'response');
  let received = 0;
  for await (const chunk of response) received += chunk.length;
  if (received !== BODY_MB * MB) throw new Error(`Only ${received} bytes came back`);
  const peakMb = peakBytes() / MB;
  printTable(`${BODY_MB} MB up and ${BODY_MB} MB down, in one request`, [
    {
      'Peak RSS before, MB': before / MB,
      'Peak RSS, MB': peakMb,
      [`Under ${MAX_MEMORY_MB} MB`]: metOrMissed(peakMb < MAX_MEMORY_MB),
    },
  ]);
}

async function gateway(setup: Setup, name: Gateway, edits: Record<string, (text: string) => string>): Promise<void> {
  const { bench, service } = setup;
  if (!findGateway(name)) return console.log(`\nSkipped ${name}, which is not installed.`);
  const check = { limiter: 'api', subject: { header: 'X-User' } };
  // A degraded answer is then a refusal, which fails the run.
  const limiters = { api: { algorithm: 'token-bucket', limit: 1e8, windowMs: '1h', whenRedisDown: 'deny' } };
  const { server, url: sidecar } = await startSidecar(setup, {
    limiters,
    checks: { public: check, nginx: { ...check, refusalStatus: 403 } },
  });
  const sites: Site[] = [];
  for (const [variant, edit] of Object.entries(edits)) {
    const url = await startGateway(name, { sidecar, service, edit, atEnd: (end) => bench.atEnd(end) });
    sites.push({ name: variant, server, url });
  }
  await race(setup, name, 'Sidecar', sites);
}

/** It keeps a token bucket in Redis for each subject, as the check does. */
function traefikLimiter({ url }: TestRedis): string {
  const sourceCriterion = { requestHeaderName: 'X-User' };
  const redis = { endpoints: [new URL(url).host] };
  return `rateLimit: ${JSON.stringify({ average: 1e8, burst: 1e8, period: '1h', sourceCriterion, redis })}`;
}

const CASES: Record<string, (setup: Setup) => Promise<void>> = {
  proxies,
  'large body': largeBody,
  nginx: (setup) =>
    gateway(setup, 'nginx', {
      'No check': (text) => text.replace('auth_request /_switchgear;', '').replace(/add_header .*/g, ''),
      'A check': String,
    }),
  traefik: (setup) =>
    gateway(setup, 'traefik', {
      'No check': (text) => text.replace('middlewares: [switchgear]', ''),
      'A check': String,
      "Traefik's own Redis limiter": (text) => text.replace(/forwardAuth:\n.*/, traefikLimiter(setup.redis)),
    }),
};

const proxy: Suite = async (bench) => {
  for (const [title, run] of Object.entries(CASES)) {
    if (!bench.wants(title)) continue;
    const service = await (await startWorker(bench)).call('service');
    await run({ bench, redis: await bench.redis(), service });
    await bench.close();
  }
};

export default proxy;
