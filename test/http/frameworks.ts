import { once } from 'node:events';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { getRequestListener } from '@hono/node-server';
import express5 from 'express';
import express4 from 'express4';
import Fastify from 'fastify';
import { Hono } from 'hono';
import * as forExpress from 'switchgear/express';
import * as forFastify from 'switchgear/fastify';
import * as forWeb from 'switchgear/web';
import { onTestFinished } from 'vitest';

/** What a handler gives to answer with a status. */
export class Status {
  code: number;
  constructor(code: number) {
    this.code = code;
  }
}

/** An application, described once for every framework. A handler gives text or a Node stream, or throws. */
export interface App {
  health?: object;
  use?: unknown[];
  routes?: Record<string, { use?: unknown[]; handler?: (request) => unknown }>;
  trustProxy?: boolean;
}

const routesOf = ({ routes = { '/': {} } }: App) =>
  Object.entries(routes).map(([path, { use = [], handler = () => 'ok' }]) => ({ path, use, handler }));

/** Serves on loopback until the test ends, and gives the origin. */
export async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

export const get = (url: string, headers = {}, init = {}) => fetch(url, { headers, ...init });

/** The statuses of `count` requests made one after another. */
export async function statuses(count: number, url: string, headers = {}) {
  const seen: number[] = [];
  while (seen.length < count) {
    const response = await get(url, headers);
    await response.arrayBuffer();
    seen.push(response.status);
  }
  return seen;
}

const nodeHeader = (name: string) => (request) => request.headers[name];
const webHeader = (name: string) => (request) => request.headers.get(name);

const fastify = {
  name: 'Fastify',
  ...forFastify,
  header: nodeHeader,
  answerText: (text: string) => (_request, reply) => void reply.send(text),
  async serve(spec: App) {
    const app = Fastify({ trustProxy: spec.trustProxy ?? false });
    app.setErrorHandler(forFastify.errorHandler());
    // Compression and the like send late, which is when a careless hook lets the handler run.
    app.addHook('onSend', () => new Promise((resolve) => setImmediate(resolve)));
    if (spec.health) app.register(forFastify.healthChecks(spec.health));
    for (const hook of spec.use ?? []) app.addHook('onRequest', hook);
    for (const { path, use, handler } of routesOf(spec)) {
      app.get(path, { preHandler: use }, async (request, reply) => {
        const body = await handler(request);
        return body instanceof Status ? reply.code(body.code).send('') : body;
      });
    }
    await app.ready();
    return listen(app.server);
  },
};

const express = (name: string, create) => ({
  name,
  ...forExpress,
  header: nodeHeader,
  answerText: (text: string) => (_request, response) => void response.send(text),
  serve(spec: App) {
    const app = create().set('trust proxy', spec.trustProxy ?? false);
    if (spec.health) app.use(forExpress.healthChecks(spec.health));
    for (const middleware of spec.use ?? []) app.use(middleware);
    for (const { path, use, handler } of routesOf(spec)) {
      app.get(path, ...use, (request, response, next) => {
        const send = (body) => {
          if (body instanceof Status) response.sendStatus(body.code);
          else if (body instanceof Readable) body.pipe(response);
          else response.send(body);
        };
        Promise.resolve(request).then(handler).then(send).catch(next);
      });
    }
    return listen(createServer(app.use(forExpress.errorHandler())));
  },
});

const respond = (body, init?) =>
  body instanceof Status
    ? new Response('', { status: body.code })
    : new Response(body instanceof Readable ? Readable.toWeb(body) : body, init);
const web = { ...forWeb, header: webHeader, answerText: (text: string) => () => new Response(text, { status: 429 }) };

const hono = {
  name: 'Hono',
  ...web,
  serve(spec: App) {
    const app = new Hono().onError((error, c) => c.text(error.message, 500)).use(forWeb.errorHandler());
    if (spec.health) app.use(forWeb.healthChecks(spec.health));
    for (const middleware of spec.use ?? []) app.use(middleware);
    for (const { path, use, handler } of routesOf(spec)) {
      // Hono on Node cannot answer HEAD from a Response that was built without options.
      app.get(path, ...use, async (c) => respond(await handler(c.req.raw), c.req.method === 'HEAD' ? {} : undefined));
    }
    return listen(createServer(getRequestListener(app.fetch)));
  },
};

const wrapAll = (layers, handler) => layers.reduceRight((inner, layer) => layer.wrap(inner), handler);

const wrapped = {
  name: 'a wrapped handler',
  ...web,
  serve(spec: App) {
    const routes = new Map(
      routesOf(spec).map(({ path, use, handler }) => [
        path,
        wrapAll(use, async (request) => respond(await handler(request))),
      ]),
    );
    const route = (request) =>
      routes.get(new URL(request.url).pathname)?.(request) ?? new Response('', { status: 404 });
    const health = spec.health ? [forWeb.healthChecks(spec.health)] : [];
    const app = wrapAll([forWeb.errorHandler(), ...health, ...(spec.use ?? [])], route);
    return listen(createServer(getRequestListener(app)));
  },
};

/** The frameworks that know a client's address. */
export const nodeFrameworks = [fastify, express('Express 4', express4), express('Express 5', express5)];
export const frameworks = [...nodeFrameworks, hono, wrapped];
