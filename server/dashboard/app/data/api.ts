import type { ErrorBody } from '../../../admin/schemas.js';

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
