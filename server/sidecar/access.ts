// Decides who may use the sidecar: whoever has its token or, if it has none, any program on this machine but a web page.
import { timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { HttpAnswer } from '../../client/integrations/http/answers.js';
import { isLoopback } from '../settings.js';
import { errorOf } from './answers.js';

/** Not `Authorization`, which belongs to the upstream or to the gateway's client. It must never be forwarded. */
export const TOKEN_HEADER = 'switchgear-token';

const NO_TOKEN = errorOf(401, 'UNAUTHORIZED', "Send the sidecar's token, as Switchgear-Token: <secret>");
const FOREIGN_HOST = errorOf(403, 'FORBIDDEN', 'Without a token, the Host header must be localhost or 127.0.0.1');
const WEB_PAGE = errorOf(
  403,
  'FORBIDDEN',
  "A web page may not call the sidecar. A gateway that passes on a browser's headers must set X-Forwarded-For",
);

/** Gives a function that gives the answer to a request that may not go on. */
export function accessCheck(token: string | undefined): (request: IncomingMessage) => HttpAnswer | undefined {
  if (token === undefined) return refuseWebPages;
  const secret = Buffer.from(token);
  return ({ headers }) => {
    const offered = Buffer.from(String(headers[TOKEN_HEADER] ?? ''));
    return offered.length === secret.length && timingSafeEqual(offered, secret) ? undefined : NO_TOKEN;
  };
}

/**
 * A page whose own name has been pointed at 127.0.0.1 still sends that name as `Host`. Any other page is of another
 * origin: its browser says so, and adds no `X-Forwarded-For` without a preflight request, which is refused here.
 */
function refuseWebPages({ headers }: IncomingMessage): HttpAnswer | undefined {
  const { host = 'localhost', origin } = headers;
  if (!isLoopback(host.replace(/:\d*$/, ''))) return FOREIGN_HOST;
  const isFromBrowser = origin !== undefined || headers['sec-fetch-site'] !== undefined;
  return isFromBrowser && headers['x-forwarded-for'] === undefined ? WEB_PAGE : undefined;
}
