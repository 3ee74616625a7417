// Loads, bundles and compiles the package in every supported way. Each function takes a project that has it installed.
import assert from 'node:assert/strict';
import { copyFile, mkdir, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { build } from 'esbuild';
import { readJson, root } from '../lib/project.js';
import { scratch } from './project.js';
import { check, run } from './run.js';

const { exports, peerDependencies } = readJson('package.json');
export const PEERS = Object.keys(peerDependencies);
export const ENTRY_POINTS = Object.keys(exports)
  .filter((path) => path !== './package.json')
  .map((path) => `switchgear${path.slice(1)}`);
/** These must load in a project that has none of the optional peers. */
const STANDALONE = [
  'switchgear',
  'switchgear/admin',
  'switchgear/fastify',
  'switchgear/express',
  'switchgear/web',
  'switchgear/upstream',
];
const SERVER_CODE =
  /node_modules\/(@?fastify|@nestjs|@opentelemetry|pino|prom-client|commander|switchgear\/dist\/server)\//;

/** ioredis is CommonJS, and esbuild leaves its calls to require() for an ESM bundle to supply. The manual shows this. */
const BANNER = "const require = process.getBuiltinModule('module').createRequire(import.meta.url);";

/** Source that loads entry points, and fails if one exports nothing. */
function sourceThatLoads(entryPoints: string[], format: 'module' | 'commonjs'): string {
  const use = (entry: string, name: string): string => `
    ${format === 'module' ? `import * as ${name} from '${entry}'` : `const ${name} = require('${entry}')`};
    if (Object.keys(${name}).length === 0) throw new Error('${entry} is empty');\n`;
  return entryPoints.map((entry, index) => use(entry, `entry${index}`)).join('');
}

/** Older versions of Node, and Jest, cannot require() an ES module, so a dependency that needs it is an error here. */
async function load(dir: string, entryPoints: string[]): Promise<void> {
  for (const format of ['module', 'commonjs'] as const) {
    const flags = ['--no-experimental-require-module', `--input-type=${format}`];
    await run(dir, ['node', ...flags, '-e', sourceThatLoads(entryPoints, format)]);
  }
}

function typeCheck(dir: string, tsc: string, options: string): Promise<string> {
  return run(dir, [tsc, ...`--noEmit --strict --target es2022 --types node ${options}`.split(' ')]);
}

const OUR_TSC = join(root, 'node_modules/.bin/tsc');

export async function checkWithoutPeers(dir: string, redis: string): Promise<void> {
  await check('the SDK and the HTTP adapters load with no optional peer', () => load(dir, STANDALONE));
  await check('their types pass with ioredis 5, and with no Express or Hono types', () =>
    typeCheck(dir, OUR_TSC, '--module nodenext typed.mts'),
  );
  await check('an ioredis 5 client works', () => run(dir, ['node', 'own-client.js', redis]));
  await check('importing switchgear loads no optional peer, Fastify, pino or server code', async () => {
    const stdin = { contents: "export * from 'switchgear';", resolveDir: dir };
    const { metafile } = await build({ stdin, bundle: true, platform: 'node', metafile: true, write: false });
    assert.deepEqual(
      Object.keys(metafile.inputs).filter((path) => SERVER_CODE.test(path)),
      [],
    );
  });
}

export async function checkFormats(dir: string, redis: string): Promise<void> {
  await check('every entry point loads from ESM and from CommonJS', () => load(dir, ENTRY_POINTS));
  await check('the two formats understand each other', () => run(dir, ['node', 'two-copies.js']));
  await check('either format reports to OpenTelemetry', () => run(dir, ['node', 'tracing.js', redis]));
}

/** The bundles run beside the optional peers alone, so any other module that a bundle lacks is an error. */
export async function checkBundles(dir: string, redis: string): Promise<void> {
  const outside = join(scratch, 'bundles');
  for (const peer of PEERS) {
    const link = join(outside, 'node_modules', peer);
    await mkdir(dirname(link), { recursive: true });
    await symlink(join(dir, 'node_modules', peer), link);
  }
  // Both bundles take from one limit of 1, so the second is refused.
  for (const [format, contents, allowed] of [
    ['cjs', `${sourceThatLoads(ENTRY_POINTS, 'commonjs')}require('./one-request.js');`, true],
    ['esm', `${sourceThatLoads(ENTRY_POINTS, 'module')}import './one-request.js';`, false],
  ] as const) {
    await check(`a minified esbuild bundle runs as ${format}`, async () => {
      const outfile = join(outside, format === 'cjs' ? 'bundle.cjs' : 'bundle.mjs');
      const banner = { js: format === 'esm' ? BANNER : '' };
      const stdin = { contents, resolveDir: dir };
      await build({ stdin, bundle: true, minify: true, platform: 'node', external: PEERS, format, outfile, banner });
      assert.deepEqual(JSON.parse(await run(outside, ['node', outfile, redis])), { allowed, payment: 'paid' });
    });
  }
}

/** The project has TypeScript 5, which under `module: commonjs` does not read `exports`. No library's types are skipped. */
export async function checkTypes(dir: string): Promise<void> {
  await writeFile(join(dir, 'all.mts'), sourceThatLoads(ENTRY_POINTS, 'module'));
  const names = ['all', 'typed', 'typed-express'];
  for (const name of names) {
    for (const extension of ['cts', 'ts']) await copyFile(join(dir, `${name}.mts`), join(dir, `${name}.${extension}`));
  }
  const files = (...extensions: string[]): string =>
    extensions.flatMap((extension) => names.map((name) => `${name}.${extension}`)).join(' ');
  const compilers = { 5: join(dir, 'node_modules/.bin/tsc'), 7: OUR_TSC };
  for (const [version, setting, sources] of [
    [5, '--module commonjs --esModuleInterop', files('ts')],
    [5, '--module node16', files('cts', 'mts')],
    [7, '--module commonjs', files('cts')],
    [7, '--module nodenext', files('cts', 'mts')],
    [7, '--module esnext --moduleResolution bundler', files('ts')],
  ] as const) {
    await check(`TypeScript ${version} compiles with ${setting}`, () =>
      typeCheck(dir, compilers[version], `${setting} ${sources}`),
    );
  }
}
