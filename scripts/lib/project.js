// Runs before the npm dependencies exist, so it imports only Node's own modules.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));

export const readJson = (path) => JSON.parse(readFileSync(join(root, path), 'utf8'));

/** Renames the file into place, so that a test run starting meanwhile never reads half of it. */
export function writeAtomically(path, text) {
  const draft = join(root, `${path}.${process.pid}`);
  writeFileSync(draft, text);
  renameSync(draft, join(root, path));
}

/** Exits with the command's status if it fails. Its output goes to stderr, which keeps `npm pack --json` clean. */
function run(program, args, dir = '.') {
  const { status, error } = spawnSync(program, args, { cwd: join(root, dir), stdio: ['ignore', 2, 2] });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}

export function runNode(script, ...args) {
  run(process.execPath, [script, ...args]);
}

/** Runs `npm ci` in `dir` when a dependency is absent, or is not the version in the lock file. */
export function installDependencies(dir = '.') {
  const { dependencies, devDependencies } = readJson(`${dir}/package.json`);
  const { packages } = readJson(`${dir}/package-lock.json`);
  const isCurrent = (name) => {
    const manifest = `${dir}/node_modules/${name}/package.json`;
    return existsSync(join(root, manifest)) && readJson(manifest).version === packages[`node_modules/${name}`]?.version;
  };
  if (Object.keys({ ...dependencies, ...devDependencies }).every(isCurrent)) return;

  console.error('Installing npm dependencies.');
  run('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'], dir);
}

/** Writes the git-ignored `*.generated.ts` modules. */
export function generate() {
  runNode('scripts/build-lua.js');
  runNode('scripts/build-dashboard.js');
}
