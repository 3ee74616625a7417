import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { atTestEnd } from './concurrent.js';
import { type AnyMethods, forkWorker, type WorkerOptions } from './fork.js';
import { runDir } from './redis.js';

const bundles = new Map<string, Promise<string>>();

/** Bundles a TypeScript entry point once, since one file starts several times sooner than a tree of modules. */
export function bundle(entry: URL) {
  const bundled = bundles.get(entry.href) ?? bundleNow(fileURLToPath(entry));
  bundles.set(entry.href, bundled);
  return bundled;
}

async function bundleNow(entry: string) {
  const name = `${basename(entry, '.ts')}-${randomUUID()}`;
  await build({
    entryPoints: [entry],
    outdir: runDir(),
    entryNames: name,
    chunkNames: `${name}-[hash]`,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    // Most of the CLI's commands never load the server, and need not parse it.
    splitting: true,
    platform: 'node',
    format: 'esm',
    target: 'node20',
    tsconfig: fileURLToPath(new URL('../../tsconfig.json', import.meta.url)),
    // These read their own files at run time, or hold native code.
    external: ['pino', '@fastify/swagger', 'testcontainers', '@testcontainers/*', 'esbuild', 'vitest'],
    banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
  });
  return join(runDir(), `${name}.mjs`);
}

/** `forkWorker` for a TypeScript file. The process is killed when the test ends. */
export async function spawnWorker<Methods extends AnyMethods = AnyMethods>(
  entry: URL,
  args: unknown = null,
  options: WorkerOptions = {},
) {
  return forkWorker<Methods>(await bundle(entry), args, { ...options, atEnd: atTestEnd });
}

/** False for a zombie too, since an orphan may wait long to be reaped in a container. */
export function isRunning(pid: number) {
  const { stdout, error } = spawnSync('/bin/ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' });
  if (error) throw error;
  return /^[^Z]/.test(stdout.trim());
}
