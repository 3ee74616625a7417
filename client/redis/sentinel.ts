// Sentinel: finding the current master, and noticing when another takes its place.
import { isIP } from 'node:net';
import { Redis, type RedisOptions, type SentinelAddress, SentinelConnector } from 'ioredis';
import type { Connection } from './connection.js';
import { tlsFor } from './tls.js';
import type { Address } from './url.js';

/** The bounds of the time that one sentinel has to accept a connection and answer, before the next is asked. */
const MIN_PATIENCE_MS = 1000;
const MAX_PATIENCE_MS = 5000;
const MAX_RECONNECT_MS = 10_000;

/** The parts of ioredis's connector that are extended here. Its types keep them private. */
interface IoredisConnector {
  readonly options: RedisOptions;
  connectToSentinel(sentinel: Partial<SentinelAddress>, options?: RedisOptions): Redis;
  resolveMaster(sentinel: Redis): Promise<Address | null>;
  disconnect(): void;
}

/** Finds the master as ioredis does, but with a TLS server name for each host, and stops at once when it is closed. */
class MasterFinder extends (SentinelConnector as unknown as new (options: unknown) => IoredisConnector) {
  #asking: Redis | undefined;

  override connectToSentinel(sentinel: Partial<SentinelAddress>): Redis {
    this.#asking = super.connectToSentinel(sentinel, optionsForSentinel(sentinel, this.options));
    return this.#asking;
  }

  /** ioredis opens the socket with what this returns as its options. */
  override async resolveMaster(sentinel: Redis): Promise<Address | null> {
    // The command fails with only "Connection is closed". The error before it has the cause, such as a bad certificate.
    const failure = new Promise<never>((_, reject) => sentinel.once('error', reject));
    const master = await Promise.race([failure, super.resolveMaster(sentinel)]);
    return master && { ...master, ...tlsFor(this.options.tls, knownAs(master.host, this.options)) };
  }

  override disconnect(): void {
    if (this.#asking?.status !== 'end') this.#asking?.disconnect();
    super.disconnect();
  }
}

/** What is added to the settings of a connection whose master is found through Sentinel. */
export function sentinelOptions(options: RedisOptions, timeoutMs: number): RedisOptions {
  return {
    Connector: options.Connector ?? (MasterFinder as unknown as RedisOptions['Connector']),
    sentinelCommandTimeout: Math.min(Math.max(MIN_PATIENCE_MS, 2 * timeoutMs), MAX_PATIENCE_MS),
    tls: tlsFor(options.tls, []),
    sentinelTLS: tlsFor(options.sentinelTLS, []),
  };
}

/** The settings of a connection to one sentinel. */
function optionsForSentinel(
  { host = 'localhost', port, family }: Partial<SentinelAddress>,
  options: RedisOptions,
): RedisOptions {
  return {
    host,
    port: port || 26379,
    family: family ?? options.family,
    username: options.sentinelUsername,
    password: options.sentinelPassword,
    tls: tlsFor(options.sentinelTLS, knownAs(host, options)),
    protocol: 2,
    enableReadyCheck: false,
    disableClientInfo: true,
    disconnectTimeout: 50,
  };
}

/** Sentinels usually announce addresses, while a certificate may name only a host that the user gave. */
function knownAs(host: string, { sentinels }: RedisOptions): string[] {
  return [host, ...(sentinels ?? []).flatMap(({ host: given }) => (given && !isIP(given) ? [given] : []))];
}

const retryStrategy = (attempt: number): number =>
  Math.min(500 * 2 ** attempt, MAX_RECONNECT_MS) * (0.5 + Math.random() / 2);

/**
 * Hangs up when a sentinel announces a master other than the one that `connection` leads to. Without that, writes go
 * on to a demoted master for seconds, and are lost. ioredis's own detector also drops a connection to the new master,
 * which a client often finds before the announcement: a second outage for nothing.
 */
export function watchSentinels(connection: Connection): void {
  const { client } = connection;
  if (!client.options.sentinels) return;
  let listeners: Redis[] = [];

  const hear = (_channel: string, message: string): void => {
    const [, master, host, port] = /^(.*) \S+ \S+ (\S+) (\d+)$/.exec(message) ?? [];
    const { remoteAddress, remotePort } = client.stream;
    if (master === client.options.name && (host !== remoteAddress || Number(port) !== remotePort)) connection.hangUp();
  };
  const listen = (): void => {
    listeners = (client.options.sentinels ?? []).map((sentinel) => {
      const patience = { retryStrategy, maxRetriesPerRequest: null };
      const listener = new Redis({ ...optionsForSentinel(sentinel, client.options), ...patience });
      // One sentinel that answers is enough.
      listener.on('error', () => {}).on('message', hear);
      listener.subscribe('+switch-master').catch(() => {});
      return listener;
    });
  };
  const stop = (): void => {
    for (const listener of listeners.splice(0)) listener.disconnect();
  };
  connection.on('ready', listen).on('close', stop).on('end', stop);
}
