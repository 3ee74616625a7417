import { Redis } from 'ioredis';

const SWITCH = '+switch-master';
const RECONNECT_MS = 1000;

/**
 * Calls `leave` when a sentinel announces a master other than the one that `client` is connected to. Without that,
 * writes go on to a demoted master for seconds, and are lost. ioredis's own detector also drops a connection to the
 * new master, which a client often finds before the announcement: a second outage for nothing.
 */
export function watchSentinels(client: Redis, leave: () => void): void {
  const { sentinels, name, sentinelUsername, sentinelPassword, sentinelTLS } = client.options;
  if (!sentinels) return;
  const hear = (_channel: string, message: string): void => {
    const [, master, host, port] = /^(.*) \S+ \S+ (\S+) (\d+)$/.exec(message) ?? [];
    const { remoteAddress, remotePort } = client.stream;
    if (master === name && (host !== remoteAddress || Number(port) !== remotePort)) leave();
  };

  client.on('ready', () => {
    const listeners = sentinels.map(({ host, port = 26379 }) => {
      const access = { host, port, username: sentinelUsername, password: sentinelPassword, tls: sentinelTLS };
      const patience = { retryStrategy: () => RECONNECT_MS, maxRetriesPerRequest: null, disconnectTimeout: 50 };
      const listener = new Redis({ ...access, ...patience, protocol: 2, enableReadyCheck: false });
      // One sentinel that answers is enough.
      listener.on('error', () => {}).on('message', hear);
      listener.subscribe(SWITCH).catch(() => {});
      return listener;
    });
    client.once('close', () => {
      for (const listener of listeners) listener.disconnect();
    });
  });
}
