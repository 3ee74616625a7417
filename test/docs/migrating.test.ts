import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import express from 'express';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../support/gear.js';
import { runDir } from '../support/redis.js';
import { blocksOf } from './blocks.js';

// Options are checked at run time too, which compiling an example does not show.
test.each(blocksOf('docs/migrating.md'))('the example at line $line runs', async ({ code, line }) => {
  const declared = {
    gear: await connect({ redis: 'memory' }),
    app: express(),
    email: 'a@example.com',
    getStock: () => 1,
  };
  for (const [name, value] of Object.entries(declared)) vi.stubGlobal(name, value);
  onTestFinished(() => void vi.unstubAllGlobals());
  const file = join(runDir(), `migrating-${line}.ts`);
  writeFileSync(file, code);
  await expect(import(file)).resolves.toBeDefined();
});
