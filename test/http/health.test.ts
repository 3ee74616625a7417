import { createServer } from 'node:http';
import { describe, expect, test, vi } from 'vitest';
import { connect } from '../support/gear.js';
import { frameworks, get, listen, statuses } from './frameworks.js';

const up = () => {};
const down = () => Promise.reject(new Error('cannot reach postgres://app:hunter2@db'));
const result = (status: string, required: boolean) => ({ status, required, durationMs: expect.any(Number) });

describe.each(frameworks)('healthChecks in $name', ({ serve, healthChecks, rateLimit }) => {
  async function readiness(health) {
    const response = await get(`${await serve({ health: { timeoutMs: 20_000, ...health } })}/readyz`);
    return [response.status, await response.json()];
  }

  test('while a required dependency is down, readiness is 503 and liveness is 200 and checks nothing', async () => {
    const db = vi.fn(down);
    const origin = await serve({ health: { required: { db } } });
    const alive = await get(`${origin}/healthz`);
    expect([alive.status, await alive.json(), db.mock.calls]).toEqual([200, { status: 'ok' }, []]);

    const ready = await get(`${origin}/readyz?from=probe`);
    expect([ready.status, ready.headers.get('cache-control')]).toEqual([503, 'no-store']);
    expect(await ready.json()).toEqual({ status: 'down', checks: { db: result('failed', true) } });

    db.mockImplementation(up);
    expect(await statuses(1, `${origin}/readyz`)).toEqual([200]);
  });

  test('an optional dependency that is down leaves readiness 200', async () => {
    expect(await readiness({ required: { db: up }, optional: { cache: () => false } })).toEqual([
      200,
      { status: 'degraded', checks: { db: result('ok', true), cache: result('failed', false) } },
    ]);
  });

  test('a check that hangs times out, and its signal aborts', async () => {
    const db = vi.fn(() => new Promise(() => {}));
    expect(await readiness({ required: { db }, timeoutMs: 5 })).toEqual([
      503,
      { status: 'down', checks: { db: result('timeout', true) } },
    ]);
    expect(db.mock.calls[0][0].signal.aborted).toBe(true);
  });

  test('checks run side by side', async () => {
    let started = 0;
    const check = () => {
      started++;
      return vi.waitUntil(() => started === 2, { timeout: 10_000, interval: 5 });
    };
    expect(await readiness({ required: { a: check }, optional: { b: check } })).toMatchObject([200, { status: 'ok' }]);
  });

  test('a fetched response passes only if it is 2xx', async () => {
    const origin = await listen(createServer(({ url }, response) => response.writeHead(Number(url.slice(1))).end('x')));
    const [, { checks }] = await readiness({
      optional: { a: () => fetch(`${origin}/200`), b: () => fetch(`${origin}/500`) },
    });
    expect([checks.a.status, checks.b.status]).toEqual(['ok', 'failed']);
  });

  test('the cause goes to onFailure, even a broken one, and never into the body', async () => {
    const onFailure = vi.fn(down);
    const [status, body] = await readiness({ optional: { db: down }, onFailure });
    expect(status).toBe(200);
    expect(JSON.stringify(body)).not.toContain('hunter2');
    expect(onFailure.mock.calls).toEqual([['db', new Error('cannot reach postgres://app:hunter2@db')]]);
  });

  test('the paths can be moved, answer HEAD, and leave other routes alone', async () => {
    const origin = await serve({ health: { livenessPath: '/health/live', readinessPath: '/health/ready' } });
    const head = async (path: string) => (await get(origin + path, {}, { method: 'HEAD' })).status;
    expect(await Promise.all(['/health/live', '/health/ready', '/healthz', '/'].map(head))).toEqual([
      200, 200, 404, 200,
    ]);
  });

  test('an app-wide limit never refuses a probe', async () => {
    const limiter = (await connect()).limiter('api', { algorithm: 'fixed-window', limit: 0, windowMs: 1000 });
    const origin = await serve({ health: {}, use: [rateLimit({ limiter, subject: () => 'all' })] });
    const seen = await Promise.all(['/healthz', '/readyz', '/'].map((path) => statuses(1, origin + path)));
    expect(seen.flat()).toEqual([200, 200, 429]);
  });

  test.each([
    ['required.db', { required: { db: true } }],
    ['optional.db', { required: { db: up }, optional: { db: up } }],
    ['timeoutMs', { timeoutMs: 0 }],
    ['livenessPath', { livenessPath: 'healthz' }],
    ['readinessPath', { readinessPath: '/healthz' }],
    ['checks', { checks: { db: up } }],
  ])('a bad %s is named at construction', (field, options) => {
    expect(() => healthChecks(options)).toThrow(expect.objectContaining({ name: 'ConfigError', field }));
  });
});
