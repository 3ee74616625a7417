import { type ChildProcess, execFile, fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { startThrowawayRedis } from '../../server/dev-redis/index.js';
import { endWithThisProcess } from '../../server/dev-redis/watchdog.js';
import { isolatedEnv, readBanner } from '../lib/admin-server.js';
import { root } from '../lib/project.js';
import type { Command } from './replica.js';
import { type Service, SHIPPING, startService } from './service.js';

export type Replica = (command: Command) => Promise<string>;

export interface Deployment {
  service: Service;
  replicas: Replica[];
  /** The sidecar's URL. */
  sidecar: string;
  url: string;
  token: string;
  /** Runs the `switchgear` command against the admin server, and gives its output. */
  cli(...args: string[]): Promise<string>;
  /** Redis runs no script and takes no write until `meanwhile` is done. */
  pauseRedis(meanwhile: () => Promise<void>): Promise<void>;
  pids: (number | undefined)[];
}

const here = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

const switchgear = [...process.execArgv, here('../../server/cli/main.ts')];

const MAX_PAUSE_MS = 30_000;

const cleanUps: (() => unknown)[] = [];

/** Stops all that was started, last first, and waits for it to be gone. */
export async function stopDeployment(): Promise<void> {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
}

/** Children are detached, so that Ctrl-C reaches only this process, which stops them in order. */
function stopAtEnd(child: ChildProcess): Promise<unknown> {
  endWithThisProcess(child, { signal: 'SIGKILL' });
  const exited = once(child, 'exit');
  cleanUps.push(() => child.kill('SIGKILL') && exited);
  return exited;
}

async function startReplica(args: string[]): Promise<{ ask: Replica; pid: number | undefined }> {
  const child = fork(here('replica.ts'), args, { detached: true });
  const died = stopAtEnd(child).then(() => Promise.reject(new Error(`${args[0]} exited`)));
  const waiting = new Map<number, (result: string) => void>();
  const answer = (id: number): Promise<string> =>
    Promise.race([new Promise<string>((resolve) => waiting.set(id, resolve)), died]);
  child.on('message', ({ id, result }: { id: number; result: string }) => waiting.get(id)?.(result));
  await answer(0);
  const ask: Replica = (command) => {
    const id = waiting.size;
    child.send({ id, command });
    return answer(id);
  };
  return { ask, pid: child.pid };
}

async function startSidecar(
  env: NodeJS.ProcessEnv,
  service: Service,
): Promise<{ url: string; pid: number | undefined }> {
  const dir = await mkdtemp(join(tmpdir(), 'switchgear-demo-'));
  cleanUps.push(() => rm(dir, { recursive: true }));
  const config = join(dir, 'switchgear.json');
  await writeFile(config, JSON.stringify({ upstreams: { shipping: { url: `${service.url}/shipping`, ...SHIPPING } } }));
  const child = spawn(process.execPath, [...switchgear, 'sidecar', '--dev', '--config', config, '--port', '0'], {
    env: { ...env, SWITCHGEAR_LOG_LEVEL: 'silent', SWITCHGEAR_TIMEOUT_MS: '2000' },
    detached: true,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  void stopAtEnd(child);
  for await (const line of createInterface(child.stdout)) {
    const url = /URL +(\S+)/.exec(line)?.[1];
    if (url) return { url, pid: child.pid };
  }
  throw new Error('The sidecar did not start');
}

/** A Redis, the flaky service, the admin server, a sidecar and three replicas, all on free loopback ports. */
export async function startDeployment(): Promise<Deployment> {
  const redis = await startThrowawayRedis({ home: `${root}.switchgear` });
  cleanUps.push(redis.stop);
  const service = await startService();
  cleanUps.push(service.close);

  const args = [...switchgear, 'serve', '--dev', '--port', '0'];
  const env = { ...isolatedEnv(), REDIS_URL: redis.url };
  const server = spawn(process.execPath, args, { env, detached: true, stdio: ['ignore', 'pipe', 'inherit'] });
  void stopAtEnd(server);
  const [{ url, token }, sidecar, replicas] = await Promise.all([
    readBanner(server),
    startSidecar(env, service),
    Promise.all([1, 2, 3].map((number) => startReplica([`replica-${number}`, redis.url, service.url]))),
  ]);
  const pids = [redis.pid, server.pid, sidecar.pid, ...replicas.map(({ pid }) => pid)];
  async function cli(...command: string[]): Promise<string> {
    const options = { env: { ...isolatedEnv(), SWITCHGEAR_URL: url, SWITCHGEAR_TOKEN: token } };
    return (await promisify(execFile)(process.execPath, [...switchgear, ...command], options)).stdout;
  }
  async function pauseRedis(meanwhile: () => Promise<void>): Promise<void> {
    const client = new Redis(redis.url, { protocol: 2 });
    cleanUps.push(() => client.disconnect());
    await client.call('CLIENT', 'PAUSE', MAX_PAUSE_MS, 'WRITE');
    await meanwhile();
    await client.call('CLIENT', 'UNPAUSE');
  }
  return { service, replicas: replicas.map(({ ask }) => ask), sidecar: sidecar.url, url, token, cli, pauseRedis, pids };
}
