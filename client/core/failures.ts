// What the errors of client libraries mean. Breakers and retries both read this one table. It goes by an error's
// shape, so that no client library has to be loaded.
//
// Nothing exported here throws. A getter of the error may, and the caller must still get its own error.

import { sharedByCopies } from './copies.js';
import { ConfigError, MAX_CAUSES, Refusal, refusalOf, SwitchgearError, TimeoutError } from './errors.js';
import {
  effectiveStatusOf,
  hasErrorStatus,
  headerOf,
  isError,
  parseRetryAfter,
  responseHeadersOf,
} from './responses.js';

export type FailureKind =
  /** The dependency is well, and its answer is no: a 404, or a duplicate key. */
  | 'answered'
  /** The dependency is well, and undid the work because it clashed with other work: a deadlock. */
  | 'conflict'
  /** This process ended the call, which says nothing about the dependency. */
  | 'local'
  /** The dependency could not take the call, and did none of the work: a 503. */
  | 'turned-away'
  /** The answer was lost, and the work may have been done: a timeout, or a reset. */
  | 'interrupted'
  | 'server-error'
  | 'dns'
  /** Anything else. */
  | 'broken';

/** The fields that the libraries below put on their errors. */
interface ClientError {
  name?: unknown;
  message?: unknown;
  code?: unknown;
  cause?: unknown;
  /** axios */
  config?: SentRequest & { signal?: AbortSignal };
  /** got */
  options?: SentRequest;
  /** ky and Octokit */
  request?: SentRequest;
  /** gRPC */
  details?: unknown;
  metadata?: unknown;
  /** Postgres */
  severity?: unknown;
  /** MySQL */
  errno?: unknown;
  sqlState?: unknown;
}

interface SentRequest {
  method?: unknown;
  headers?: unknown;
}

/** Looks a key up in lists of keys, one list for each kind. */
function table(lists: Partial<Record<FailureKind, unknown[]>>): Map<unknown, FailureKind> {
  return new Map(Object.entries(lists).flatMap(([kind, keys]) => keys.map((key) => [key, kind as FailureKind])));
}

/** Judges an error or a response. The first recognised error in the `cause` chain decides. */
export function kindOf(failure: unknown): FailureKind {
  try {
    for (const error of chainOf(failure)) {
      for (const recognize of RECOGNIZERS) {
        const kind = recognize(error);
        if (kind !== undefined) return kind;
      }
    }
    return 'broken';
  } catch {
    return 'broken';
  }
}

/** Whether a call that did not throw gave a response that a breaker counts as a failure, such as a 503 but no 404. */
export function isFailedResponse(value: unknown): boolean {
  return hasErrorStatus(value) && kindOf(value) !== 'answered';
}

function* chainOf(failure: unknown): Generator<ClientError> {
  let current = failure;
  for (let depth = 0; depth < MAX_CAUSES && typeof current === 'object' && current !== null; depth++) {
    const error: ClientError = current;
    yield error;
    // axios reports every abort as a cancellation, and leaves the reason on the signal.
    current = error.code === 'ERR_CANCELED' ? error.config?.signal?.reason : error.cause;
  }
}

const RECOGNIZERS = [ownKind, llmKind, stripeKind, httpKind, grpcKind, databaseKind, networkKind];

function ownKind(error: ClientError): FailureKind | undefined {
  if (!(error instanceof SwitchgearError)) return undefined;
  // A timeout of 0 found the enclosing budget spent, and so would the next attempt.
  if (error instanceof TimeoutError) return error.timeoutMs > 0 ? 'interrupted' : 'local';
  return error instanceof Refusal || error instanceof ConfigError ? 'local' : 'broken';
}

// HTTP

/** axios and the AWS SDK throw a 304, though it is the answer that a conditional request hopes for. */
const STATUSES = table({
  answered: [304],
  broken: [408],
  // 529 is what some providers send in place of 503.
  'turned-away': [429, 503, 529],
  interrupted: [502, 504],
  'server-error': [500],
});

function httpKind(error: ClientError): FailureKind | undefined {
  const status = effectiveStatusOf(error);
  if (status === undefined) return undefined;
  return STATUSES.get(status) ?? (status >= 400 && status < 500 ? 'answered' : 'broken');
}

/** OpenAI's and Anthropic's clients. Their errors are all named `Error`, and a minifier renames their classes. */
function llmKind(error: ClientError): FailureKind | undefined {
  if (!('status' in error && 'headers' in error)) return undefined;
  const { code, message }: ClientError = error;
  // This comes as a 429, but no wait cures it.
  if (code === 'insufficient_quota') return 'broken';
  if (message === 'Request was aborted.') return 'local';
  return /^Request (to \S+ )?timed out/.test(String(message)) ? 'interrupted' : undefined;
}

function stripeKind(error: ClientError): FailureKind | undefined {
  if (!isStripeError(error)) return undefined;
  const advice = headerOf(responseHeadersOf(error), 'stripe-should-retry');
  // One of Stripe's rate limits comes as a 400.
  const kind = error.code === 'rate_limit' ? 'turned-away' : httpKind(error);
  if (kind === 'answered') return advice === 'true' ? 'conflict' : kind;
  return advice === 'false' ? 'broken' : kind;
}

function isStripeError(error: ClientError): boolean {
  return 'rawType' in error && 'raw' in error;
}

/** Whether an error shows that its request was a write, which the dependency would do again if it came again. */
export function isUnsafeToRepeat(failure: unknown): boolean {
  try {
    for (const error of chainOf(failure)) {
      // Stripe's errors do not show their request, and repeating the wrong one charges a card twice.
      if (isStripeError(error)) return true;
      const request = [error.config, error.options, error.request].find((each) => typeof each?.method === 'string');
      if (request === undefined) continue;
      return /^(POST|PATCH)$/i.test(String(request.method)) && headerOf(request.headers, 'idempotency-key') === '';
    }
    return false;
  } catch {
    return true;
  }
}

// gRPC

const GRPC_CODES = table({
  // CANCELLED
  local: [1],
  // UNKNOWN, INTERNAL, DATA_LOSS
  broken: [2, 13, 15],
  // DEADLINE_EXCEEDED, UNAVAILABLE
  interrupted: [4, 14],
  // RESOURCE_EXHAUSTED
  'turned-away': [8],
});

function grpcKind({ code, details, metadata }: ClientError): FailureKind | undefined {
  if (typeof code !== 'number' || typeof details !== 'string' || typeof metadata !== 'object') return undefined;
  return GRPC_CODES.get(code) ?? 'answered';
}

// Databases

const POSTGRES_STATES = table({
  // Serialization failure, deadlock
  conflict: ['40001', '40P01'],
  // Too many connections, starting up
  'turned-away': ['53300', '57P03'],
  // Read-only, as a former primary is after a failover
  broken: ['25006'],
});
/** Classes of SQLSTATE: connection, resources, operator intervention (with statement timeouts), system, internal. */
const POSTGRES_UNWELL = /^(08|53|57|58|XX)/;

const MYSQL_NUMBERS = table({
  // Too many connections: in all, for the user, and for the account's quota
  'turned-away': [1040, 1203, 1226],
  // Bad values that have no SQLSTATE of their own: truncated, missing, of the wrong type, or failing a check
  answered: [1265, 1364, 1366, 3819],
});
/**
 * Classes of SQLSTATE: cardinality, data, constraint, log-in, deadlock, syntax or access, and a trigger's signal.
 * A deadlock is not a `conflict`: MySQL ends the transaction, so a statement repeated alone would be committed alone.
 */
const MYSQL_ANSWERED = /^(21|22|23|28|40|42|45)/;

/** A bad value, path or type, a log-in or right that is lacking, a write conflict, validation, and a duplicate key. */
const MONGODB_ANSWERED: readonly unknown[] = [2, 9, 13, 14, 18, 26, 28, 40, 48, 66, 112, 121, 11000];

const PRISMA_CODES = table({
  // No connection was free: in the pool, or in the database
  'turned-away': ['P2024', 'P2037'],
  // A raw query failed, for any reason
  broken: ['P2010'],
});
/** P2000 to P2026 are about the query or its data. So are P2033, a number too large, and P2034, a write conflict. */
const PRISMA_ANSWERED = /^P20([01]\d|2[0-6]|3[34])$/;

function databaseKind({ name, code, severity, errno, sqlState }: ClientError): FailureKind | undefined {
  if (typeof severity === 'string' && typeof code === 'string' && /^(\d[\dA-Z]|F0|HV|P0|XX)[\dA-Z]{3}$/.test(code)) {
    return POSTGRES_STATES.get(code) ?? (POSTGRES_UNWELL.test(code) ? 'broken' : 'answered');
  }
  if (typeof errno === 'number' && typeof sqlState === 'string') {
    return MYSQL_NUMBERS.get(errno) ?? (MYSQL_ANSWERED.test(sqlState) ? 'answered' : undefined);
  }
  if (name === 'MongoServerError' || name === 'MongoBulkWriteError') {
    return MONGODB_ANSWERED.includes(code) ? 'answered' : undefined;
  }
  if (name === 'PrismaClientKnownRequestError') {
    return PRISMA_CODES.get(code) ?? (PRISMA_ANSWERED.test(String(code)) ? 'answered' : undefined);
  }
  return name === 'PrismaClientValidationError' ? 'local' : undefined;
}

// Connections and timeouts

const CONNECT_TIMEOUT_CODES = ['ERR_SOCKET_CONNECTION_TIMEOUT', 'UND_ERR_CONNECT_TIMEOUT'];
const TIMEOUT_CODES: readonly unknown[] = [
  ...CONNECT_TIMEOUT_CODES,
  'ETIMEDOUT',
  'ESOCKETTIMEDOUT',
  // What axios calls its own timeout.
  'ECONNABORTED',
  'UND_ERR_HEADERS_TIMEOUT',
  'UND_ERR_BODY_TIMEOUT',
];

const NETWORK_CODES = table({
  'turned-away': [...CONNECT_TIMEOUT_CODES, 'ERR_HTTP2_GOAWAY_SESSION'],
  interrupted: ['ECONNRESET', 'EPIPE', 'UND_ERR_SOCKET', 'ERR_HTTP2_STREAM_ERROR', 'ERR_HTTP2_SESSION_ERROR'],
  dns: ['ENOTFOUND', 'EAI_AGAIN', 'EAI_FAIL', 'ESERVFAIL'],
});

/** Deno's `fetch` gives no codes, only text. */
const DENO_INTERRUPTED =
  /connection closed before message|connection reset|reading a body from connection|broken pipe|stream error received/i;

function networkKind(error: ClientError): FailureKind | undefined {
  const { name, code, message, cause } = error;
  const kind = NETWORK_CODES.get(code);
  if (kind !== undefined) return kind;
  if (isTimeout(error)) return 'interrupted';
  // axios gives a body that was cut off the same code as one that is malformed.
  if (code === 'ERR_BAD_RESPONSE' && message === 'stream has been aborted') return 'interrupted';
  // undici's report of an HTTP/2 stream that was cancelled, or closed with no answer.
  if (code === 'UND_ERR_INFO' && String(message).startsWith('HTTP/2')) return 'interrupted';
  if (name !== 'TypeError') return undefined;
  const text = String(isError(cause) ? cause.message : message);
  if (DENO_INTERRUPTED.test(text)) return 'interrupted';
  return text.includes('dns error') ? 'dns' : undefined;
}

/** Reasons of aborts that are known to be timeouts, though nothing in them says so. */
export const unnamedTimeouts = sharedByCopies('unnamedTimeouts', () => new WeakSet<object>());

/** Whether an error, or the reason of an abort, is a timeout: ours, an `AbortSignal.timeout`, or a client's own. */
export function isTimeout(reason: unknown): boolean {
  if (typeof reason !== 'object' || reason === null) return false;
  try {
    const { name, code, message }: ClientError = reason;
    if (name === 'TimeoutError' || TIMEOUT_CODES.includes(code) || unnamedTimeouts.has(reason)) return true;
    // axios passes its caller's abort on to `fetch` with only the message of the reason.
    return code === 'ERR_CANCELED' && /due to timeout|timed out/.test(String(message));
  } catch {
    return false;
  }
}

// Waits that a failure asks for

/** How long a response, an HTTP client's error or a refusal asks the caller to wait; 0 if it does not say. */
export function retryAfterMsOf(failure: unknown): number {
  const refusal = refusalOf(failure);
  if (refusal !== undefined) return refusal.retryAfterMs ?? 0;
  try {
    return parseRetryAfter(responseHeadersOf(failure));
  } catch {
    return 0;
  }
}

type PauseListener = (pauseMs: number) => void;

/**
 * A breaker that obeys a `Retry-After` pauses all calls, and an adaptive bulkhead needs to know for how long. Either
 * may be inside the other, so either may see the failure first. The first leaves its part here, under that failure:
 * the breaker leaves the length of the pause, and the bulkhead a listener.
 */
const pauses = new WeakMap<object, number | PauseListener>();

/** Says that a breaker pauses all calls because of `failure`. */
export function reportPause(failure: unknown, pauseMs: number): void {
  if (typeof failure !== 'object' || failure === null) return;
  const listener = pauses.get(failure);
  if (typeof listener === 'function') listener(pauseMs);
  pauses.set(failure, pauseMs);
}

/** Calls `listener` if a breaker has paused calls because of `failure`, or once it does. */
export function onPause(failure: unknown, listener: PauseListener): void {
  if (typeof failure !== 'object' || failure === null) return;
  const pauseMs = pauses.get(failure);
  if (typeof pauseMs === 'number') listener(pauseMs);
  else pauses.set(failure, listener);
}
