// The page's calls to the admin server, its stream of events, and what their failures mean.
import { EventSourceParserStream } from 'eventsource-parser/stream';
import type { AdminEvent, ErrorBody } from '../../../admin/schemas.js';

const RECONNECT_MS = 2000;

const TIMEOUT_MS = 10_000;
/** For an export or an import, which may have many thousands of entries. */
export const BULK_TIMEOUT_MS = 300_000;
/** A quick read that takes longer than this is reported, though it is still awaited. */
const OVERDUE_MS = 2500;

export type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
export type Query = Record<string, string | number | null | undefined>;

/** The server's own error, or `UNREACHABLE` when it was not the server that answered. */
export class ApiError extends Error {
  readonly code: string;
  readonly field: string | undefined;
  readonly suggestions: string[];

  constructor({ code, message, field, suggestions = [] }: ErrorBody['error']) {
    super(message);
    this.code = code;
    this.field = field;
    this.suggestions = suggestions;
  }
}

/** Waits for an answer, and calls `onOverdue` if that takes too long. */
export async function promptly<Answer>(answer: Promise<Answer>, onOverdue: () => void): Promise<Answer> {
  const timer = setTimeout(onOverdue, OVERDUE_MS);
  try {
    return await answer;
  } finally {
    clearTimeout(timer);
  }
}

/** Leaves out the parameters that have no value. */
export function withQuery(path: string, query: Query = {}): string {
  const given = Object.entries(query).flatMap(([key, value]) => (value ? [[key, String(value)]] : []));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

/** The admin API under one token. Its URLs are relative, so that a reverse proxy may add a path prefix. */
export class Api {
  readonly #headers: Record<string, string>;
  #clockOffsetMs = 0;

  constructor(
    token: string,
    private readonly onUnauthorized: () => void = () => {},
  ) {
    this.#headers = { authorization: `Bearer ${token}` };
  }

  /** Redis's clock, which every time in a response is on. */
  now(): number {
    return Date.now() + this.#clockOffsetMs;
  }

  async send<Answer>(method: Method, path: string, body?: object, timeoutMs = TIMEOUT_MS): Promise<Answer> {
    const init = { method, body: JSON.stringify(body), signal: AbortSignal.timeout(timeoutMs) };
    const response = await this.open(path, init).catch(() => undefined);
    const answer = await response?.json().catch(() => undefined);
    if (response?.ok && answer) {
      if (answer.now) this.#clockOffsetMs = answer.now - Date.now();
      return answer;
    }
    if (!answer?.error?.code) throw new ApiError({ code: 'UNREACHABLE', message: 'The admin server did not answer' });
    if (answer.error.code === 'UNAUTHORIZED') this.onUnauthorized();
    throw new ApiError(answer.error);
  }

  get<Answer>(path: string, query?: Query): Promise<Answer> {
    return this.send('GET', withQuery(path, query));
  }

  open(path: string, init: RequestInit): Promise<Response> {
    return fetch(`v1/${path}`, { ...init, headers: this.#headers });
  }
}

/** Follows the server's events until the signal aborts. It uses fetch, since EventSource cannot send a token. */
export async function followEvents(api: Api, onEvent: (event: AdminEvent) => void, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    try {
      const { body } = await api.open('events', { signal });
      await body
        ?.pipeThrough(new TextDecoderStream())
        .pipeThrough(new EventSourceParserStream())
        .pipeTo(new WritableStream({ write: ({ data }) => onEvent(JSON.parse(data)) }));
    } catch {
      // Events only hasten the polls, and it is the polls that report a failure.
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  }
}

const MAY_HAVE_RUN = ['UNREACHABLE', 'OUTCOME_UNKNOWN', 'INTERNAL'];

export const mayHaveRun = ({ code }: ApiError): boolean => MAY_HAVE_RUN.includes(code);

const CHANGES_WAIT = 'Replicas that meet the same follow their whenRedisDown setting. Changes have to wait.';

/** What Redis's own words mean. The first that matches is used. */
const REDIS_FAULTS: [words: RegExp, headline: string][] = [
  [/\bOOM\b|out of memory/i, 'Redis is out of memory.'],
  [/READONLY|read-only/i, 'Redis is read-only.'],
  [/NOAUTH|WRONGPASS|NOPERM/, "Redis refuses the admin server's credentials."],
  [/no reply|connect|ECONN|ENOTFOUND|EHOSTUNREACH|ETIMEDOUT/i, 'The admin server cannot reach Redis.'],
];

export function problemText({
  code,
  message,
}: Pick<ApiError, 'code' | 'message'>): [headline: string, meaning: string] {
  if (code === 'UNREACHABLE')
    return ['The admin server is not answering.', 'Replicas do not depend on it, and carry on.'];
  if (code === 'OVERDUE')
    return ['The admin server is not answering in time.', 'It may be frozen, or waiting for Redis.'];
  const said = message.replace(/\.?$/, '.');
  if (code !== 'STORE_UNAVAILABLE') return ['The fleet cannot be read.', said];
  const [, headline = 'The admin server cannot use Redis.'] = REDIS_FAULTS.find(([words]) => words.test(message)) ?? [];
  return [headline, `${said} ${CHANGES_WAIT}`];
}
