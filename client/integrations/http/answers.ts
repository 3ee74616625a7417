// The responses that the middleware sends, and the errors that they stand for.

import { ConfigError, ownErrorOf, Refusal, TimeoutError } from '../../core/errors.js';

export type HeaderFields = Record<string, string>;

/** A whole response, in no framework's terms. The body is text, so that no route's serialiser reshapes it. */
export interface HttpAnswer {
  status: number;
  headers: HeaderFields;
  body: string;
}

export const JSON_TYPE = 'application/json; charset=utf-8';

/** The status that proxies log for a client that left before its answer. */
export const CLIENT_CLOSED_REQUEST = 499;

/** Rounds up, so that a client who waits this long is never early. */
export function wholeSeconds(ms: number): number {
  return Math.ceil(ms / 1000);
}

function failure(status: number, code: string, message: string, headers: HeaderFields = {}): HttpAnswer {
  return { status, headers, body: JSON.stringify({ error: { code, message } }) };
}

/** The message leaves the policy's name out: what a service depends on is not its clients' business. */
export function refusalAnswer({ code, retryAfterMs }: Pick<Refusal, 'code' | 'retryAfterMs'>): HttpAnswer {
  const [status, message] =
    code === 'RATE_LIMITED' ? [429, 'Too many requests.'] : [503, 'The service is unavailable.'];
  if (retryAfterMs === null) return failure(status, code, message);
  const seconds = Math.max(1, wholeSeconds(retryAfterMs));
  return failure(status, code, `${message} Try again in ${seconds} s.`, { 'Retry-After': String(seconds) });
}

/** The answer to a refusal or a timeout, bare or wrapped. Any other error is the application's to answer. */
export function errorAnswer(error: unknown): HttpAnswer | undefined {
  const own = ownErrorOf(error);
  if (own instanceof Refusal) return refusalAnswer(own);
  return own instanceof TimeoutError ? failure(504, own.code, 'The request timed out.') : undefined;
}

const NO_SUBJECT: HttpAnswer = failure(
  400,
  'INVALID_SUBJECT',
  'The request has no usable identity to count against a limit.',
);

/** Answers what a policy threw on a request's way in. An unusable subject is the client's fault, not a bug. */
export function rejectionFor(error: unknown): HttpAnswer {
  if (error instanceof ConfigError && ['subject', 'member', 'tenant'].includes(error.field)) return NO_SUBJECT;
  const answer = errorAnswer(error);
  if (answer === undefined) throw error;
  return answer;
}
