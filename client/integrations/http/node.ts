// What the frameworks that run on Node's own response share: how a request is stopped, and how to tell that it has ended.

import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import type { Http2ServerResponse } from 'node:http2';
import type { Socket } from 'node:net';
import { finished } from 'node:stream';
import type { HttpAnswer } from './answers.js';
import { type CommonConcurrencyLimitOptions, concurrencyLimiter } from './concurrency-limit.js';

/** The `(request, response, next)` shape that Fastify's hooks and Express's middleware share. */
type Step<Request, Response> = (request: Request, response: Response, next: (error?: Error) => void) => void;

/**
 * Turns "may this request go on?" into a step. A request that may not is stopped by never calling `next`:
 * Fastify runs the handler after an async hook whose reply is still unsent, as it is if the client has left.
 */
export function step<Request, Response>(
  rawOf: (response: Response) => ServerResponse,
  mayGoOn: (request: Request, response: Response) => Promise<boolean>,
): Step<Request, Response> {
  return (request, response, next) => {
    mayGoOn(request, response)
      .then((goOn) => (goOn ? next() : handlerOf(rawOf(response))?.end()))
      // To `next`, a falsy error means success.
      .catch((error: Error | undefined) => next(error || new Error('A callback rejected without an error')));
  };
}

/** Whether the client has left, or something further out, such as a timeout, has answered. */
export function isGivenUp(response: ServerResponse): boolean {
  // A response that is pipelined, or on HTTP/2, is never marked as destroyed. On HTTP/2 the socket stands for the stream.
  return response.destroyed || response.writableEnded || response.req?.socket?.destroyed === true;
}

export function isForwarded({ headers }: { headers: IncomingHttpHeaders }): boolean {
  return headers['x-forwarded-for'] !== undefined;
}

/** How long a permit outlasts its client, when nothing shows whether the handler is still at work. */
const UNSEEN_HANDLER_MS = 10_000;

/** What is known of the handler of a request that holds permits. */
interface Handler {
  /** The framework will tell when it ends. */
  isWatched: boolean;
  readonly ended: Promise<void>;
  end(): void;
}

const HANDLER = Symbol.for('switchgear.handler');
type WithHandler = ServerResponse & { [HANDLER]?: Handler };

export function handlerOf(response: WithHandler): Handler | undefined {
  return response[HANDLER];
}

function newHandler(): Handler {
  let end = (): void => {};
  const ended = new Promise<void>((resolve) => {
    end = resolve;
  });
  return { isWatched: false, ended, end };
}

/** For a client that left unanswered. The handler is done when it tries to answer, which some never do. */
async function handlerEnd(response: ServerResponse, handler: Handler): Promise<void> {
  for (const method of ['writeHead', 'write', 'end'] as const) {
    const original = response[method];
    Reflect.set(response, method, (...args: unknown[]) => {
      handler.end();
      return Reflect.apply(original, response, args);
    });
  }
  response.once('pipe', handler.end);
  const timer = setTimeout(() => handler.isWatched || handler.end(), UNSEEN_HANDLER_MS).unref();
  await handler.ended;
  clearTimeout(timer);
}

/** Stands for a `Response` before an adaptive cap. A real one would cost every request several microseconds. */
function sentResponse({ statusCode }: ServerResponse): object {
  return { [Symbol.toStringTag]: 'Response', status: statusCode };
}

/** `concurrencyLimit` for a framework that runs on Node's own response. */
export function concurrencyStep<Request extends object, Response>(
  options: CommonConcurrencyLimitOptions<Request, Response>,
  rawOf: (response: Response) => ServerResponse,
  send: (response: Response, answer: HttpAnswer) => void,
): (request: Request, response: Response) => Promise<boolean> {
  const admit = concurrencyLimiter(options);
  return async (request, response) => {
    const raw: WithHandler = rawOf(response);
    const gone = new AbortController();
    let onClose = (): void => gone.abort();
    if (isGivenUp(raw)) return false;
    whenClosed(raw, () => onClose());

    const admission = await admit(request, response, gone.signal);
    if (admission.outcome === 'rejected') send(response, admission.answer);
    if (admission.outcome !== 'admitted') return admission.outcome === 'skipped';
    if (isGivenUp(raw)) {
      gone.abort();
      admission.release({ error: gone.signal.reason });
      return false;
    }

    raw[HANDLER] ??= newHandler();
    const handler = raw[HANDLER];
    const release = (): void => admission.release({ value: sentResponse(raw) });
    onClose = () => {
      if (raw.writableEnded) return release();
      // The bulkhead learns nothing from a call whose signal has aborted.
      gone.abort();
      if (raw.headersSent) release();
      else void handlerEnd(raw, handler).then(release);
    };
    return true;
  };
}

/** Calls back once the whole response has been written, and never if the client leaves first. */
export function whenAnswered(response: ServerResponse, callback: () => void): void {
  whenClosed(response, () => {
    // On HTTP/2, a response is marked as ended when its client leaves, and still has the default status of 200.
    const isAborted = (response as Partial<Pick<Http2ServerResponse, 'stream'>>).stream?.aborted;
    if (response.writableEnded && !isAborted) callback();
  });
}

/** Calls back once, when the response has ended or its client has left. */
function whenClosed(response: ServerResponse, callback: () => void): void {
  if (response.req.httpVersionMajor === 2 && 'stream' in response) {
    // An HTTP/2 response to HEAD is not told that its stream has closed.
    (response as unknown as Http2ServerResponse).stream.once('close', callback);
    return;
  }
  // A pipelined response has no socket until those before it end, and is not told if the connection closes first.
  const queued = response.socket === null ? closeListeners(response.req.socket) : undefined;
  const close = (): void => {
    stopWatching();
    queued?.delete(close);
    callback();
  };
  const stopWatching = finished(response, close);
  queued?.add(close);
}

const listenersBySocket = new WeakMap<Socket, Set<() => void>>();

/** One real listener a socket, however deep the client pipelines. */
function closeListeners(socket: Socket): Set<() => void> {
  const known = listenersBySocket.get(socket);
  if (known !== undefined) return known;
  const listeners = new Set<() => void>();
  listenersBySocket.set(socket, listeners);
  socket.once('close', () => {
    for (const listener of listeners) listener();
  });
  return listeners;
}
