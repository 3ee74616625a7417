// `/checks/<name>`: a gateway asks whether a request is within its limit. It is `rateLimit`, with an empty body.
// Gateways pass on their client's method, path, query and headers, so nothing but the subject is taken from those.
import type { IncomingMessage, ServerResponse } from 'node:http';
import ipaddr from 'ipaddr.js';
import { headersOf, rateLimiter } from '../../client/integrations/http/rate-limit.js';
import { byAddress } from '../../client/integrations/http/requests.js';
import type { AddressRange, Check } from '../config/sections.js';
import { refusalHeaders } from './answers.js';
import { findNamed, type Sidecar } from './state.js';

type Charge = ReturnType<typeof rateLimiter<IncomingMessage, undefined>>;
type Identify = (request: IncomingMessage) => string | undefined;

/** As some proxies write an address: `1.2.3.4:5678` or `[::1]:5678`. */
const WITH_PORT = /^(?:([\d.]+):\d+|\[(.+)\](?::\d+)?)$/;

/** A check does not see the response, so it has no `countIf`. */
const neverReviewed = (): void => {};

const charges = new WeakMap<Check, Charge>();

export async function answerCheck(
  { declared }: Sidecar,
  name: string,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const check = findNamed('check', name, declared.checks);
  const rejection = await (charges.get(check) ?? chargeFor(check))(request, undefined, neverReviewed);
  const headers = headersOf(request);
  // nginx cannot reuse the connection after an answer with a body.
  headers['Content-Length'] = '0';
  if (rejection === undefined) return void response.writeHead(200, headers).end();
  const status = check.refusalStatus === 403 ? 403 : rejection.answer.status;
  response.writeHead(status, { ...headers, ...refusalHeaders(rejection.answer) }).end();
}

function chargeFor(check: Check): Charge {
  const identify = (source: Check['subject']): Identify =>
    source === 'address' ? addressOf(check) : onlyValueOf(source.header.toLowerCase());
  const options = {
    limiter: check.limiter,
    subject: identify(check.subject),
    member: check.member && identify(check.member),
  };
  const charge = rateLimiter<IncomingMessage, undefined>(options, undefined, null);
  charges.set(check, charge);
  return charge;
}

/** A client that could repeat the header would get a new limit for each pair. Some gateways join repeats by commas. */
function onlyValueOf(header: string): Identify {
  return ({ rawHeaders }) => {
    let value: string | undefined;
    for (let i = 0; i < rawHeaders.length; i += 2) {
      const name = rawHeaders[i] as string;
      if (name.length !== header.length || name.toLowerCase() !== header) continue;
      if (value !== undefined) return undefined;
      value = rawHeaders[i + 1];
    }
    return value?.includes(',') ? undefined : value;
  };
}

/** The client is the nearest hop that is no trusted proxy. Whatever it wrote in `X-Forwarded-For` itself is not read. */
function addressOf({ limiter, trustedProxies }: Check): Identify {
  return byAddress<IncomingMessage>(limiter, {
    trustSetting: "the check's trustedProxies",
    ignoresForwarding: ({ headers, socket }) =>
      headers['x-forwarded-for'] !== undefined && !isWithin(trustedProxies, socket.remoteAddress),
    address({ headers, socket }) {
      const hops = (headers['x-forwarded-for'] as string | undefined)?.split(',') ?? [];
      let address = socket.remoteAddress;
      while (hops.length > 0 && isWithin(trustedProxies, address)) address = hops.pop();
      return address;
    },
  });
}

function isWithin(ranges: readonly AddressRange[], hop = ''): boolean {
  const text = hop.trim().replace(WITH_PORT, '$1$2');
  if (ranges.length === 0 || !ipaddr.isValid(text)) return false;
  const address = ipaddr.process(text);
  return ranges.some((range) => range[0].kind() === address.kind() && address.match(range));
}
