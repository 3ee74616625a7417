import { run } from './install.js';

type RedisModule = typeof import('@testcontainers/redis');

const IMAGE = 'redis:8-alpine';
const ENGINE_TIMEOUT_MS = 10_000;

/** Testcontainers, when a Docker engine answers. It is a development dependency, so it may well be absent. */
export async function loadTestcontainers(): Promise<RedisModule | undefined> {
  try {
    await run('docker', ['info'], ENGINE_TIMEOUT_MS);
    return await import('@testcontainers/redis');
  } catch {
    return undefined;
  }
}

/** Testcontainers' reaper removes the container if this process dies. Without `port`, Docker picks one. */
export async function startContainer(
  { RedisContainer }: RedisModule,
  { args, dataDir, port }: { args: readonly string[]; dataDir?: string | undefined; port?: number | undefined },
): Promise<{ url: string; stop(): Promise<void> }> {
  // Testcontainers publishes on every interface, and this Redis has no password.
  class LoopbackRedis extends RedisContainer {
    protected override async beforeContainerCreated(): Promise<void> {
      this.hostConfig.PortBindings = { '6379/tcp': [{ HostIp: '127.0.0.1', HostPort: String(port ?? 0) }] };
    }
  }

  const container = new LoopbackRedis(IMAGE).withCommand(['redis-server', '--save', '', ...args]);
  if (dataDir) {
    container.withBindMounts([{ source: dataDir, target: '/data' }]);
    // Otherwise the image hands the folder to a user of its own.
    if (process.getuid) container.withUser(`${process.getuid()}:${process.getgid?.()}`);
  }
  const started = await container.start();
  return {
    url: `redis://127.0.0.1:${started.getPort()}`,
    stop: async () => void (await started.stop({ timeout: ENGINE_TIMEOUT_MS })),
  };
}
