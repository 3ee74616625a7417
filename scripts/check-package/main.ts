// Usage: npm run check:package [-- PART...]
// Installs the committed HEAD outside the checkout, as users would, and uses it.
import { symlink } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { startThrowawayRedis } from '../../server/dev-redis/index.js';
import { root } from '../lib/project.js';
import { checkBundles, checkFormats, checkTypes, checkWithoutPeers, PEERS } from './consumers.js';
import { checkEndToEnd } from './end-to-end.js';
import { checkNestjs } from './nestjs.js';
import { checkNext } from './next.js';
import { atOurVersion, install, scratch } from './project.js';
import { check, run } from './run.js';
import { checkRuntimes } from './runtimes.js';
import { checkTestRunners } from './test-runners.js';

const clone = join(scratch, 'clone');
const gitUrl = `git+${pathToFileURL(clone)}`;
const tool = (name: string): string => join(root, 'node_modules/.bin', name);

/** Several parts need the same thing, which is made when the first of them asks. */
function lazy<Value>(make: () => Promise<Value>): () => Promise<Value> {
  let made: Promise<Value> | undefined;
  return () => (made ??= make());
}

/** It is built with the checkout's tools. The `git` part proves that a clone can install its own. */
const tarball = lazy(async () => {
  await symlink(join(root, 'node_modules'), join(clone, 'node_modules'));
  const [{ filename }] = JSON.parse(await run(clone, ['npm', 'pack', '--json', '--pack-destination', scratch]));
  return join(scratch, filename);
});

const withoutPeers = lazy(async () =>
  install('without-peers', await tarball(), atOurVersion('@types/node'), 'ioredis@5'),
);

const withPeers = lazy(async () => {
  const ours = ['@types/node', '@opentelemetry/sdk-trace-node', ...PEERS].map(atOurVersion);
  const tools = ['typescript@5', 'jest@30', '@sinonjs/fake-timers@15', 'ioredis@5'];
  return install('with-peers', await tarball(), ...ours, ...tools);
});

async function withRedis(work: (url: string) => Promise<void>): Promise<void> {
  const redis = await startThrowawayRedis();
  await work(redis.url).finally(() => redis.stop());
}

/** The slowest come first, so that none is left to run alone at the end. */
const PARTS: Record<string, () => Promise<void>> = {
  git: async () => checkEndToEnd(await install('from-git', gitUrl)),
  nestjs: async () => checkNestjs(await tarball()),
  next: () => withRedis(async (redis) => checkNext(await tarball(), redis)),
  runtimes: () => withRedis(async (redis) => checkRuntimes(await tarball(), redis)),
  types: async () => checkTypes(await withPeers()),
  'test-runners': () => withRedis(async (redis) => checkTestRunners(await withPeers(), redis)),
  async tarball() {
    const [file, dir] = [await tarball(), await withoutPeers()];
    await check('publint', () => run(scratch, [tool('publint'), '--strict', file]));
    await check('are the types wrong', () => run(scratch, [tool('attw'), file]));
    await check('SDK, server, sidecar, CLI and dashboard, from the tarball', () => checkEndToEnd(dir));
    await withRedis((redis) => checkWithoutPeers(dir, redis));
  },
  formats: () => withRedis(async (redis) => checkFormats(await withPeers(), redis)),
  bundles: () => withRedis(async (redis) => checkBundles(await withPeers(), redis)),
};

const asked = process.argv.slice(2);
const unknown = asked.find((name) => !Object.hasOwn(PARTS, name));
if (unknown !== undefined) {
  console.error(`There is no part ${JSON.stringify(unknown)}. The parts are: ${Object.keys(PARTS).join(', ')}`);
  process.exit(1);
}

await run(scratch, ['git', 'clone', '--quiet', root, clone]);
console.log(
  `Checking commit ${(await run(clone, ['git', 'rev-parse', '--short', 'HEAD'])).trim()} on Node ${process.version}`,
);
// Next.js is slow to install and build, so it runs only when it is named.
const queue = Object.entries(PARTS)
  .filter(([name]) => (asked.length === 0 ? name !== 'next' : asked.includes(name)))
  .values();
await Promise.all(
  Array.from({ length: availableParallelism() }, async () => {
    for (const [name, part] of queue) await check(`the part "${name}" ran to its end`, part);
  }),
);
