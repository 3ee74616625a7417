import assert from 'node:assert/strict';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { build } from 'esbuild';
import { startThrowawayRedis } from '../../server/dev-redis/index.js';
import { readJson, root } from '../lib/project.js';
import { check, run } from './run.js';

const { exports, devDependencies } = readJson('package.json');
const ENTRIES = Object.keys(exports)
  .filter((path) => path !== './package.json')
  .map((path) => `switchgear${path.slice(1)}`);
const SERVER_CODE = /node_modules\/(@?fastify|pino|prom-client|commander|switchgear\/dist\/server)\//;

const pinned = (name: string): string => `${name}@${devDependencies[name]}`;

/** Source that loads every entry point, and fails if one exports nothing. */
function loader(load: (entry: string, name: string) => string): string {
  const use = (entry: string, name: string): string =>
    `${load(entry, name)}\nif (Object.keys(${name}).length === 0) throw new Error('${entry} is empty');\n`;
  return ENTRIES.map((entry, index) => use(entry, `entry${index}`)).join('');
}

const importAll = loader((entry, name) => `import * as ${name} from '${entry}';`);
const requireAll = loader((entry, name) => `const ${name} = require('${entry}');`);

function typeCheck(dir: string, ...files: string[]): Promise<string> {
  const options = ['--noEmit', '--strict', '--module', 'nodenext', '--target', 'es2022', '--types', 'node'];
  return run(dir, [join(root, 'node_modules/.bin/tsc'), ...options, ...files]);
}

/** Run from `elsewhere`, where no node_modules can make up for what the bundle lacks. */
async function checkBundles(dir: string, elsewhere: string): Promise<void> {
  await writeFile(join(dir, 'bundled.js'), `${importAll}import './job.js';`);
  const redis = await startThrowawayRedis();
  try {
    for (const [format, allowed] of [
      ['cjs', true],
      ['esm', false],
    ] as const) {
      const outfile = join(elsewhere, format === 'cjs' ? 'bundle.cjs' : 'bundle.mjs');
      // ioredis is CommonJS, and esbuild leaves its calls to require() for the bundle to supply.
      const js =
        format === 'esm' ? "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" : '';
      await build({
        entryPoints: [join(dir, 'bundled.js')],
        bundle: true,
        platform: 'node',
        format,
        outfile,
        banner: { js },
      });
      assert.deepEqual(JSON.parse(await run(elsewhere, ['node', outfile, redis.url])), { allowed, payment: 'paid' });
    }
    await check('an ioredis 5 client works', () => run(dir, ['node', 'own-client.js', redis.url]));
  } finally {
    await redis.stop();
  }
}

/** Every way of loading the package, in a project that has it installed. */
export async function checkConsumers(dir: string, elsewhere: string): Promise<void> {
  await check('every entry point loads from ESM', () => run(dir, ['node', '--input-type=module', '-e', importAll]));
  await check('every entry point loads from CommonJS', () =>
    run(dir, ['node', '--input-type=commonjs', '-e', requireAll]),
  );
  await check('importing switchgear loads no Fastify, pino or server code', async () => {
    const stdin = { contents: "export * from 'switchgear';", resolveDir: dir };
    const { metafile } = await build({ stdin, bundle: true, platform: 'node', metafile: true, write: false });
    assert.deepEqual(
      Object.keys(metafile.inputs).filter((path) => SERVER_CODE.test(path)),
      [],
    );
  });

  await run(dir, ['npm', 'install', pinned('@types/node'), 'ioredis@5']);
  await check('single-file bundles run, as CommonJS and as ESM', () => checkBundles(dir, elsewhere));
  await check('NodeNext types pass with ioredis 5, and with no Express or Hono types', async () => {
    await writeFile(join(dir, 'typed.cts'), await readFile(join(dir, 'typed.mts')));
    await typeCheck(dir, 'typed.mts', 'typed.cts');
  });
  await check('NodeNext types pass for Express', async () => {
    await run(dir, ['npm', 'install', pinned('@types/express')]);
    await typeCheck(dir, 'typed-express.mts');
  });
}
