import { createServer, request as httpRequest } from 'node:http';
import { connect as connectHttp2, createServer as createHttp2Server } from 'node:http2';
import { PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { getRequestListener } from '@hono/node-server';
import express from 'express';
import Fastify from 'fastify';
import { Hono } from 'hono';
import * as forExpress from 'switchgear/express';
import * as forFastify from 'switchgear/fastify';
import * as forWeb from 'switchgear/web';
import { rateLimit as webRateLimit } from 'switchgear/web';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../support/gear.js';
import { until } from '../support/until.js';
import { frameworks, get, listen, statuses } from './frameworks.js';

const gearOf = () => connect({ redis: 'memory' });
const bulkheadOf = async (name = 'work') => (await gearOf()).bulkhead(name, { maxConcurrent: 1, maxWaitMs: 600_000 });
const occupancy = (bulkhead, active: number, queued = 0) =>
  expect.poll(() => bulkhead.status()).toMatchObject({ active, queued });

function gate() {
  let open: (value?: unknown) => void;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

/** Sends a request, and gives the function that hangs up. */
function call(url: string, { http2 = false, method = 'GET' } = {}) {
  if (!http2) {
    const request = httpRequest(url, { method }).on('error', () => {});
    request.end();
    return () => request.destroy();
  }
  const session = connectHttp2(url);
  onTestFinished(() => session.destroy());
  const stream = session.request({ ':path': '/', ':method': method }).on('error', () => {});
  return () => stream.close(8);
}

/** Serves until the test ends. `closed` settles once the server has seen the first client leave. */
async function watched(server) {
  server.closeAllConnections ??= () => {};
  const closed = gate();
  server.prependOnceListener('request', (_request, response) =>
    (response.stream ?? response).once('close', closed.open),
  );
  return { url: await listen(server), closed: closed.opened.then(() => nextTurn()) };
}

const servers = {
  async Fastify(http2, before, limit, handler) {
    const app = Fastify({ http2 }).get('/', { onRequest: [async () => before(), limit(forFastify)] }, handler);
    await app.ready();
    return app.server;
  },
  Express: (_http2, before, limit, handler) =>
    createServer(express().get('/', (_request, _response, next) => before().then(next), limit(forExpress), handler)),
  Hono(http2, before, limit, handler) {
    const app = new Hono().get('/', (_c, next) => before().then(next), limit(forWeb), handler);
    return (http2 ? createHttp2Server : createServer)(getRequestListener(app.fetch));
  },
};

describe.each([
  ['Fastify', 'HTTP/1.1', 'GET'],
  ['Fastify', 'HTTP/2', 'GET'],
  ['Fastify', 'HTTP/2', 'HEAD'],
  ['Express', 'HTTP/1.1', 'GET'],
  ['Hono', 'HTTP/1.1', 'GET'],
  ['Hono', 'HTTP/2', 'GET'],
])('%s on %s, for a %s', (name, protocol, method) => {
  test.each(['concurrencyLimit', 'rateLimit'])('a client that left before %s starts no handler', async (kind) => {
    const http2 = protocol === 'HTTP/2';
    const bulkhead = await bulkheadOf();
    const limiter = (await gearOf()).limiter('api', { algorithm: 'fixed-window', limit: 5, windowMs: 600_000 });
    const options = kind === 'rateLimit' ? { limiter, subject: () => 'ann' } : { bulkhead };
    const [hook, handler] = [gate(), vi.fn(() => new Promise(() => {}))];
    const before = vi.fn(() => hook.opened);
    const { url, closed } = await watched(await servers[name](http2, before, (from) => from[kind](options), handler));
    const leave = call(url, { http2, method });
    await until(() => before.mock.calls.length > 0);
    leave();
    await closed;
    hook.open();
    await nextTurn();
    await nextTurn();
    await occupancy(bulkhead, 0);
    expect(handler).not.toHaveBeenCalled();
  });

  test.each([
    ['hangs up stays charged', true, 4],
    ['waits is refunded', false, 5],
  ])('under countIf, a client that %s', async (_, leaves, remaining) => {
    const http2 = protocol === 'HTTP/2';
    const limiter = (await gearOf()).limiter('api', { algorithm: 'fixed-window', limit: 5, windowMs: 600_000 });
    const limit = (from) => from.rateLimit({ limiter, subject: () => 'ann', countIf: () => false });
    const work = gate();
    const handler = vi.fn(async (first, response) => {
      await work.opened;
      return name === 'Hono' ? first.text('ok') : response.send('ok');
    });
    const { url, closed } = await watched(await servers[name](http2, async () => {}, limit, handler));
    const leave = call(url, { http2, method });
    await until(() => handler.mock.calls.length > 0);
    if (leaves) leave();
    else work.open();
    await closed;
    work.open();
    await nextTurn();
    await nextTurn();
    expect(await limiter.peek('ann')).toMatchObject({ remaining });
  });
});

describe.each(frameworks)('in $name', ({ serve, concurrencyLimit }) => {
  test.each([
    ['answers', () => 'ok'],
    ['throws', () => Promise.reject(new Error('broken'))],
    ['starts a stream', () => new PassThrough()],
  ])('a handler whose client has left keeps its permit until it %s', async (_, answer) => {
    const [bulkhead, work] = [await bulkheadOf(), gate()];
    const handler = vi.fn(() => 'ok').mockImplementationOnce(() => work.opened.then(answer));
    const url = await serve({ use: [concurrencyLimit({ bulkhead })], routes: { '/': { handler } } });
    const leave = call(url);
    await until(() => handler.mock.calls.length > 0);
    const { signal, socket } = handler.mock.calls[0][0];
    leave();
    await until(() => socket?.closed ?? signal.aborted);
    const next = get(url);
    await occupancy(bulkhead, 1, 1);
    expect(handler).toHaveBeenCalledTimes(1);
    work.open();
    expect((await next).status).toBe(200);
  });

  test('a client that leaves the queue of one bulkhead frees its permit of another', async () => {
    const [outer, inner] = [await bulkheadOf('outer'), await bulkheadOf('inner')];
    await inner.acquire();
    const leave = call(await serve({ use: [outer, inner].map((bulkhead) => concurrencyLimit({ bulkhead })) }));
    await occupancy(inner, 1, 1);
    leave();
    await occupancy(outer, 0);
  });
});

describe('a handler that never answers a client that has left', () => {
  async function abandon(name: string, handler, http2 = false) {
    const bulkhead = await bulkheadOf();
    const limit = (from) => from.concurrencyLimit({ bulkhead });
    const { url, closed } = await watched(await servers[name](http2, async () => {}, limit, handler));
    const leave = call(url, { http2 });
    await occupancy(bulkhead, 1);
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => vi.useRealTimers());
    leave();
    await closed;
    return async (ms: number) => {
      vi.advanceTimersByTime(ms);
      await nextTurn();
      return (await bulkhead.status()).active;
    };
  }

  test.each([false, true])('keeps its permit while its promise is pending in Fastify (HTTP/2: %s)', async (http2) => {
    const work = gate();
    const activeAfter = await abandon('Fastify', () => work.opened, http2);
    expect(await activeAfter(60_000)).toBe(1);
    work.open();
    expect(await activeAfter(0)).toBe(0);
  });

  test.each([
    ['Express', () => {}],
    ['Fastify', () => {}],
    ['Fastify', async (_request, reply) => reply],
  ])('keeps its permit for 10 s where its end cannot be seen: %s, %s', async (name, handler) => {
    const activeAfter = await abandon(name, handler);
    expect([await activeAfter(9999), await activeAfter(1)]).toEqual([1, 0]);
  });
});

const hourly = { algorithm: 'fixed-window', limit: 2, windowMs: 3_600_000 };
const subject = () => 'user';

describe.each(frameworks)('$name', ({ serve, rateLimit, concurrencyLimit }) => {
  test('one middleware mounted twice counts a request once', async () => {
    const gear = await connect({ redis: 'memory' });
    const use = [
      rateLimit({ limiter: gear.limiter('api', hourly), subject }),
      concurrencyLimit({ bulkhead: gear.bulkhead('api', { maxConcurrent: 1, maxWaitMs: 1000 }) }),
    ];
    expect(await statuses(3, await serve({ use, routes: { '/': { use } } }))).toEqual([200, 200, 429]);
  });

  test('the handler does not run for a client that left while its request was being charged', async () => {
    const limiter = (await connect({ redis: 'memory' })).limiter('api', hourly);
    const [client, handler] = [new AbortController(), vi.fn(() => 'ok')];
    async function leave(request) {
      const { signal, socket } = request.raw ?? request;
      client.abort();
      await until(() => socket?.closed ?? signal.aborted);
      await nextTurn();
      return 'user';
    }
    const url = await serve({ use: [rateLimit({ limiter, subject: leave })], routes: { '/': { handler } } });
    await get(url, {}, { signal: client.signal }).catch(() => {});
    await until(async () => (await limiter.peek('user')).remaining === 1);
    await nextTurn();
    expect(handler).not.toHaveBeenCalled();
  });
});

test('a wrapped handler that is called again with the same Request charges it again', async () => {
  const limiter = (await connect({ redis: 'memory' })).limiter('api', { ...hourly, limit: 1 });
  const handler = webRateLimit({ limiter, subject }).wrap(() => new Response('ok'));
  const request = new Request('http://127.0.0.1/');
  expect([(await handler(request)).status, (await handler(request)).status]).toEqual([200, 429]);
});
