// An HTTP response, or the response behind an HTTP client's error: its status, its body and its headers.
import type { Readable } from 'node:stream';
import { types } from 'node:util';

interface StatusFields {
  status?: unknown;
  statusCode?: unknown;
}

interface HttpError extends Error, StatusFields {
  response?: StatusFields | null;
  /** Set by AWS SDK v3, as is `$retryable`. */
  $metadata?: { httpStatusCode?: unknown } | null;
  $retryable?: { throttling?: unknown } | null;
}

/** The names that the AWS SDK itself takes for throttling. */
const AWS_THROTTLING = new Set([
  'BandwidthLimitExceeded',
  'EC2ThrottledException',
  'LimitExceededException',
  'PriorRequestNotComplete',
  'ProvisionedThroughputExceededException',
  'RequestLimitExceeded',
  'RequestThrottled',
  'RequestThrottledException',
  'SlowDown',
  'ThrottledException',
  'Throttling',
  'ThrottlingException',
  'TooManyRequestsException',
  'TransactionInProgressException',
]);
const AWS_TIMEOUTS = new Set(['RequestTimeout', 'RequestTimeoutException']);

/** Also true of an error made in another realm, as under Jest. */
export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

/** Goes by the tag, because the first mention of the global `Response` makes Node load all of undici. */
export function isResponse(value: unknown): value is Response {
  return typeof value === 'object' && value !== null && Reflect.get(value, Symbol.toStringTag) === 'Response';
}

/** What `undici.request` resolves to, whatever the status. */
function isUndiciResponse(value: unknown): value is { statusCode: number; body: Readable } {
  return (
    typeof value === 'object' && value !== null && 'statusCode' in value && 'trailers' in value && 'opaque' in value
  );
}

/** The status of a response from `fetch` or `undici.request`. It is asked of every call's value, and never throws. */
function responseStatusOf(value: unknown): number | undefined {
  try {
    if (isResponse(value)) return value.status;
    return isUndiciResponse(value) ? value.statusCode : undefined;
  } catch {
    // A strict proxy throws when asked for a field that it does not have.
    return undefined;
  }
}

/** Whether a value is a response of 400 or above. */
export function hasErrorStatus(value: unknown): boolean {
  return (responseStatusOf(value) ?? 0) >= 400;
}

/**
 * The status of a response, or of the response behind an error from axios, got, ky, http-errors or AWS SDK v3.
 * Any other value has none, even if it has a `status` field.
 */
export function httpStatusOf(valueOrError: unknown): number | undefined {
  if (!isError(valueOrError)) return responseStatusOf(valueOrError);
  const { response, status, statusCode, $metadata }: HttpError = valueOrError;
  return [response?.status, response?.statusCode, status, statusCode, $metadata?.httpStatusCode].find(explainsAnError);
}

/** The status to judge a call by. AWS sends throttling and its own timeouts as a 400, which would blame the caller. */
export function effectiveStatusOf(valueOrError: unknown): number | undefined {
  if (isError(valueOrError) && '$metadata' in valueOrError) {
    const { name, $retryable } = valueOrError as HttpError;
    if (AWS_THROTTLING.has(name) || $retryable?.throttling === true) return 429;
    if (AWS_TIMEOUTS.has(name)) return 504;
  }
  return httpStatusOf(valueOrError);
}

/** A number under 300 is a process's exit status, or belongs to a good response whose body was then cut off. */
function explainsAnError(status: unknown): status is number {
  return typeof status === 'number' && status >= 300 && status <= 599;
}

// Bodies

interface Stream {
  cancel?: () => Promise<void>;
  destroy?: () => void;
}

/** Frees the connection behind a response, or an HTTP client's error, that nobody will read. It never throws. */
export function discard(valueOrError: unknown): void {
  try {
    const response = isError(valueOrError) ? Reflect.get(valueOrError, 'response') : valueOrError;
    if (isResponse(response)) close(response.body);
    // Destroying an unread body makes it emit an error.
    else if (isUndiciResponse(response)) response.body.on('error', () => {}).destroy();
    // With `responseType: 'stream'`, axios leaves the body unread in `data`.
    else if (isError(valueOrError) && typeof response?.data?.pipe === 'function') close(response.data);
  } catch {
    // A getter threw, so this is no response of a known client.
  }
}

function close(body: Stream | null): void {
  // Cancelling fails only if the body has a reader or has already broken, and then it needs no freeing.
  body?.cancel?.().catch(() => {});
  body?.destroy?.();
}

/** What the `Response` constructor accepts. `fetch` gives whatever the server sent, such as a phrase in Russian. */
const VALID_STATUS_TEXT = /^[\t\x20-\x7e\x80-\xff]*$/;

/** A response like the given one, with another body and with headers that can be changed. */
export function withBody({ status, statusText, headers }: Response, body: ReadableStream | null): Response {
  // Hono's Node server replaces `Response` with one that keeps the very headers that it is given.
  const init = {
    status,
    headers: new Headers(headers),
    statusText: VALID_STATUS_TEXT.test(statusText) ? statusText : '',
  };
  return new Response(body, init);
}

// Headers

interface HeaderSource {
  headers?: unknown;
  response?: HeaderSource | null;
  /** Where AWS SDK v3 keeps the response. */
  $response?: HeaderSource | null;
}

/** The headers of a response, or of the response behind an HTTP client's error. */
export function responseHeadersOf(failure: unknown): unknown {
  const source = failure as HeaderSource | null | undefined;
  return source?.response?.headers ?? source?.$response?.headers ?? source?.headers;
}

/** Reads `Headers` or a plain object. `name` is in lower case, and a missing header is empty. */
export function headerOf(headers: unknown, name: string): string {
  if (typeof headers !== 'object' || headers === null) return '';
  const value =
    'get' in headers && typeof headers.get === 'function'
      ? headers.get(name)
      : Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1];
  return String(value ?? '').trim();
}

// Retry-After

const MONTHS = ['Jan', 'Feb', 'Mar', 'Apr', 'May', 'Jun', 'Jul', 'Aug', 'Sep', 'Oct', 'Nov', 'Dec'];
const MONTH = `(?<month>${MONTHS.join('|')})`;
const TIME = String.raw`(?<hour>[01]\d|2[0-3]):(?<minute>[0-5]\d):(?<second>[0-5]\d|60)`;

/** The forms in RFC 9110, 5.6.7. `Date.parse` would read the last in local time, and take "-1" and "1.5" for dates. */
const DATE_FORMS = [
  String.raw`^\w{3}, (?<day>\d\d) ${MONTH} (?<year>\d{4}) ${TIME} GMT$`,
  String.raw`^\w{3,6}day, (?<day>\d\d)-${MONTH}-(?<year>\d\d) ${TIME} GMT$`,
  String.raw`^\w{3} ${MONTH} {1,2}(?<day>\d\d?) ${TIME} (?<year>\d{4})$`,
].map((form) => new RegExp(form));

/** A header that was sent twice arrives joined by a comma. A date has a comma of its own, after the day's name. */
const SEPARATOR = /(?<!day|Mon|Tue|Wed|Thu|Fri|Sat|Sun),/;

/** The wait that `Retry-After` asks for, in milliseconds. It is 0 if the header is missing or cannot be read. */
export function parseRetryAfter(headers: unknown): number {
  const values = headerOf(headers, 'retry-after').split(SEPARATOR);
  return Math.max(...values.map((value) => waitMsOf(value.trim(), headers)));
}

function waitMsOf(text: string, headers: unknown): number {
  // The standard has only whole seconds, but servers send fractions too.
  if (/^(\d+(\.\d*)?|\.\d+)$/.test(text)) return Math.round(Number(text) * 1000);
  const until = parseHttpDate(text);
  if (until === undefined) return 0;
  // Both dates are on the server's clock, so their difference holds however far ours is off.
  return Math.max(0, until - (parseHttpDate(headerOf(headers, 'date')) ?? Date.now()));
}

function parseHttpDate(text: string): number | undefined {
  const parts = DATE_FORMS.map((form) => form.exec(text)?.groups).find(Boolean);
  if (parts === undefined) return undefined;
  const { year = '', month = '', day, hour, minute, second } = parts;
  const midnight = new Date(Date.UTC(fullYear(year), MONTHS.indexOf(month), Number(day)));
  if (midnight.getUTCDate() !== Number(day)) return undefined;
  return midnight.setUTCHours(Number(hour), Number(minute), Number(second));
}

/** Two digits mean the latest such year that is no more than 50 years ahead. */
function fullYear(digits: string): number {
  if (digits.length === 4) return Number(digits);
  const latest = new Date().getUTCFullYear() + 50;
  return latest - ((latest - Number(digits)) % 100);
}
