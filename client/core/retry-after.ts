import { refusalOf } from './errors.js';

const MONTHS = ['Jan', 'Feb', 'Mar', 'Apr', 'May', 'Jun', 'Jul', 'Aug', 'Sep', 'Oct', 'Nov', 'Dec'];
const MONTH = `(?<month>${MONTHS.join('|')})`;
const TIME = String.raw`(?<hour>[01]\d|2[0-3]):(?<minute>[0-5]\d):(?<second>[0-5]\d|60)`;

/** RFC 9110, section 5.6.7. `Date.parse` reads the last in local time, and finds dates in "-1" and "1.5". */
const DATE_FORMS = [
  String.raw`^\w{3}, (?<day>\d\d) ${MONTH} (?<year>\d{4}) ${TIME} GMT$`,
  String.raw`^\w{3,6}day, (?<day>\d\d)-${MONTH}-(?<year>\d\d) ${TIME} GMT$`,
  String.raw`^\w{3} ${MONTH} {1,2}(?<day>\d\d?) ${TIME} (?<year>\d{4})$`,
].map((form) => new RegExp(form));

/** A header that was sent twice arrives joined by a comma. A date has a comma of its own, after the day's name. */
const SEPARATOR = /(?<!day|Mon|Tue|Wed|Thu|Fri|Sat|Sun),/;

interface HeaderSource {
  headers?: unknown;
  response?: HeaderSource | null;
  /** Where AWS SDK v3 keeps the response. */
  $response?: HeaderSource | null;
}

/** How long a response, an HTTP client's error or a refusal asks the caller to wait; 0 if it does not say. */
export function retryAfterMsOf(failure: unknown): number {
  const refusal = refusalOf(failure);
  if (refusal !== undefined) return refusal.retryAfterMs ?? 0;
  const headers = responseHeadersOf(failure);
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
