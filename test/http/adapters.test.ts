import { getEventListeners } from 'node:events';
import { getRequestListener } from '@hono/node-server';
import Fastify from 'fastify';
import { Hono } from 'hono';
import {
  BulkheadFullError,
  CircuitOpenError,
  ConfigError,
  OverloadedError,
  RateLimitedError,
  StoreUnavailableError,
  TimeoutError,
} from 'switchgear';
import * as forFastify from 'switchgear/fastify';
import { concurrencyLimit, errorHandler, errorResponse, healthChecks, rateLimit } from 'switchgear/web';
import { describe, expect, test, vi } from 'vitest';
import { serve } from '../policies/support.js';
import { connect } from '../support/gear.js';
import { frameworks, get } from './frameworks.js';

const limiterOf = async (limit: number) =>
  (await connect()).limiter('api', { algorithm: 'fixed-window', limit, windowMs: 600_000 });
const request = (path = '/', init = {}) => new Request(`http://app.test${path}`, init);

describe('Fastify', () => {
  test('a route’s response schema does not reshape a 429', async () => {
    const schema = { response: { '4xx': { type: 'object', properties: { error: { type: 'string' } } } } };
    const onRequest = forFastify.rateLimit({ limiter: await limiterOf(0) });
    const app = Fastify().get('/', { schema, onRequest }, async () => 'ok');
    expect((await app.inject('/')).json().error.code).toBe('RATE_LIMITED');
  });

  test('an onRefused that returns the reply unsent still gets the standard answer', async () => {
    const onRefused = (_request, reply) => reply.header('link', '</plans>');
    const onRequest = forFastify.rateLimit({ limiter: await limiterOf(0), onRefused });
    const response = await Fastify()
      .get('/', { onRequest }, async () => 'ok')
      .inject('/');
    expect([response.statusCode, response.headers.link]).toEqual([429, '</plans>']);
  });

  test('injected requests take and free permits', async () => {
    const bulkhead = (await connect()).bulkhead('work', { maxConcurrent: 1 });
    const app = Fastify().get('/', { onRequest: forFastify.concurrencyLimit({ bulkhead }) }, async () => 'ok');
    expect([(await app.inject('/')).body, (await app.inject('/')).body]).toEqual(['ok', 'ok']);
    await expect.poll(() => bulkhead.status()).toMatchObject({ active: 0 });
  });

  test('other errors reach the application’s own handler, or keep their status', async () => {
    const teapot = () => Promise.reject(Object.assign(new Error('short and stout'), { statusCode: 418 }));
    const answer = (handler) => Fastify().setErrorHandler(handler).get('/', teapot).inject('/');
    expect((await answer(forFastify.errorHandler())).statusCode).toBe(418);
    expect((await answer(forFastify.errorHandler(async ({ message }) => `own: ${message}`))).body).toBe(
      'own: short and stout',
    );
  });
});

describe('web handlers', () => {
  test('subject is required, since a Request has no address', async () => {
    const limiter = await limiterOf(1);
    expect(() => rateLimit({ limiter })).toThrow(expect.objectContaining({ name: 'ConfigError', field: 'subject' }));
  });

  test('a Next.js-style handler keeps its arguments, and callbacks see the second', async () => {
    const limit = rateLimit({ limiter: await limiterOf(1), subject: async (_, { params }) => (await params).team });
    const GET = limit.wrap(async (_request, { params }) => Response.json(await params));
    const call = (team: string) => GET(request(), { params: Promise.resolve({ team }) });
    expect(await (await call('red')).json()).toEqual({ team: 'red' });
    expect([(await call('red')).status, (await call('blue')).status]).toEqual([429, 200]);
  });

  test.each([undefined, null])(
    'a handler that gives %s, as Next.js middleware does, lets the request go on',
    async (nothing) => {
      const bulkhead = (await connect()).bulkhead('work', { maxConcurrent: 1, leaseMs: 600_000 });
      const limit = rateLimit({ limiter: await limiterOf(2), subject: () => 'ann' });
      const layers = [concurrencyLimit({ bulkhead }), limit, healthChecks(), errorHandler()];
      const handle = layers.reduce(
        (inner, layer) => layer.wrap(inner),
        () => nothing,
      );
      expect([await handle(request()), await handle(request())]).toEqual([nothing, nothing]);
      expect((await handle(request())).status).toBe(429);
    },
  );

  test('a response with immutable headers still gets the limit’s', async () => {
    const limit = rateLimit({ limiter: await limiterOf(5), subject: () => 'ann' });
    const redirect = () => Response.redirect('http://app.test/next', 302);
    for (const handle of [limit.wrap(redirect), new Hono().use(limit).get('/', redirect).fetch]) {
      const { status, headers } = await handle(request());
      expect([status, headers.get('location'), headers.get('x-ratelimit-limit')]).toEqual([
        302,
        'http://app.test/next',
        '5',
      ]);
    }
  });

  test('in Hono, callbacks see the context, and a refusal keeps the headers set before it', async () => {
    const app = new Hono()
      .use((c, next) => {
        c.set('user', 'ann');
        c.res.headers.set('access-control-allow-origin', '*');
        return next();
      })
      .use(rateLimit({ limiter: await limiterOf(0), subject: (_, c) => c.get('user') }));
    const { status, headers } = await app.request('/');
    expect([status, headers.get('access-control-allow-origin')]).toEqual([429, '*']);
  });

  test('a permit is freed, and no listener left, even if nobody reads a plain body', async () => {
    const bulkhead = (await connect()).bulkhead('work', { maxConcurrent: 1, leaseMs: 600_000 });
    const incoming = request();
    await concurrencyLimit({ bulkhead }).wrap(() => new Response('dropped'))(incoming);
    await expect.poll(() => bulkhead.status()).toMatchObject({ active: 0 });
    expect(getEventListeners(incoming.signal, 'abort')).toEqual([]);
  });

  test('errors other than refusals and timeouts pass through as they are', async () => {
    const error = new Error('broken');
    await expect(errorHandler().wrap(() => Promise.reject(error))(request())).rejects.toBe(error);
    expect([errorResponse(error), errorResponse(new CircuitOpenError('db')).status]).toEqual([undefined, 503]);
  });

  test('readiness requests that overlap share one run of the checks', async () => {
    const db = vi.fn(async () => {});
    const handle = healthChecks({ required: { db } }).wrap(() => new Response());
    const responses = await Promise.all([1, 2, 3].map(() => handle(request('/readyz'))));
    expect(await Promise.all(responses.map((response) => response.json()))).toMatchObject(
      Array(3).fill({ status: 'ok' }),
    );
    expect(db).toHaveBeenCalledTimes(1);
  });
});

test.each([false, true])('a fetched response passes through the middleware (under Hono: %s)', async (underHono) => {
  // This replaces the global `Response` for good.
  if (underHono) getRequestListener(() => new Response());
  const { url } = await serve(({ socket }) =>
    socket.end('HTTP/1.1 200 Успех\r\nconnection: close\r\ncontent-length: 1\r\n\r\na'),
  );
  const bulkhead = (await connect()).bulkhead('proxy', { maxConcurrent: 1 });
  for (const limit of [
    concurrencyLimit({ bulkhead }),
    rateLimit({ limiter: await limiterOf(1), subject: () => 'a' }),
  ]) {
    expect(await (await limit.wrap(() => fetch(url))(request())).text()).toBe('a');
  }
});

describe.each(frameworks)('errorHandler in $name', ({ serve }) => {
  const answerTo = async (error: Error) =>
    get(await serve({ routes: { '/': { handler: () => Promise.reject(error) } } }));

  test.each([
    [new RateLimitedError('ledger', 1001), 429, '2'],
    [new RateLimitedError('ledger', null), 429, null],
    [new CircuitOpenError('ledger', 30_000), 503, '30'],
    [new CircuitOpenError('ledger', null), 503, null],
    [new BulkheadFullError('ledger'), 503, null],
    [new OverloadedError('ledger', 0), 503, '1'],
    [new StoreUnavailableError('ledger'), 503, null],
    [new TimeoutError(50), 504, null],
  ])('%s is a %i with Retry-After %s', async (error, status, retryAfter) => {
    const response = await answerTo(error);
    expect([response.status, response.headers.get('retry-after')]).toEqual([status, retryAfter]);
    expect(await response.json()).toEqual({
      error: { code: error.code, message: expect.not.stringContaining('ledger') },
    });
  });

  test.each([
    [new RateLimitedError('ledger', 1001), 429, '2'],
    [new CircuitOpenError('ledger', 30_000), 503, '30'],
    [new TimeoutError(50), 504, null],
  ])('%s inside a client library’s error is a %i', async (cause, status, retryAfter) => {
    const response = await answerTo(new Error('Connection error.', { cause: new TypeError('failed', { cause }) }));
    expect([response.status, response.headers.get('retry-after')]).toEqual([status, retryAfter]);
  });

  test('an error with a status of its own is not answered for its cause', async () => {
    const error = Object.assign(new Error('chosen', { cause: new CircuitOpenError('ledger') }), { status: 500 });
    expect((await answerTo(error)).status).toBe(500);
  });

  test.each([new Error('broken'), new ConfigError('cost', 'is wrong')])(
    '%s is left to the framework',
    async (error) => {
      expect((await answerTo(error)).status).toBe(500);
    },
  );
});
