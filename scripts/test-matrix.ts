// Runs the suite once on each supported server. Arguments go to vitest; SWITCHGEAR_MATRIX=redis-8,valkey picks servers.
import { spawnSync } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { findProgram, SERVER_NAMES } from '../server/dev-redis/find.js';
import { installWithMicromamba, run } from '../server/dev-redis/install.js';

interface Server {
  name: string;
  spec: string;
  /** Matches the output of `--version`. */
  version: RegExp;
}

const SERVERS: Server[] = [
  { name: 'redis-6.2', spec: 'redis-server=6.2', version: /^Redis server v=6\.2\./ },
  { name: 'redis-7', spec: 'redis-server=7', version: /^Redis server v=7\./ },
  { name: 'redis-8', spec: 'redis-server=8', version: /^Redis server v=8\./ },
  { name: 'valkey', spec: 'valkey-server', version: /^Valkey server v=/ },
];

async function findVersion(version: RegExp, searchPath?: string): Promise<string | undefined> {
  for (const name of SERVER_NAMES) {
    const binary = findProgram([name], searchPath);
    if (binary && version.test(await run(binary, ['--version']))) return binary;
  }
  return undefined;
}

/** conda-forge's build, or failing that a server of the same version on PATH. */
async function obtain({ name, spec, version }: Server): Promise<string | undefined> {
  const prefix = resolve('.switchgear/matrix', name);
  const installed = await findVersion(version, join(prefix, 'bin'));
  if (installed) return installed;
  console.log(`Installing ${spec} from conda-forge into ${prefix}.`);
  try {
    await rm(prefix, { recursive: true, force: true });
    return await findVersion(version, await installWithMicromamba(prefix, spec));
  } catch (error) {
    console.error(findProgram(['micromamba']) ? String(error) : 'That needs micromamba on PATH.');
    return findVersion(version);
  }
}

async function test(server: Server): Promise<{ version: string; result: 'passed' | 'FAILED' | 'NOT INSTALLED' }> {
  const binary = await obtain(server);
  if (!binary) return { version: '', result: 'NOT INSTALLED' };
  const version = /v=(\S+)/.exec(await run(binary, ['--version']))?.[1] ?? '';
  console.log(`\n${server.name} (${version})`);
  const { status } = spawnSync(process.execPath, ['node_modules/vitest/vitest.mjs', 'run', ...process.argv.slice(2)], {
    env: { ...process.env, SWITCHGEAR_TEST_SERVER: binary },
    stdio: 'inherit',
  });
  return { version, result: status === 0 ? 'passed' : 'FAILED' };
}

const names = SERVERS.map(({ name }) => name);
const chosen = process.env.SWITCHGEAR_MATRIX?.match(/[^\s,]+/g) ?? names;
const unknown = chosen.find((name) => !names.includes(name));
if (unknown) {
  console.error(`SWITCHGEAR_MATRIX names "${unknown}", which is none of ${names.join(', ')}.`);
  process.exit(2);
}

const summary: string[] = [];
for (const server of SERVERS.filter(({ name }) => chosen.includes(name))) {
  const { version, result } = await test(server);
  summary.push(`${server.name.padEnd(12)}${version.padEnd(10)}${result}`);
  if (result !== 'passed') process.exitCode = 1;
}
console.log(`\n${summary.join('\n')}`);
