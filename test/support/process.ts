import { fork, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { onTestFinished } from 'vitest';
import { endWithThisProcess } from '../../server/dev-redis/watchdog.js';
import { runDir } from './redis.js';
import type { Reply } from './worker.js';

type AnyMethods = Record<string, (...args: never[]) => unknown>;

const bundles = new Map<string, Promise<string>>();

/** Bundles a TypeScript entry point once, since one file starts several times sooner than a tree of modules. */
export function bundle(entry: URL) {
  const bundled = bundles.get(entry.href) ?? bundleNow(fileURLToPath(entry));
  bundles.set(entry.href, bundled);
  return bundled;
}

async function bundleNow(entry: string) {
  const outfile = join(runDir(), `${basename(entry, '.ts')}-${randomUUID()}.mjs`);
  await build({
    entryPoints: [entry],
    outfile,
    bundle: true,
    platform: 'node',
    format: 'esm',
    target: 'node20',
    tsconfig: fileURLToPath(new URL('../../tsconfig.json', import.meta.url)),
    // These read their own files at run time, or hold native code.
    external: ['pino', '@fastify/swagger', 'testcontainers', '@testcontainers/*', 'esbuild', 'vitest'],
    banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
  });
  return outfile;
}

/**
 * Runs a file that calls `serve()` from ./worker.js in a process of its own, and resolves once it has.
 * `args` is any JSON value, which the worker reads with `workerArgs()`. The process is killed when the test ends.
 */
export async function spawnWorker<Methods extends AnyMethods = AnyMethods>(
  entry: URL,
  args: unknown = null,
  options: { env?: NodeJS.ProcessEnv; execArgv?: string[] } = {},
) {
  const child = fork(await bundle(entry), [JSON.stringify(args)], {
    env: { ...process.env, ...options.env },
    execArgv: options.execArgv ?? [],
    serialization: 'advanced',
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
  });
  endWithThisProcess(child, { signal: 'SIGKILL' });

  let output = '';
  const drained = [child.stdout, child.stderr].map((stream) => {
    stream?.setEncoding('utf8').on('data', (text) => {
      output += text;
    });
    return new Promise((resolve) => stream?.once('close', resolve));
  });
  // Node emits no 'close' for a child whose parent disconnected from it.
  const exited = new Promise<{ code: number | null; signal: NodeJS.Signals | null }>((resolve) =>
    child.once('exit', (code, signal) => Promise.all(drained).then(() => resolve({ code, signal }))),
  );
  const kill = (signal: NodeJS.Signals = 'SIGKILL') => void child.kill(signal);
  onTestFinished(async () => {
    kill();
    await exited;
  });

  const died = exited.then(({ code, signal }) => {
    throw new Error(`The worker exited with ${signal ?? code}\n${output}`);
  });
  const waiting = new Map<number, (reply: Reply) => void>();
  const replyTo = (id: number) => Promise.race([new Promise<Reply>((resolve) => waiting.set(id, resolve)), died]);
  let lastId = 0;
  child.on('message', (reply: Reply) => waiting.get('id' in reply ? reply.id : 0)?.(reply));
  await replyTo(0);

  return {
    pid: child.pid as number,
    exited,
    /** Standard output and standard error so far. */
    get output() {
      return output;
    },
    /** Sends a signal, SIGKILL by default. */
    kill,
    /** Drops the link to the worker, which then exits as soon as nothing else keeps it alive. */
    disconnect: () => child.disconnect(),
    /** Rejects with the method's error, own fields included, or when the worker dies first. */
    call<Name extends keyof Methods & string>(method: Name, ...values: Parameters<Methods[Name]>) {
      const id = ++lastId;
      child.send({ id, method, args: values }, () => {});
      const result = replyTo(id).then((reply) => {
        if ('error' in reply) throw Object.assign(new Error(), reply.error);
        return 'value' in reply ? reply.value : undefined;
      });
      // A call left pending on a worker that the test kills is no failure.
      result.catch(() => {});
      return result as Promise<Awaited<ReturnType<Methods[Name]>>>;
    },
  };
}

/** False for a zombie too, since an orphan may wait long to be reaped in a container. */
export function isRunning(pid: number) {
  const { stdout, error } = spawnSync('/bin/ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' });
  if (error) throw error;
  return /^[^Z]/.test(stdout.trim());
}
