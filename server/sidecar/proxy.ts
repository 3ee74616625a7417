// `/upstreams/<name>/<path>`: sends a request on to that upstream's `url`, through the policies of `upstream()`.
// The origin comes from the file alone. Nothing is decoded or followed, so bodies and redirects pass as they are.
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { unescape as percentDecoded } from 'node:querystring';
import { finished, PassThrough, Readable } from 'node:stream';
import { Agent, type Dispatcher } from 'undici';
import { onAbort } from '../../client/core/context.js';
import { LeaseLostError } from '../../client/core/errors.js';
import { discard } from '../../client/core/responses.js';
import { errorAnswer, type HttpAnswer } from '../../client/integrations/http/answers.js';
import { timeout } from '../../client/policies/timeout.js';
import type { Upstream } from '../config/sections.js';
import { TOKEN_HEADER } from './access.js';
import { errorOf, REFUSAL_HEADER, refuse } from './answers.js';
import { findNamed, type Sidecar } from './state.js';

type UpstreamResponse = Omit<Dispatcher.ResponseData, 'body'> & { body: Readable };

/** A body is kept for retries only within both of these: its own size, and that of all that are kept at once. */
const MAX_KEPT_BYTES = 1024 * 1024;
const MAX_ALL_KEPT_BYTES = 32 * MAX_KEPT_BYTES;
/** The longest pause in a response's body, unless `until: body` makes it `timeoutMs`. Node's `fetch` has the same. */
const MAX_PAUSE_MS = 300_000;

const BAD_PATH = errorOf(
  400,
  'BAD_REQUEST',
  "The path may not have a .. segment, which could leave the upstream's url",
);
const BAD_ENCODING = errorOf(400, 'BAD_REQUEST', 'Transfer-Encoding can only be chunked. Use Content-Encoding');

/** It outlives reloads, so they drop no connection. The upstream's own timeout limits the wait for headers. */
const agent = new Agent({ headersTimeout: 0, maxHeaderSize: 64 * 1024 });

let keptBytes = 0;

export async function proxyRequest(
  { declared, logger }: Sidecar,
  name: string,
  request: IncomingMessage,
  response: ServerResponse,
  rest: string,
): Promise<void> {
  const upstream = findNamed('upstream', name, declared.upstreams);
  const path = pathWithin(upstream.url.pathname, rest);
  if (path === undefined) return refuse(response, BAD_PATH);
  const encoding = request.headers['transfer-encoding'];
  if (encoding !== undefined && encoding.toLowerCase() !== 'chunked') return refuse(response, BAD_ENCODING);

  const hangUp = hangUpOf(request.socket);
  let answer: UpstreamResponse | undefined;
  try {
    answer = await send(upstream, path, request, hangUp);
    relay(answer, response, hangUp, pauseMsOf(upstream));
  } catch (error) {
    // There is an answer if the caller has just left, or if Node refused to write one of its headers.
    discard(answer);
    if (hangUp.aborted) return;
    const refusal = errorAnswer(error);
    // An error's message may hold the address, and its other fields a part of the response.
    if (refusal === undefined) logger.debug({ upstream: name, code: codeOf(error) }, 'An upstream gave no answer');
    return refuse(response, refusal ?? failureOf(error));
  }
}

const codeOf = (error: unknown): string => String((error as NodeJS.ErrnoException).code ?? (error as Error).name);

function failureOf(error: unknown): HttpAnswer {
  if (error instanceof LeaseLostError) return errorOf(503, error.code, 'The request lost its permit, and was aborted');
  return errorOf(502, 'UPSTREAM_FAILED', `The upstream gave no answer (${codeOf(error)})`);
}

const pauseMsOf = ({ settings }: Upstream): number =>
  settings.until === 'body' ? Math.ceil(settings.timeoutMs) : MAX_PAUSE_MS;

const hangUps = new WeakMap<Socket, AbortSignal>();

/** Aborts when the caller leaves. A signal is slow to make, so the requests of one connection share it. */
function hangUpOf(socket: Socket): AbortSignal {
  const known = hangUps.get(socket);
  if (known !== undefined) return known;
  const controller = new AbortController();
  socket.once('close', () => controller.abort());
  // With one watcher that stays, the policies need not add and remove a listener for each request.
  onAbort(controller.signal, () => {});
  hangUps.set(socket, controller.signal);
  return controller.signal;
}

// The request

async function send(
  upstream: Upstream,
  path: string,
  request: IncomingMessage,
  signal: AbortSignal,
): Promise<UpstreamResponse> {
  const { url, settings } = upstream;
  const { method = 'GET' } = request;
  const ownKey = request.headers['idempotency-key'] as string | undefined;
  const { key, isSafe } = upstream.idempotencyOf(method, ownKey);
  const headers = requestHeaders(request, key === ownKey ? undefined : key);
  const sendWith = (repeatable: boolean, body: () => Buffer | PassThrough | null) =>
    upstream.send({ host: url.host, repeatable, signal }, (attempt) =>
      agent
        .request({
          origin: url.origin,
          path,
          method,
          headers,
          body: body(),
          signal: attempt.signal,
          bodyTimeout: pauseMsOf(upstream),
        })
        .then(withoutAbsentBody),
    );

  const length = request.headers['transfer-encoding'] ? Infinity : Number(request.headers['content-length'] ?? 0);
  if (length === 0) return sendWith(isSafe, () => null);
  const mayRepeat = isSafe && (settings.retry !== undefined || settings.hedgeAfterMs !== undefined);
  if (!mayRepeat || length > MAX_KEPT_BYTES || keptBytes + length > MAX_ALL_KEPT_BYTES) {
    return sendWith(false, () => streamOf(request));
  }
  keptBytes += length;
  try {
    const kept = await timeout(settings.timeoutMs).execute(() => wholeBody(request), { signal });
    return await sendWith(true, () => kept);
  } finally {
    keptBytes -= length;
  }
}

/** A 304 may state the length of the body that it leaves out. undici takes that for a body that was cut off. */
function withoutAbsentBody(answer: Dispatcher.ResponseData): UpstreamResponse {
  if (answer.statusCode !== 304) return answer;
  answer.body.on('error', () => {}).resume();
  return { ...answer, body: Readable.from([]) };
}

/** Never settles if the caller leaves. */
function wholeBody(request: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  request.on('data', (chunk) => chunks.push(chunk));
  return new Promise((resolve) => request.once('end', () => resolve(Buffer.concat(chunks.splice(0)))));
}

/** undici destroys a body that it gives up on. The rest is then read and dropped, so that the caller gets its answer. */
function streamOf(request: IncomingMessage): PassThrough {
  const body = new PassThrough();
  return request.pipe(body).once('close', () => request.unpipe(body).resume());
}

// The path

/** Where some server ends a segment: Windows at `\`, Java at `;`, and one that decodes first at `?`, `#` or NUL. */
const DOT_DOT = /[/\\]\.\.(?:[/\\;?#\0]|$)/;
const MAX_DECODINGS = 4;

/** Gives the base path followed by `rest` as it was sent, or nothing if a server could read that as leaving the base. */
function pathWithin(base: string, rest: string): string | undefined {
  if (!rest.startsWith('/')) return base + rest;
  if (canClimb(rest.split('?', 1)[0] as string)) return undefined;
  // A server may read `//name/` at the start as a host.
  return (base.replace(/\/$/, '') + rest).replace(/^[/\\]+/, '/');
}

/** Each server on the way may decode the path once more, and some drop white space. */
function canClimb(path: string): boolean {
  let text = path;
  for (let decodings = 0; decodings <= MAX_DECODINGS; decodings++) {
    if (DOT_DOT.test(text.replace(/\s/g, ''))) return true;
    const decoded = text.includes('%') ? percentDecoded(text) : text;
    if (decoded === text) return false;
    text = decoded;
  }
  return true;
}

// Headers

const HOP_BY_HOP = [
  'connection',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
];
/** Some servers route by these, in place of the request's own host or path. */
const REROUTING = ['forwarded', 'x-forwarded-host', 'x-original-url', 'x-rewrite-url'];
/** Node has already answered an `Expect`. */
const NOT_SENT = new Set([...HOP_BY_HOP, ...REROUTING, 'host', 'expect', TOKEN_HEADER]);
const NOT_RETURNED = new Set([...HOP_BY_HOP, REFUSAL_HEADER.toLowerCase()]);

/** The headers that `Connection` names are hop-by-hop too. */
const namedBy = (connection: string | string[] = ''): string[] =>
  String(connection)
    .split(',')
    .map((name) => name.trim().toLowerCase());

/** Names and values in turn, with the caller's order, spelling and repeats. */
function requestHeaders({ headers, rawHeaders }: IncomingMessage, newKey: string | undefined): string[] {
  const dropped = namedBy(headers.connection);
  if (newKey !== undefined) dropped.push('idempotency-key');
  const sent = newKey === undefined ? [] : ['Idempotency-Key', newKey];
  for (let i = 0; i < rawHeaders.length; i += 2) {
    const name = rawHeaders[i] as string;
    const lowerName = name.toLowerCase();
    if (!NOT_SENT.has(lowerName) && !dropped.includes(lowerName)) sent.push(name, rawHeaders[i + 1] as string);
  }
  return sent;
}

function responseHeaders(headers: IncomingHttpHeaders): (string | string[])[] {
  const dropped = namedBy(headers.connection);
  const returned: (string | string[])[] = [];
  for (const name of Object.keys(headers)) {
    if (NOT_RETURNED.has(name) || dropped.includes(name)) continue;
    // Node re-encodes a Content-Disposition that comes after Content-Length, which breaks a file name in UTF-8.
    if (name === 'content-disposition') returned.unshift(name, headers[name] as string);
    else returned.push(name, headers[name] as string | string[]);
  }
  return returned;
}

// The response

function relay(answer: UpstreamResponse, response: ServerResponse, hangUp: AbortSignal, pauseMs: number): void {
  const { statusCode, headers, body } = answer;
  hangUp.throwIfAborted();
  response.writeHead(statusCode, responseHeaders(headers));
  // Most bodies come whole with their headers, and can leave in one write.
  if (!body.destroyed && body.readableLength === Number(headers['content-length'])) {
    response.end(body.read());
    return void body.resume();
  }
  // A body that breaks must not look whole to the caller.
  finished(body, (error) => error && response.destroy());
  response.once('close', () => body.destroy());
  // The first server-sent event may be long in coming. `flushHeaders` would re-encode headers that are not ASCII.
  if (body.readableLength === 0) response.write('', 'latin1');
  // undici times the upstream's pauses. This times the caller's, who would otherwise keep a permit by not reading.
  response.setTimeout(pauseMs, () => response.writableNeedDrain && response.destroy());
  body.pipe(response);
}
