import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { bundle } from '../support/process.js';

test('a retry’s wait keeps the process alive, nothing else does, and fetch is never loaded', async () => {
  const program = await bundle(new URL('lifetime.program.ts', import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [program], { timeout: 25_000 });
  expect(JSON.parse(stdout)).toEqual({ attempt: 2, loadedFetch: false });
});
