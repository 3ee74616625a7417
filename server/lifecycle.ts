// What the admin server and the sidecar both do as processes: connect to Redis, watch a file, listen, and stop in
// order on a signal.
import type { AddressInfo } from 'node:net';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { FastifyInstance } from 'fastify';
import type { Logger } from 'pino';
import { ConfigError } from '../client/core/errors.js';
import type { Switchgear } from '../client/gear.js';
import { startDevRedis } from './dev-redis/index.js';

const FIRST_CONNECTION_MS = 2000;
const POLL_MS = 500;
/** How long requests under way have to finish, once the server is told to stop. */
const DRAIN_MS = 5000;
const SETTING_NAMES: Record<string, string> = {
  redis: 'REDIS_URL',
  namespace: 'SWITCHGEAR_NAMESPACE',
  timeoutMs: 'SWITCHGEAR_TIMEOUT_MS',
};

/** A step of the shutdown. The steps run last first. */
export type CleanUp = () => Promise<unknown>;

/** Resolves to what `start` gives. The process then runs until SIGTERM or SIGINT, and is left to exit by itself. */
export async function runUntilSignal<T>(logger: Logger, start: (cleanUps: CleanUp[]) => Promise<T>): Promise<T> {
  const cleanUps: CleanUp[] = [];
  const stop = async (): Promise<void> => {
    for (const cleanUp of cleanUps.splice(0).reverse()) {
      await cleanUp().catch((err) => logger.error({ err }, 'A step of the shutdown failed'));
    }
  };
  const started = await start(cleanUps).catch(async (error) => {
    await stop();
    throw inTermsOfSettings(error);
  });
  // These stay in place, since Ctrl-C under npm delivers its signal twice.
  for (const signal of ['SIGTERM', 'SIGINT'] as const) {
    process.on(signal, () => {
      if (cleanUps.length > 0) logger.info({ signal }, 'Shutting down');
      void stop();
    });
  }
  return started;
}

/** Starts the Redis of `--dev`, and resolves to its URL. */
export async function startOwnRedis(cleanUps: CleanUp[]): Promise<string> {
  const own = await startDevRedis({ dataDir: resolve('.switchgear', 'data') });
  cleanUps.push(own.stop);
  return own.url;
}

/** Wrong credentials stop the start. A Redis that is merely down does not. */
export async function awaitFirstConnection(gear: Switchgear): Promise<void> {
  await Promise.race([gear.ready(), sleep(FIRST_CONNECTION_MS, undefined, { ref: false })]);
}

/**
 * Calls `onChange` when what `readFile` gives has changed, and on SIGHUP. `readFile` must never fail.
 * It polls, since a file watcher loses a file that is replaced, as editors and Kubernetes do.
 */
export function watchFile<Content>(
  readFile: () => Content | Promise<Content>,
  initial: Content,
  onChange: (content: Content) => void,
): CleanUp {
  let handled = initial;
  let previous = initial;
  let isStopped = false;
  // Reads follow one another, so that an older text never replaces a newer one.
  let reading = Promise.resolve();
  const read = (isAsked: boolean): void => {
    reading = reading.then(async () => {
      const content = await readFile();
      // Half of a file that is being written may be valid, so a change must be read twice.
      const hasChanged = isDeepStrictEqual(content, previous) && !isDeepStrictEqual(content, handled);
      previous = content;
      if (isStopped || !(isAsked || hasChanged)) return;
      handled = content;
      onChange(content);
    });
  };
  const poll = setInterval(() => read(false), POLL_MS).unref();
  // This stays in place, since without a listener SIGHUP would kill a process that is draining.
  process.on('SIGHUP', () => read(true));
  return async () => {
    isStopped = true;
    clearInterval(poll);
  };
}

/** Resolves to the URL at which this machine reaches it. `portSetting` is what to change if the port is taken. */
export async function listen(app: FastifyInstance, host: string, port: number, portSetting: string): Promise<string> {
  await app.listen({ host, port, listenTextResolver: (address) => `Listening at ${address}` }).catch((error) => {
    if (error.code !== 'EADDRINUSE') throw error;
    const ways = [...new Set([portSetting, '--port'])].join(' or ');
    throw new ConfigError(portSetting, `${port} is in use: choose another with ${ways}`);
  });
  return urlOf(app.server.address() as AddressInfo);
}

/** Stops listening, and lets the requests under way finish. */
export async function drain(app: FastifyInstance, withinMs = DRAIN_MS): Promise<void> {
  // A kept-alive connection turns idle, rather than closing, when its last request is answered.
  const sweeper = setInterval(() => app.server.closeIdleConnections(), 50);
  const deadline = setTimeout(() => app.server.closeAllConnections(), withinMs);
  await app.close().finally(() => {
    clearInterval(sweeper);
    clearTimeout(deadline);
  });
}

function urlOf({ address, family, port }: AddressInfo): string {
  if (address === '0.0.0.0' || address === '::') return `http://127.0.0.1:${port}`;
  return `http://${family === 'IPv6' ? `[${address}]` : address}:${port}`;
}

function inTermsOfSettings(error: unknown): unknown {
  const setting = error instanceof ConfigError && SETTING_NAMES[error.field];
  return setting ? new ConfigError(setting, error.message.slice(error.field.length + 1)) : error;
}
