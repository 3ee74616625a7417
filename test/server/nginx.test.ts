import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { findProgram } from '../../server/dev-redis/find.js';
import { requester } from '../support/admin.js';
import { reservePort } from '../support/ports.js';
import { runDir } from '../support/redis.js';
import { readEvents, setUp } from './setup.js';

const nginx = findProgram(['nginx'], `${process.env.PATH}:/usr/sbin`);

/** nginx with the manual's block, in front of `upstream`. Gives the address of the prefix. */
async function startNginx(upstream: string) {
  const manual = await readFile(new URL('../../docs/operations.md', import.meta.url), 'utf8');
  const block = /```nginx\n(.*?)```/s.exec(manual)[1].replace('http://127.0.0.1:7420', upstream);
  const [dir, { port, release }] = await Promise.all([mkdtemp(join(runDir(), 'nginx-')), reservePort()]);
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${use};`);
  await writeFile(
    join(dir, 'nginx.conf'),
    `daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
     http { access_log off; ${temporary.join(' ')} server { listen 127.0.0.1:${port}; ${block} } }`,
  );
  const child = spawn(nginx, ['-p', dir, '-c', 'nginx.conf'], { stdio: 'ignore' });
  const exited = once(child, 'exit');
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
    release();
  });
  const url = `http://127.0.0.1:${port}/switchgear`;
  await expect.poll(() => fetch(`${url}/healthz`)).toMatchObject({ status: 200 });
  return url;
}

test("the manual's nginx block passes any name, the dashboard, events and a large import", async ({ skip }) => {
  if (!nginx) {
    console.warn("Skipped checking the manual's nginx block: nginx is not installed.");
    skip();
  }
  const { url: upstream, gear } = await setUp();
  const names = ['a/b', 'a//b/../c', '50% off?#', 'a%2Fb', 'zoë +'];
  for (const name of names) gear.breaker(name);
  await gear.ready();
  const url = await startNginx(upstream);
  const request = requester(url);
  const { events } = await readEvents(url);

  for (const name of names) {
    const escaped = encodeURIComponent(name);
    const answer = await request('POST', `/v1/breakers/${escaped}/trip?subject=${escaped}`);
    expect(answer).toMatchObject({ status: 200, body: { name, subject: name } });
  }
  await expect.poll(() => events.map(({ event }) => event)).toContain('audit');
  expect((await fetch(url)).url).toBe(`${url}/`);
  expect((await request('GET', '/')).body).toContain('assets/');

  const ban = { type: 'ban', kind: 'limiter', name: 'api', by: null, reason: 'x'.repeat(1000), at: 1, expiresAt: 2 };
  const entries = Array.from({ length: 2000 }, (_, index) => ({ ...ban, subject: `user-${index}` }));
  const imported = await request('POST', '/v1/import', { body: { version: 1, entries } });
  expect(imported).toMatchObject({ status: 200, body: { counts: { ended: 2000 } } });
});
