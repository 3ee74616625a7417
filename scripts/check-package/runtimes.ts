import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { root } from '../lib/project.js';
import { install, scratch } from './project.js';
import { check, run } from './run.js';

const RUNTIMES: Record<string, [string, ...string[]]> = {
  Bun: ['node_modules/.bin/bun', '--no-install'],
  Deno: ['node_modules/.bin/deno', 'run', '--allow-net', '--allow-env', '--allow-read', '--allow-sys'],
};
const ENV = { DO_NOT_TRACK: '1', DENO_NO_UPDATE_CHECK: '1', DENO_DIR: join(scratch, 'deno') };

/** Runs the README's example in Bun and in Deno, with our own Redis and service in place of those of `npm start`. */
export async function checkRuntimes(tarball: string, redis: string): Promise<void> {
  const dir = await install('runtimes', tarball, 'bun@1', 'deno@2');
  let requests = 0;
  const service = createServer((_request, response) => response.end(String(++requests))).listen(0, '127.0.0.1');
  await once(service.unref(), 'listening');

  const readme = await readFile(join(root, 'README.md'), 'utf8');
  const example = (/```ts\n(.*?)```/s.exec(readme)?.[1] ?? '')
    .replaceAll(/redis:\/\/[^']+/g, redis)
    .replaceAll(/http:\/\/[^']+/g, `http://127.0.0.1:${(service.address() as AddressInfo).port}`);
  await writeFile(join(dir, 'readme.ts'), example);

  for (const [index, [name, command]] of Object.entries(RUNTIMES).entries()) {
    await check(`${name} runs the README's example`, async () => {
      requests = 0;
      await run(dir, [...command, 'readme.ts'], ENV);
      assert.equal(requests, 1);
    });
    await check(`${name} shares a limit with Node`, async () => {
      const database = `${redis}/${index + 1}`;
      const allowed = async (program: [string, ...string[]]): Promise<boolean> =>
        JSON.parse(await run(dir, [...program, 'one-request.js', database], ENV)).allowed;
      assert.deepEqual([await allowed(command), await allowed(['node'])], [true, false]);
    });
  }
  service.close();
}
