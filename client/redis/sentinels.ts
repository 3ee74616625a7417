import { Redis } from 'ioredis';
import type { Connection } from './connection.js';
import { optionsForSentinel } from './sentinel-connector.js';

const SWITCH = '+switch-master';
const MAX_RECONNECT_MS = 10_000;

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
      listener.subscribe(SWITCH).catch(() => {});
      return listener;
    });
  };
  const stop = (): void => {
    for (const listener of listeners.splice(0)) listener.disconnect();
  };
  connection.on('ready', listen).on('close', stop).on('end', stop);
}
