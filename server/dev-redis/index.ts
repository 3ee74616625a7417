// A Redis for `serve --dev`, tests and the demo: a server program if the machine has one, else Docker, else an install.
import { mkdir, mkdtemp, realpath, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loadTestcontainers, startContainer } from './container.js';
import { ignoreInGit } from './install.js';
import { launchRedis, PortTakenError } from './launch.js';
import { lockDataDir, REDIS_PID_FILE } from './lock.js';
import { existingServer, type ObtainOptions, obtainServer, sayOnStderr } from './obtain.js';
import { freePort } from './port.js';

export interface DevRedis {
  readonly url: string;
  /** The server's process, unless it runs in a container. */
  readonly pid?: number;
  /** Resolves once the server has exited. Calling it again is harmless. */
  stop(): Promise<void>;
}

export interface DevRedisOptions extends ObtainOptions {
  dataDir: string;
  /** Used when it is free, so that the URL stays the same across restarts. Default 7421. */
  port?: number | undefined;
}

interface ServerSettings {
  dir: string;
  port: number;
  args: readonly string[];
  disposable: boolean;
}

const DEFAULT_PORT = 7421;
const PORT_ATTEMPTS = 5;
const DURABLE_ARGS = ['--appendonly', 'yes', '--maxmemory-policy', 'noeviction'];

/** A Redis on loopback that keeps its data in `dataDir` across restarts, and stops when this process does. */
export async function startDevRedis(options: DevRedisOptions): Promise<DevRedis> {
  // A folder that already exists may be the user's own, so only a new one is hidden from git.
  if (await mkdir(options.dataDir, { recursive: true })) await ignoreInGit(options.dataDir);
  const dir = await realpath(options.dataDir);
  const unlock = await lockDataDir(dir);
  return start(options, { dir, port: options.port ?? DEFAULT_PORT, args: DURABLE_ARGS, disposable: false }, unlock);
}

/** An empty Redis on a free loopback port, of which nothing remains once it, or this process, stops. */
export async function startThrowawayRedis(
  options: ObtainOptions & { args?: readonly string[] } = {},
): Promise<DevRedis> {
  const dir = await mkdtemp(join(tmpdir(), 'switchgear-redis-'));
  const removeDir = (): Promise<void> => rm(dir, { recursive: true, force: true });
  return start(options, { dir, port: 0, args: options.args ?? [], disposable: true }, removeDir);
}

async function start(options: ObtainOptions, settings: ServerSettings, cleanUp: () => unknown): Promise<DevRedis> {
  try {
    const server = await startAnywhere(options, settings);
    let stopped: Promise<void> | undefined;
    return { ...server, stop: () => (stopped ??= server.stop().finally(cleanUp)) };
  } catch (error) {
    await cleanUp();
    throw error;
  }
}

async function startAnywhere(options: ObtainOptions, settings: ServerSettings): Promise<DevRedis> {
  const testcontainers = existingServer(options) ? undefined : await loadTestcontainers();
  if (!testcontainers) return startProcess(await obtainServer(options), settings);

  (options.say ?? sayOnStderr)('No Redis found. Starting one in Docker.');
  const { args, dir, port, disposable } = settings;
  return startContainer(testcontainers, disposable ? { args } : { args, dataDir: dir, port: await freePort(port) });
}

async function startProcess(binary: string, settings: ServerSettings): Promise<DevRedis> {
  const args = ['--pidfile', join(settings.dir, REDIS_PID_FILE), ...settings.args];
  for (let attempt = 1; ; attempt++) {
    const port = await freePort(settings.port);
    try {
      const server = await launchRedis({ ...settings, binary, port, args });
      const signal = settings.disposable ? 'SIGKILL' : 'SIGTERM';
      return { url: `redis://127.0.0.1:${port}`, pid: server.pid, stop: () => server.end(signal) };
    } catch (error) {
      if (!(error instanceof PortTakenError) || attempt === PORT_ATTEMPTS) throw error;
    }
  }
}
