import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { connect, constants, createServer } from 'node:http2';
import { Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import axios from 'axios';
import got from 'got';
import { retry } from 'switchgear';
import * as undici from 'undici';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { serve } from './support.js';

type Limits = { timeoutMs?: number; signal?: AbortSignal };

const clients = {
  async fetch(url: string, { timeoutMs, signal }: Limits = {}) {
    const response = await fetch(url, { signal: timeoutMs ? AbortSignal.timeout(timeoutMs) : signal });
    await response.text();
    return response;
  },
  axios: (url: string, { timeoutMs, signal }: Limits = {}) =>
    axios.get(url, { timeout: timeoutMs, signal, proxy: false }),
  got: (url: string, { timeoutMs, signal }: Limits = {}) =>
    got(url, { retry: { limit: 0 }, timeout: { request: timeoutMs }, signal }),
  async 'node:http'(url: string, { timeoutMs, signal }: Limits = {}) {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      get(url, { signal: timeoutMs ? AbortSignal.timeout(timeoutMs) : signal }, resolve).on('error', reject);
    });
    await text(response);
    throw Object.assign(new Error('Bad status'), { statusCode: response.statusCode, headers: response.headers });
  },
};

async function attempts(call: () => unknown) {
  const fn = vi.fn(call);
  await Promise.allSettled([retry({ maxRetries: 4, backoff: 'immediate' }).execute(fn)]);
  return fn.mock.calls.length;
}

/** Every socket resolves names through a resolver that knows none. */
function failLookups(code: string) {
  const connect = Socket.prototype.connect;
  const lookup = (_host, _options, done) =>
    setImmediate(done, Object.assign(new Error(`getaddrinfo ${code}`), { code }));
  const spy = vi.spyOn(Socket.prototype, 'connect').mockImplementation(function (this: Socket, ...args) {
    const [options, listener] = args.flat();
    return connect.call(this, { ...options, lookup }, listener ?? undefined);
  });
  onTestFinished(() => spy.mockRestore());
}

describe.each(Object.entries(clients))('with four retries allowed, %s', (_, request) => {
  test('is tried 5 times for 429, 502, 503 and 504, 3 times for 500, and once for other statuses', async () => {
    const { url } = await serve((response, _, { url }) => response.writeHead(Number(url?.slice(1))).end());
    const expected = { 429: 5, 502: 5, 503: 5, 504: 5, 500: 3, 501: 1, 400: 1, 401: 1, 404: 1, 408: 1, 409: 1 };
    const actual = {};
    for (const status of Object.keys(expected)) actual[status] = await attempts(() => request(url + status));
    expect(actual).toEqual(expected);
  });

  test.each([
    ['a reset', (response) => response.socket.resetAndDestroy()],
    ['a connection closed with no answer', (response) => response.socket.end()],
    [
      'a body cut short',
      (response) => response.writeHead(200, { 'content-length': 9 }).write('a', () => response.socket.end()),
    ],
  ])('is tried 5 times for %s', async (_, answer) => {
    const { url } = await serve(answer);
    expect(await attempts(() => request(url))).toBe(5);
  });

  test('is tried 5 times for a timeout, its own or a signal’s', async () => {
    const { url } = await serve(() => {});
    expect(await attempts(() => request(url, { timeoutMs: 5 }))).toBe(5);
    expect(await attempts(() => request(url, { signal: AbortSignal.timeout(5) }))).toBe(5);
  });

  test('is tried once when aborted', async () => {
    const controller = new AbortController();
    const { url } = await serve(() => controller.abort());
    expect(await attempts(() => request(url, { signal: controller.signal }))).toBe(1);
  });

  test('is tried once for a refused connection', async () => {
    const { url, close } = await serve(() => {});
    close();
    expect(await attempts(() => request(url))).toBe(1);
  });

  test.each(['ENOTFOUND', 'EAI_AGAIN'])('is tried twice for %s', async (code) => {
    failLookups(code);
    expect(await attempts(() => request('http://localhost:4/'))).toBe(2);
  });

  test('gives up when Retry-After is longer than maxDelayMs', async () => {
    const { url } = await serve((response) => response.writeHead(429, { 'Retry-After': 31 }).end());
    expect(await attempts(() => request(url))).toBe(1);
  });
});

test('the unread stream in a discarded axios error is closed', async () => {
  const server = await serve((response, count) => (count < 3 ? response.writeHead(503).write('x') : response.end()));
  await retry({ backoff: 'immediate' }).execute(() => axios.get(server.url, { responseType: 'stream', proxy: false }));
  await expect.poll(server.open).toBe(0);
  expect(server.seen).toHaveLength(3);
});

describe.each([
  ['axios', (url, method, headers) => axios({ url, method, headers, proxy: false })],
  ['got', (url, method, headers) => got(url, { method, headers, retry: { limit: 0 } })],
])('a write by %s', (_, send) => {
  test.each([
    ['POST', {}, { 429: 5, 503: 5, 500: 1, 502: 1, 504: 1, reset: 1 }],
    ['PATCH', {}, { 503: 5, 504: 1 }],
    ['POST', { 'Idempotency-Key': 'order-1' }, { 500: 3, 504: 5, reset: 5 }],
    ['PUT', {}, { 504: 5, reset: 5 }],
  ])('is repeated only if that is safe: %s with %j', async (method, headers, expected) => {
    const { url } = await serve((response, _, { url }) =>
      url === '/reset' ? response.socket.resetAndDestroy() : response.writeHead(Number(url?.slice(1))).end(),
    );
    const actual = {};
    for (const answer of Object.keys(expected))
      actual[answer] = await attempts(() => send(url + answer, method, headers));
    expect(actual).toEqual(expected);
  });
});

test('a reset HTTP/2 stream is retried', async () => {
  const server = createServer().on('stream', (stream) =>
    stream.on('error', () => {}).close(constants.NGHTTP2_INTERNAL_ERROR),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const session = connect(`http://127.0.0.1:${server.address().port}`);
  onTestFinished(() => {
    session.destroy();
    server.close();
  });
  expect(await attempts(() => once(session.request(), 'response'))).toBe(5);
});

test('the unread body of a discarded undici response is closed', async () => {
  const server = await serve((response, count) => (count < 3 ? response.writeHead(503).write('x') : response.end()));
  const { statusCode } = await retry({ backoff: 'immediate' }).execute(() => undici.request(server.url));
  expect(statusCode).toBe(200);
  await expect.poll(server.open).toBe(0);
});
