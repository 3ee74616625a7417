import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { findProgram } from '../../server/dev-redis/find.js';
import { reservePort } from './ports.js';
import { runDir } from './redis.js';

export const nginx = findProgram(['nginx'], `${process.env.PATH}:/usr/sbin`);

/** nginx with the manual's block, in front of `upstream`. Gives the address of the prefix. */
export async function startNginx(upstream: string) {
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
