// Calls the admin server, and turns each way that a call can fail into a cause and a fix.

import type { ErrorBody, Identity, Page } from '../admin/schemas.js';
import { readerOf } from '../settings.js';

const DEFAULT_URL = 'http://127.0.0.1:7420';
const TIMEOUT_MS = 15_000;
const PAGE_SIZE = 500;

const FIXES: Record<string, string> = {
  UNAUTHORIZED: "Set SWITCHGEAR_TOKEN to a secret from the server's SWITCHGEAR_TOKENS, without its name and role.",
  FORBIDDEN: "Set SWITCHGEAR_TOKEN to an operator's secret.",
  NOT_FOUND: '`switchgear status` lists every policy.',
  CONFLICT: 'Someone else changed it first: `switchgear audit` says who, and why.',
  STORE_UNAVAILABLE: 'Nothing was changed. Replicas follow their whenRedisDown option until Redis is back.',
  OUTCOME_UNKNOWN: 'The change may have been made: check `switchgear status` and `switchgear audit`.',
};

/** Why a command failed, and what to do about it. */
export class Failure extends Error {
  constructor(
    readonly code: string,
    message: string,
    readonly fix = FIXES[code],
    readonly details: object = {},
  ) {
    super(message);
  }
}

interface RequestOptions {
  query?: Record<string, string | number | boolean | undefined>;
  body?: object;
  /** The answer never ends, so only its headers are timed. */
  endless?: boolean;
  timeoutMs?: number;
}

/** The path of one policy, or of something under it. */
export function pathOf(kind: string, name: string, ...rest: string[]): string {
  // A URL drops these steps, and would address the list instead.
  if ([name, ...rest].some((step) => /^\.{0,2}$/.test(step)))
    throw new Failure('USAGE', 'A name cannot be empty, "." or ".."');
  return `/v1/${kind}s/${[name, ...rest].map(encodeURIComponent).join('/')}`;
}

const readVariable = readerOf(process.env);

function baseUrl(): string {
  const given = readVariable('SWITCHGEAR_URL') ?? DEFAULT_URL;
  const url = URL.parse(given.includes('://') ? given : `http://${given}`);
  // The value is never quoted, since it may hold a password.
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw new Failure(
      'USAGE',
      `SWITCHGEAR_URL must be the admin server's address with no password, such as ${DEFAULT_URL}`,
    );
  }
  return url.origin + url.pathname.replace(/\/+$/, '');
}

export function token(): string {
  return readVariable('SWITCHGEAR_TOKEN') ?? '';
}

export async function send(
  method: string,
  path: string,
  { query = {}, body, endless, timeoutMs = TIMEOUT_MS }: RequestOptions = {},
): Promise<Response> {
  const base = baseUrl();
  if (!/^[!-~]*$/.test(token())) throw new Failure('UNAUTHORIZED', 'SWITCHGEAR_TOKEN has a character no token has');
  const url = new URL(base + path);
  for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(name, String(value));

  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(new Error(`silent for ${timeoutMs / 1000}s`)), timeoutMs).unref();
  const response = await fetch(url, {
    method,
    headers: {
      ...(token() && { authorization: `Bearer ${token()}` }),
      ...(body && { 'content-type': 'application/json' }),
    },
    body: body && JSON.stringify(body),
    // Following one would turn a change into a read that looks like success.
    redirect: 'manual',
    signal: abort.signal,
  }).catch((error) => {
    throw unanswered(base, method, error.cause ?? error);
  });
  if (!response.ok) throw await failureOf(response, method);
  if (endless) clearTimeout(timer);
  return response;
}

function unanswered(base: string, method: string, { code, message }: NodeJS.ErrnoException): Failure {
  const why = `No answer from ${base} (${message || code})`;
  if (method !== 'GET' && code !== 'ECONNREFUSED' && code !== 'ENOTFOUND') return new Failure('OUTCOME_UNKNOWN', why);
  return new Failure('UNREACHABLE', why, 'Set SWITCHGEAR_URL to a running admin server, or run `switchgear serve`.');
}

function foreign({ status }: Response, method: string): Failure {
  const why = `${baseUrl()} answered HTTP ${status}, and not as a Switchgear admin server does`;
  if (method !== 'GET' && status >= 500) return new Failure('OUTCOME_UNKNOWN', why);
  return new Failure('BAD_RESPONSE', why, 'Check SWITCHGEAR_URL, and any proxy in between.');
}

async function failureOf(response: Response, method: string): Promise<Failure> {
  const body = (await response.json().catch(() => null)) as Partial<ErrorBody> | null;
  if (typeof body?.error?.code !== 'string') return foreign(response, method);
  const { code, message, ...details } = body.error;
  if (code !== 'UNAUTHORIZED') return new Failure(code, message, undefined, details);
  return new Failure(code, token() ? 'The server does not accept this token' : 'SWITCHGEAR_TOKEN is not set');
}

export async function call<Answer>(method: string, path: string, request?: RequestOptions): Promise<Answer> {
  const response = await send(method, path, request);
  return (await response.json().catch(() => Promise.reject(foreign(response, method)))) as Answer;
}

/** Every page of a list as one, or its first `most` items. */
export async function list<Item>(
  path: string,
  query: RequestOptions['query'] = {},
  most = Infinity,
): Promise<Page<Item>> {
  const all: Page<Item> = { items: [], nextCursor: null, now: 0 };
  do {
    const paging = { cursor: all.nextCursor ?? undefined, limit: Math.min(PAGE_SIZE, most - all.items.length) };
    const page = await call<Page<Item>>('GET', path, { query: { ...query, ...paging } });
    Object.assign(all, page, { items: all.items.concat(page.items) });
  } while (all.nextCursor !== null && all.items.length < most);
  return all;
}

export const whoAmI = async (): Promise<string> => (await call<Identity>('GET', '/v1/whoami')).name;
