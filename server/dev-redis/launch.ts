// Runs one Redis process, and waits until it is ready.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { endWithThisProcess } from './watchdog.js';

export interface LaunchOptions {
  /** The path of `redis-server` or `valkey-server`. */
  binary: string;
  port: number;
  dir: string;
  /** Later arguments win, so these override the loopback address and the lack of persistence. */
  args?: readonly string[] | undefined;
  configFile?: string | undefined;
  /** Nothing in `dir` matters: if this process dies, the server is killed outright and `dir` is removed. */
  disposable?: boolean | undefined;
}

export interface RedisProcess {
  readonly pid: number;
  signal(signal: NodeJS.Signals): void;
  /** Sends the signal, wakes the server in case it is frozen, and waits for it to exit. */
  end(signal: 'SIGTERM' | 'SIGKILL'): Promise<void>;
}

/** Something else is listening on the port, so another port may work. */
export class PortTakenError extends Error {}

const READY = /Ready to accept connections|Sentinel ID is/;
const LOG_LINES_KEPT = 8;

/** Starts a server on loopback that cannot outlive this process, and resolves once it accepts connections. */
export function launchRedis(options: LaunchOptions): Promise<RedisProcess> {
  const { binary, port, dir, args = [], configFile, disposable } = options;
  const defaults = ['--port', String(port), '--bind', '127.0.0.1', '--dir', dir, '--save', ''];
  // Detached, so that Ctrl-C reaches only its owner, which may still need Redis in order to shut down.
  const child = spawn(binary, [...(configFile ? [configFile] : []), ...defaults, ...args], {
    cwd: dir,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const exited = new Promise((resolve) => child.once('close', resolve));

  return new Promise((resolve, reject) => {
    child.once('error', (cause) => reject(new Error(`Could not run ${binary}: ${cause.message}`, { cause })));
    const { pid } = child;
    if (pid === undefined) return;
    endWithThisProcess(child, disposable ? { signal: 'SIGKILL', removeDir: dir } : { signal: 'SIGTERM' });

    const server: RedisProcess = {
      pid,
      signal: (signal) => void child.kill(signal),
      async end(signal) {
        child.kill(signal);
        child.kill('SIGCONT');
        await exited;
      },
    };
    const log: string[] = [];
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) => {
        if (READY.test(line)) resolve(server);
        if (log.push(line) > LOG_LINES_KEPT) log.shift();
      });
    }
    void exited.then(() => {
      const message = `${binary} stopped before it was ready:\n${log.join('\n')}`;
      reject(/Address (already )?in use/.test(message) ? new PortTakenError(message) : new Error(message));
    });
  });
}
