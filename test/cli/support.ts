import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { expect } from 'vitest';
import { operatorToken, startAdmin } from '../support/admin.js';
import { atTestEnd } from '../support/concurrent.js';
import { connect, uniqueNamespace } from '../support/gear.js';
import { bundle } from '../support/process.js';
import { runDir } from '../support/redis.js';

/** The CLI as a process of its own, pointed at `url`. */
export async function startCli(url: string, args: string[], token = operatorToken) {
  const main = await bundle(new URL('../../server/cli/main.ts', import.meta.url));
  // Most of a command's time would go on compiling the bundle again.
  const env = { SWITCHGEAR_URL: url, SWITCHGEAR_TOKEN: token, NODE_COMPILE_CACHE: join(runDir(), 'compile-cache') };
  const child = spawn(process.execPath, [main, ...args], { env });
  atTestEnd(() => void child.kill('SIGKILL'));
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      printed[name] += text;
    });
  }
  return { child, printed, done: once(child, 'close').then(([code]) => ({ code, ...printed })) };
}

export const runCli = async (...args: Parameters<typeof startCli>) => (await startCli(...args)).done;

/** One replica with a policy of each kind, and an admin server. */
export async function setUp() {
  const namespace = uniqueNamespace();
  const gear = await connect({ namespace, replica: 'web-1' });
  const payments = gear.breaker('payments', { consistency: 'strict', openMs: 600_000 });
  const api = gear.limiter('api', {
    algorithm: 'fixed-window',
    limit: 2,
    windowMs: 3_600_000,
    plans: { pro: { default: { limit: 9 } } },
  });
  const slots = gear.bulkhead('slots', { maxConcurrent: 1 });
  const [admin] = await Promise.all([startAdmin({ namespace }), gear.ready()]);

  /** Runs a command that must succeed, and gives its output. */
  async function cli(...args: string[]) {
    const { code, stdout, stderr } = await runCli(admin.url, args);
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    return stdout;
  }
  return { namespace, gear, payments, api, slots, admin, cli };
}
