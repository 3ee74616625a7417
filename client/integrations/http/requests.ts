// What the middleware reads from a request and notes on it, in every framework.

import { isIPv4 } from 'node:net';
import ipaddr from 'ipaddr.js';
import { ConfigError } from '../../core/errors.js';
import { runtimeOf } from '../../fleet/runtime.js';
import type { Limiter } from '../../limiter/types.js';

/** Computes an option from a request. `context` is Fastify's reply, Express's response, or Hono's context. */
export type FromRequest<Request, Context, Value> = (request: Request, context: Context) => Value | PromiseLike<Value>;

/**
 * The requests that one middleware has let through, so that it counts a request once however often it is mounted on
 * the request's way. The mark is kept on the request: a WeakSet slows garbage collection.
 */
export class PassedRequests {
  readonly #mark = Symbol('switchgear.passed');

  has(request: object): boolean {
    return Reflect.get(request, this.#mark) === true;
  }

  add(request: object): void {
    Reflect.set(request, this.#mark, true);
  }

  delete(request: object): void {
    Reflect.set(request, this.#mark, false);
  }
}

// The client's address, which is the default subject of `rateLimit`

const IPV4_AND_PORT = /^(?:::ffff:)?([\d.]+)(?::\d+)?$/i;
const BRACKETS_AND_PORT = /^\[(.+)\](?::\d+)?$/;
/** Providers give one customer a /56, so counting each address would give that customer 2^72 limits. */
const IPV6_PREFIX_BITS = 56;

/**
 * The subject for a client address: IPv4 as it is, IPv4-mapped as IPv4, and IPv6 by its /56, all without a port.
 * It is `undefined` for anything that is not an address.
 */
export function addressSubject(address: string | null | undefined): string | undefined {
  const text = address?.trim() ?? '';
  const dotted = IPV4_AND_PORT.exec(text)?.[1];
  if (dotted !== undefined) return isIPv4(dotted) ? dotted : undefined;

  const [host = ''] = text.replace(BRACKETS_AND_PORT, '$1').split('%');
  if (!ipaddr.IPv6.isValid(host)) return undefined;
  const parsed = ipaddr.IPv6.parse(host);
  if (parsed.isIPv4MappedAddress()) return parsed.toIPv4Address().toString();
  return `${ipaddr.IPv6.networkAddressFromCIDR(`${host}/${IPV6_PREFIX_BITS}`)}/${IPV6_PREFIX_BITS}`;
}

/** How a framework knows who is calling. */
export interface Addressing<Request> {
  address(request: Request): string | undefined;
  /** The request has an `X-Forwarded-For` that played no part in `address`. */
  ignoresForwarding(request: Request): boolean;
  /** The framework's name for trusting a proxy. */
  trustSetting: string;
}

const warnedOfProxy = new WeakSet<Limiter>();

/** Gives a request's subject. It warns once if the application seems to be behind a proxy that it does not trust. */
export function byAddress<Request>(
  limiter: Limiter,
  addressing: Addressing<Request> | undefined,
): (request: Request) => string | undefined {
  if (addressing === undefined) throw new ConfigError('subject', 'is required: a Request has no client address');
  return (request) => {
    if (!warnedOfProxy.has(limiter) && addressing.ignoresForwarding(request)) {
      warnedOfProxy.add(limiter);
      runtimeOf(limiter)?.events.warn(
        'UNTRUSTED_PROXY',
        `Limiter ${JSON.stringify(limiter.name)} ignored X-Forwarded-For from an untrusted address. ` +
          `If that is your proxy, set ${addressing.trustSetting}, or all its clients share one limit.`,
      );
    }
    return addressSubject(addressing.address(request));
  };
}
