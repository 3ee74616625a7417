import { setMaxListeners } from 'node:events';
import type { RedisOptions } from 'ioredis';

type TlsOptions = Pick<RedisOptions, 'tls' | 'sentinelTLS'>;

/**
 * A TLS socket can emit several errors. ioredis hears only the first, so the next would end the process, and it opens
 * sockets that no caller can reach. Node listens for the errors of a socket with an abort signal for the whole of its
 * life, so each gets one that never fires.
 */
export function guardedTls({ tls, sentinelTLS }: TlsOptions): TlsOptions {
  const { signal } = new AbortController();
  setMaxListeners(0, signal);
  // A string names one of ioredis's TLS profiles.
  const guard = (settings: object | string | undefined): object | undefined =>
    settings ? { ...(typeof settings === 'string' ? { profile: settings } : settings), signal } : undefined;
  return { tls: guard(tls), sentinelTLS: guard(sentinelTLS) };
}
