// TLS settings, for every kind of connection: to a primary, a Cluster's node or a sentinel.
import { setMaxListeners } from 'node:events';
import { isIP } from 'node:net';
import { type ConnectionOptions, checkServerIdentity } from 'node:tls';

/**
 * The TLS settings for one connection, if it has any. `hosts` are the names and addresses that its server is known by.
 * The first name among them is sent as SNI, and the certificate must match one of them. A `servername` that the user
 * set replaces both. A string names one of ioredis's TLS profiles.
 */
export function tlsFor(
  given: ConnectionOptions | string | undefined,
  hosts: readonly string[],
): ConnectionOptions | undefined {
  if (!given) return undefined;
  const own = (typeof given === 'string' ? { profile: given } : given) as ConnectionOptions;
  const settings = { ...own, signal: errorGuard() };
  const name = hosts.find((host) => !isIP(host));
  if (name === undefined || settings.servername) return settings;
  const matchAny: ConnectionOptions['checkServerIdentity'] = (_, certificate) => {
    const errors = hosts.map((host) => checkServerIdentity(host, certificate));
    return errors.includes(undefined) ? undefined : errors[hosts.indexOf(name)];
  };
  return { checkServerIdentity: matchAny, ...settings, servername: name };
}

/**
 * A TLS socket can emit several errors. ioredis hears only the first, so the next would end the process. Node listens
 * for the errors of a socket with an abort signal for the whole of its life, so each gets one that never fires.
 */
function errorGuard(): AbortSignal {
  const { signal } = new AbortController();
  setMaxListeners(0, signal);
  return signal;
}
