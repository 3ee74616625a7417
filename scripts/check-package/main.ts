// Usage: npm run check:package
// Installs the committed HEAD outside the checkout, as users would, and uses it.
import { rmSync } from 'node:fs';
import { cp, mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { root } from '../lib/project.js';
import { checkConsumers } from './consumers.js';
import { mainJob } from './main-job.js';
import { check, run } from './run.js';

const scratch = await mkdtemp(join(tmpdir(), 'switchgear-package-'));
process.once('exit', () => rmSync(scratch, { recursive: true, force: true, maxRetries: 3 }));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

async function install(name: string, source: string): Promise<string> {
  const dir = join(scratch, name);
  await cp(new URL('consumer', import.meta.url), dir, { recursive: true });
  await writeFile(join(dir, 'package.json'), JSON.stringify({ private: true, type: 'module' }));
  await run(dir, ['npm', 'install', '--engine-strict', source]);
  return dir;
}

async function fromTarball(clone: string): Promise<void> {
  await run(clone, ['npm', 'ci', '--include=dev', '--ignore-scripts']);
  const [{ filename }] = JSON.parse(await run(clone, ['npm', 'pack', '--json', '--pack-destination', scratch]));
  const tarball = join(scratch, filename);
  const tool = (name: string): string => join(root, 'node_modules/.bin', name);
  await check('publint', () => run(scratch, [tool('publint'), '--strict', tarball]));
  // The checker does not know that every supported Node can require() an ES module; the consumers prove it.
  await check('are the types wrong', () =>
    run(scratch, [tool('attw'), tarball, '--profile', 'node16', '--ignore-rules', 'cjs-resolves-to-esm']),
  );

  const dir = await install('from-tarball', tarball);
  await check('SDK, server, CLI and dashboard, from the tarball', () => mainJob(dir));
  await checkConsumers(dir, scratch);
}

const clone = join(scratch, 'clone');
await run(scratch, ['git', 'clone', '--quiet', root, clone]);
console.log(
  `Checking commit ${(await run(clone, ['git', 'rev-parse', '--short', 'HEAD'])).trim()} on Node ${process.version}`,
);
await Promise.all([
  check('the tarball packs and installs', () => fromTarball(clone)),
  check('SDK, server, CLI and dashboard, from a git URL', async () =>
    mainJob(await install('from-git', `git+${pathToFileURL(clone)}`)),
  ),
]);
