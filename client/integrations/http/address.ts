import { isIPv4 } from 'node:net';
import ipaddr from 'ipaddr.js';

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
