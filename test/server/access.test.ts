import { expect, test } from 'vitest';
import { createApp } from '../../server/app.js';
import { connect } from '../support/gear.js';
import { setUp } from './setup.js';

/** Every method and path that the router knows, read from the router itself. */
async function routeTable() {
  const app = await createApp({ gear: await connect(), namespace: 'unused', tokens: [] });
  await app.ready();
  const stems: string[] = [];
  const routes = app
    .printRoutes({ commonPrefix: false })
    .split('\n')
    .flatMap((line) => {
      const [, indent, step, methods] = /^(.*?)[├└]── (\S+) \((.*)\)$/.exec(line) ?? [];
      if (step === undefined) return [];
      stems.splice(indent.length / 4, Infinity, step);
      return methods.split(', ').map((method) => ({ method, path: stems.join('') }));
    });
  await app.close();
  return routes;
}

const isOpen = (path: string) => /^\/($|healthz$|readyz$|openapi\.json$|assets\/)/.test(path);

test('every route but the open ones is 401 without a valid token, and every change is 403 for a viewer', async () => {
  const { request, viewerToken, operatorToken } = await setUp();
  const routes = await routeTable();
  expect(routes).toContainEqual({ method: 'DELETE', path: '/v1/bulkheads/:name/permits/:id' });
  expect(routes).toContainEqual({ method: 'GET', path: '/metrics' });

  for (const { method, path: pattern } of routes) {
    const path = pattern.replaceAll(/:\w+/g, 'payments');
    const statusWith = async (token: string | null) => [method, path, (await request(method, path, { token })).status];
    for (const token of [null, operatorToken.slice(0, -1)]) {
      expect(await statusWith(token)).toEqual([method, path, isOpen(path) ? 200 : 401]);
    }
    if (method !== 'GET' && method !== 'HEAD') expect(await statusWith(viewerToken)).toEqual([method, path, 403]);
  }
  expect(await request('GET', '/v1/audit', { token: viewerToken })).toMatchObject({ status: 200, body: { items: [] } });
});

test('OpenAPI describes every guarded route', async () => {
  const { request } = await setUp();
  const { paths, openapi } = (await request('GET', '/openapi.json', { token: null })).body;
  expect(openapi).toBe('3.1.0');
  for (const { method, path } of await routeTable()) {
    if (isOpen(path) || method === 'HEAD') continue;
    const operation = paths[path.replaceAll(/:(\w+)/g, '{$1}')]?.[method.toLowerCase()];
    expect(operation?.responses, `${method} ${path}`).toHaveProperty('200');
  }
  expect(paths['/v1/breakers/{name}/trip'].post.requestBody.required).toBe(false);
  expect(paths['/v1/breakers/{name}/config'].patch.requestBody.required).toBe(true);
  expect(Object.keys(paths['/v1/events'].get.responses[200].content)).toEqual(['text/event-stream']);
});

test('a refusal says how to sign in, and a token learns who it is', async () => {
  const { request, viewerToken, namespace } = await setUp();
  const { headers, body } = await request('GET', '/v1/whoami', { token: null });
  expect([headers.get('www-authenticate'), body.error.code]).toEqual(['Bearer', 'UNAUTHORIZED']);
  expect((await request('GET', '/v1/whoami', { token: viewerToken })).body).toEqual({
    tokenProblems: [],
    name: 'victor',
    role: 'viewer',
    namespace,
  });
});
