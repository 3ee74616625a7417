// Reads a Redis URL: redis://, redis+cluster:// or redis+sentinel://, each also with TLS as rediss.
import type { RedisOptions } from 'ioredis';
import { ConfigError } from '../core/errors.js';

export interface Address {
  host: string;
  port: number;
}

export const addressText = ({ host, port }: Address): string => `${host}:${port}`;

/** Where to connect: a Cluster if `clusterNodes` is set, else what `options` names. */
interface ParsedUrl {
  options: RedisOptions;
  clusterNodes?: Address[];
}

const URL_SHAPE = /^redis(s?)(?:\+(cluster|sentinel))?:\/\/(?:([^?]*)@)?([^/?]*)\/?([^?]*)(?:\?(.*))?$/i;
const PARAMETERS = ['db', 'family', 'servername', 'sentinelUsername', 'sentinelPassword'];

/** The message never quotes the URL, which may hold a password. */
function invalid(problem: string): ConfigError {
  return new ConfigError('redis', problem);
}

export function parseRedisUrl(url: string): ParsedUrl {
  const match = URL_SHAPE.exec(url.trim());
  if (!match) {
    throw invalid("must be 'memory', or a URL starting redis://, rediss://, redis+cluster:// or redis+sentinel://");
  }
  const [, secure, scheme = '', credentials = '', hosts = '', path = '', query] = match;
  const mode = scheme.toLowerCase();
  const addresses = hosts
    .split(',')
    .filter((host) => host.trim() !== '')
    .map((host) => parseAddress(host.trim(), mode === 'sentinel' ? 26379 : 6379));
  if (addresses.length === 0) throw invalid('URL names no host');

  // Only in forms does a plus stand for a space.
  const parameters = new URLSearchParams(query?.replaceAll('+', '%2B'));
  if ([...parameters.keys()].some((name) => !PARAMETERS.includes(name))) {
    throw invalid(`URL takes only the parameters ${PARAMETERS.join(', ')}; pass an ioredis client for other settings`);
  }
  const segments = path.split('/').filter(Boolean).map(decode);
  const master = mode === 'sentinel' ? segments.shift() : undefined;
  const database = parseDatabase([segments.join('/'), ...parameters.getAll('db')]);

  const servername = parameters.get('servername') || undefined;
  if (servername && !secure) throw invalid('URL has a servername, which needs TLS: start it with rediss');
  const tls = secure ? { ...(servername && { servername }) } : undefined;

  const [username = '', ...password] = credentials.split(':');
  const options: RedisOptions = {
    db: database,
    family: Number(parameters.get('family')) || 0,
    username: decode(username) || undefined,
    password: decode(password.join(':')) || undefined,
    tls,
  };

  if (mode === 'cluster') return { options, clusterNodes: addresses };
  if (mode === 'sentinel') {
    if (master === undefined) throw invalid("URL must end with the master's name: redis+sentinel://host:port/master");
    const sentinel: RedisOptions = {
      name: master,
      sentinels: addresses,
      sentinelUsername: parameters.get('sentinelUsername') ?? undefined,
      sentinelPassword: parameters.get('sentinelPassword') ?? undefined,
      sentinelTLS: tls,
      enableTLSForSentinelMode: Boolean(secure),
    };
    return { options: { ...options, ...sentinel } };
  }
  if (addresses.length > 1) throw invalid('URL names several hosts: use redis+cluster:// or redis+sentinel://');
  return { options: { ...options, ...addresses[0] } };
}

/** The path and the `db` parameter may each name one. */
function parseDatabase(given: string[]): number {
  const [database = '0', ...others] = given.filter(Boolean);
  if (others.some((other) => other !== database)) throw invalid('URL names two databases');
  if (!/^\d+$/.test(database)) throw invalid('URL has a database that is not a number');
  return Number(database);
}

function parseAddress(text: string, defaultPort: number): Address {
  if (!URL.canParse(`redis://${text}`)) throw invalid('URL has a host or port that is not valid');
  const { hostname, port } = new URL(`redis://${text}`);
  return { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || defaultPort) };
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw invalid('URL has a % that starts no escape: write a literal % as %25');
  }
}
