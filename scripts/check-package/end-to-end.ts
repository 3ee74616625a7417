import assert from 'node:assert/strict';
import { type ChildProcessByStdio, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { readBanner } from '../lib/admin-server.js';
import { run, userEnv } from './run.js';

type Server = ChildProcessByStdio<null, Readable, null>;

/** Starts the admin server and a sidecar, and uses both, in a project that has the package installed. */
export function checkEndToEnd(dir: string): Promise<void> {
  return whileRunning(dir, 'serve', {}, async (server) => {
    const banner = await readBanner(server);
    await checkMainJob(dir, banner);
    await whileRunning(dir, 'sidecar', { REDIS_URL: banner.redis }, checkSidecar);
  });
}

async function whileRunning(
  dir: string,
  command: 'serve' | 'sidecar',
  env: object,
  work: (server: Server) => Promise<void>,
): Promise<void> {
  // npx does not pass signals on, so the server gets its own process group, and the signal goes to the group.
  const server = spawn('npx', ['--no', 'switchgear', command, '--dev', '--port', '0'], {
    cwd: dir,
    env: { ...userEnv, ...env },
    detached: true,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  let running = true;
  const closed = once(server, 'close').finally(() => {
    running = false;
  });
  const stop = (): unknown => running && process.kill(-Number(server.pid), 'SIGTERM');
  process.once('exit', stop);
  try {
    await work(server);
  } finally {
    // The child closes only once its output has been read.
    server.stdout.resume();
    stop();
    await closed;
  }
}

/** The sidecar runs consumer/switchgear.yaml, which allows one request. */
async function checkSidecar({ stdout }: Server): Promise<void> {
  for await (const line of createInterface(stdout)) {
    const url = /URL +(http\S+)/.exec(line)?.[1];
    if (url === undefined) continue;
    const ask = (): Promise<Response> => fetch(`${url}/checks/gateway`, { headers: { 'X-Api-Key': 'acme' } });
    assert.equal((await ask()).status, 200);
    const { status, headers } = await ask();
    assert.deepEqual([status, headers.get('switchgear-refusal')], [429, 'RATE_LIMITED']);
    return;
  }
  throw new Error('The sidecar did not start');
}

/** Uses the SDK, the CLI and the dashboard together, against a server and a Redis that are running and empty. */
export async function checkMainJob(
  dir: string,
  { url, token, redis }: { url: string; token: string; redis: string },
): Promise<void> {
  const cli = (...args: string[]): Promise<string> =>
    run(dir, ['npx', '--no', '--', 'switchgear', ...args], { SWITCHGEAR_URL: url, SWITCHGEAR_TOKEN: token });
  const oneRequest = async (): Promise<unknown> => JSON.parse(await run(dir, ['node', 'one-request.js', redis]));

  assert.deepEqual(await oneRequest(), { allowed: true, payment: 'paid' });
  await cli('trip', 'payments', '--for', '10m', '--reason', 'package check');
  assert.deepEqual(await oneRequest(), { allowed: false, payment: 'CIRCUIT_OPEN' });
  assert.match(await cli('status'), /payments +HELD OPEN .*package check/);
  await cli('reset', 'payments');
  assert.deepEqual(await oneRequest(), { allowed: false, payment: 'paid' });
  assert.match(await cli('--version'), /^\d+\.\d+\.\d+/);
  await checkDashboard(url);
}

async function checkDashboard(url: string): Promise<void> {
  const page = await (await fetch(url)).text();
  const assets = page.match(/assets\/[\w.-]+/g) ?? [];
  assert.ok(
    assets.some((path) => path.endsWith('.js')),
    'The dashboard page loads no script',
  );
  for (const path of assets) {
    const response = await fetch(`${url}/${path}`);
    assert.ok(response.ok && (await response.text()).length > 0, `${path} is not served`);
  }
}
