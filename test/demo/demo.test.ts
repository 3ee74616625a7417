import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { requester } from '../support/admin.js';
import { isRunning } from '../support/process.js';
import { until } from '../support/until.js';

const root = fileURLToPath(new URL('../..', import.meta.url));

test('the demo checks its story, keeps traffic flowing, and leaves no process after Ctrl-C', async () => {
  const demo = spawn(process.execPath, ['--import', 'tsx', 'scripts/demo/main.ts', '--keep'], { cwd: root });
  onTestFinished(() => void demo.kill('SIGKILL'));
  const closed = once(demo, 'close');
  let output = '';
  for (const stream of [demo.stdout, demo.stderr]) {
    stream.on('data', (text) => {
      output += text;
    });
  }
  await until(() => output.includes('For the CLI') || demo.exitCode !== null, 'the story', 100_000);
  expect(output).toContain('Every figure above was checked.');

  const [, url = '', token] = /Dashboard +(\S+)\s+Token +(\S+)/.exec(output) ?? [];
  const request = requester(url);
  await until(async () => (await request('GET', '/v1/bulkheads/reports', { token })).body.active > 0, 'traffic');

  const pids = /processes ([\d, ]+)/.exec(output)?.[1]?.split(', ').map(Number) ?? [];
  expect(pids.filter(isRunning)).toHaveLength(5);
  demo.kill('SIGINT');
  expect(await closed).toEqual([0, null]);
  expect(pids.filter(isRunning)).toEqual([]);
}, 120_000);
