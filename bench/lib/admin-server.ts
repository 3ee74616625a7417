import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { isolatedEnv, readBanner } from '../../scripts/lib/admin-server.js';
import { endWithThisProcess } from '../../server/dev-redis/watchdog.js';
import type { Bench } from './bench.js';

/** Resolves to the whole body and the time it took. Throws unless the status is 200. */
export type AdminRequest = (method: string, path: string) => Promise<{ body: string; ms: number }>;

const CLI = fileURLToPath(new URL('../../dist/server/cli/main.js', import.meta.url));

/** The built `switchgear serve`, in a process of its own, on a free loopback port. */
export async function startAdminServer(bench: Bench, redisUrl: string): Promise<AdminRequest> {
  const server = spawn(process.execPath, [CLI, 'serve', '--dev', '--port', '0'], {
    env: { ...isolatedEnv(), REDIS_URL: redisUrl },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  endWithThisProcess(server, { signal: 'SIGKILL' });
  const exited = once(server, 'exit');
  bench.atEnd(async () => server.kill('SIGKILL') && exited);
  const { url, token } = await readBanner(server);

  return async (method, path) => {
    const startedAt = performance.now();
    const response = await fetch(url + path, { method, headers: { authorization: `Bearer ${token}` } });
    const body = await response.text();
    if (response.status !== 200) throw new Error(`${method} ${path} gave ${response.status}: ${body}`);
    return { body, ms: performance.now() - startedAt };
  };
}
