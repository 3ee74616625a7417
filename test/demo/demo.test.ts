import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { requester } from '../support/admin.js';
import { isRunning } from '../support/process.js';
import { until } from '../support/until.js';
import { expectDataInEveryPanel } from './grafana.js';

const root = fileURLToPath(new URL('../..', import.meta.url));

test('the demo checks its story, keeps traffic flowing, fills the Grafana dashboard, and leaves no process after Ctrl-C', async () => {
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
  expect(output).toMatch(/switchgear top catalog[\s\S]*203\.0\.113\.66 +20 +180[\s\S]*: BANNED/);
  expect(output).toMatch(/Redis: 60\n.*3 without Redis.*60 ok, 30 refused.*Redis is back.*Redis: 120\n/s);
  expect(output).toMatch(/upstreams\/shipping: 5 failed, 3 refused\n.*each replica: 3 refused/);
  expect(output).toContain('Every figure above was checked.');

  const [, url = '', token] = /Dashboard +(\S+)\s+Token +(\S+)/.exec(output) ?? [];
  const request = requester(url);
  await until(async () => (await request('GET', '/v1/bulkheads/reports', { token })).body.active > 0, 'traffic');
  expect((await request('GET', '/v1/breakers/shipping', { token })).body.state).toBe('closed');
  await expectDataInEveryPanel(url, token);

  const pids = /processes ([\d, ]+)/.exec(output)?.[1]?.split(', ').map(Number) ?? [];
  expect(pids.filter(isRunning)).toHaveLength(6);
  demo.kill('SIGINT');
  expect(await closed).toEqual([0, null]);
  expect(pids.filter(isRunning)).toEqual([]);
}, 150_000);
