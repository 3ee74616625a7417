import { fork } from 'node:child_process';
import { endWithThisProcess } from '../../server/dev-redis/watchdog.js';
import type { Reply } from './worker.js';

export type AnyMethods = Record<string, (...args: never[]) => unknown>;

export interface WorkerOptions {
  env?: NodeJS.ProcessEnv;
  execArgv?: string[];
}

/**
 * Runs a file that calls `serve()` from ./worker.js in a process of its own, and resolves once it has.
 * `args` is any JSON value, which the worker reads with `workerArgs()`. `atEnd` is given the way to kill it.
 */
export async function forkWorker<Methods extends AnyMethods = AnyMethods>(
  file: string,
  args: unknown,
  options: WorkerOptions & { atEnd(end: () => Promise<void>): void },
) {
  const child = fork(file, [JSON.stringify(args)], {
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
  options.atEnd(async () => {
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
