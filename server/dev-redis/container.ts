// Runs Redis in Docker, for a machine that has an engine and no server program.
import { randomBytes } from 'node:crypto';
import { isIPv6 } from 'node:net';
import { run } from './install.js';

interface Testcontainers {
  RedisContainer: typeof import('@testcontainers/redis').RedisContainer;
  /** Where the engine's published ports are reached. */
  host: string;
}

const IMAGE = 'redis:8-alpine';
const ENGINE_TIMEOUT_MS = 10_000;
const LOOPBACK = ['localhost', '127.0.0.1'];

export function hasDockerEngine(): Promise<boolean> {
  return run('docker', ['info'], ENGINE_TIMEOUT_MS).then(
    () => true,
    () => false,
  );
}

/** Testcontainers, when a Docker engine answers. It is a development dependency, so it may well be absent. */
export async function loadTestcontainers(): Promise<Testcontainers | undefined> {
  if (!(await hasDockerEngine())) return undefined;
  try {
    const { RedisContainer } = await import('@testcontainers/redis');
    const { getContainerRuntimeClient } = await import('testcontainers');
    return { RedisContainer, host: (await getContainerRuntimeClient()).info.containerRuntime.host };
  } catch {
    return undefined;
  }
}

/** Testcontainers' reaper removes the container if this process dies. Without `port`, Docker picks one. */
export async function startContainer(
  { RedisContainer, host }: Testcontainers,
  { args, dataDir, port }: { args: readonly string[]; dataDir?: string | undefined; port?: number | undefined },
): Promise<{ url: string; stop(): Promise<void> }> {
  // Another host's loopback is out of reach. There Redis is published on every interface, and so gets a password.
  const password = LOOPBACK.includes(host) ? undefined : randomBytes(18).toString('hex');
  const binding = password ? { HostPort: '0' } : { HostIp: '127.0.0.1', HostPort: String(port ?? 0) };
  class PublishedRedis extends RedisContainer {
    protected override async beforeContainerCreated(): Promise<void> {
      this.hostConfig.PortBindings = { '6379/tcp': [binding] };
    }
  }

  const auth = password ? ['--requirepass', password] : [];
  const container = new PublishedRedis(IMAGE).withCommand(['redis-server', '--save', '', ...auth, ...args]);
  if (dataDir) {
    container.withBindMounts([{ source: dataDir, target: '/data' }]);
    // Otherwise the image hands the folder to a user of its own.
    if (process.getuid) container.withUser(`${process.getuid()}:${process.getgid?.()}`);
  }
  const started = await container.start();
  return {
    url: `redis://${password ? `:${password}@` : ''}${isIPv6(host) ? `[${host}]` : host}:${started.getPort()}`,
    stop: async () => void (await started.stop({ timeout: ENGINE_TIMEOUT_MS })),
  };
}
