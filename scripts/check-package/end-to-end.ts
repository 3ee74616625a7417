import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readBanner } from '../lib/admin-server.js';
import { run, userEnv } from './run.js';

/** Starts the server and runs the main job, in a project that has the package installed. */
export async function checkEndToEnd(dir: string): Promise<void> {
  // npx does not pass signals on, so the server gets its own process group, and the signal goes to the group.
  const server = spawn('npx', ['--no', 'switchgear', 'serve', '--dev', '--port', '0'], {
    cwd: dir,
    env: userEnv,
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
    await checkMainJob(dir, await readBanner(server));
  } finally {
    stop();
    await closed;
  }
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
