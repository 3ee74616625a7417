import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readBanner } from '../lib/admin-server.js';
import { run, userEnv } from './run.js';

/** In a project that has the package installed: the server, the SDK, the CLI and the dashboard, together. */
export async function mainJob(dir: string): Promise<void> {
  // In a process group of its own, since npx does not pass signals on through its shell.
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
    const { url, token, redis } = await readBanner(server);
    const cli = (...args: string[]): Promise<string> =>
      run(dir, ['npx', '--no', '--', 'switchgear', ...args], { SWITCHGEAR_URL: url, SWITCHGEAR_TOKEN: token });
    const replica = async (): Promise<unknown> => JSON.parse(await run(dir, ['node', 'job.js', redis]));

    assert.deepEqual(await replica(), { allowed: true, payment: 'paid' });
    await cli('trip', 'payments', '--for', '10m', '--reason', 'package check');
    assert.deepEqual(await replica(), { allowed: false, payment: 'CIRCUIT_OPEN' });
    assert.match(await cli('status'), /payments +OPEN .*package check/);
    await cli('reset', 'payments');
    assert.deepEqual(await replica(), { allowed: false, payment: 'paid' });
    assert.match(await cli('--version'), /^\d+\.\d+\.\d+/);
    await checkDashboard(url);
  } finally {
    stop();
    await closed;
  }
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
