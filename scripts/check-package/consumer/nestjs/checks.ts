// `npm test` runs these on the source, and `npm run check:package` on the package, with each major version of Nest.
import { strict as assert } from 'node:assert';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ArgumentsHost, type DynamicModule, type INestApplication, Module } from '@nestjs/common';
import { APP_FILTER, BaseExceptionFilter } from '@nestjs/core';
import { createSwitchgear } from 'switchgear';
import {
  breakerToken,
  bulkheadToken,
  limiterToken,
  SWITCHGEAR,
  SwitchgearModule,
  type SwitchgearModuleOptions,
  toHttpException,
} from 'switchgear/nestjs';
import { createApp, type Platform, WorkController } from './app.js';

const hourly = (limit: number) => ({ algorithm: 'sliding-log', limit, windowMs: 3_600_000 }) as const;
const API = { ...hourly(3), plans: { pro: { default: { limit: 30 } } } };

const optionsFor = (redis: string): SwitchgearModuleOptions => ({
  redis,
  namespace: randomUUID(),
  timeoutMs: 10_000,
  limiters: { site: hourly(100), api: API, user: hourly(1) },
  breakers: { payments: { trip: { consecutiveFailures: 1 }, openMs: 600_000, consistency: 'strict' } },
  bulkheads: { reports: { maxConcurrent: 1, maxQueue: 0 } },
});

async function until(condition: () => unknown) {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 2000, `Gave up waiting for ${condition}`);
    await sleep(10);
  }
}

/** Runs one check, and closes the applications that it started. */
export async function runCheck(name: string, platform: Platform, redis: string) {
  const apps: INestApplication[] = [];
  const options = optionsFor(redis);
  const start: Start = async (module = SwitchgearModule.forRoot(options), setUp) => {
    const app = await createApp(platform, module);
    apps.push(app);
    setUp?.(app);
    await app.listen(0, '127.0.0.1');
    const url = await app.getUrl();
    const get: Get = (path, headers) => fetch(url + path, { headers: { connection: 'close', ...headers } });
    return { app, get, work: app.get(WorkController) };
  };
  try {
    await CHECKS[name](start, options);
  } finally {
    await Promise.all(apps.map((app) => app.close()));
  }
}

type Get = (path: string, headers?: Record<string, string>) => Promise<Response>;
type Start = (
  module?: DynamicModule,
  setUp?: (app: INestApplication) => void,
) => Promise<{ app: INestApplication; get: Get; work: WorkController }>;

async function assertAnswer(response: Response, status: number, code: string) {
  assert.equal(response.status, status);
  assert.equal(response.headers.get('content-type'), 'application/json; charset=utf-8');
  const body = (await response.json()) as { error: { message: string } };
  assert.deepEqual(body, { error: { code, message: body.error.message } });
}

const remaining = (response: Response) => response.headers.get('x-ratelimit-remaining');

export const CHECKS: Record<string, (start: Start, options: SwitchgearModuleOptions) => Promise<void>> = {
  async 'two applications share one limit, and refuse as the other adapters do'(start) {
    const [first, second] = [await start(), await start()];
    assert.deepEqual(await (await first.get('/limited')).json(), { remaining: 2 });
    const burst = await Promise.all([first, second, first, second].map(({ get }) => get('/limited')));
    assert.deepEqual(burst.map(({ status }) => status).sort(), [200, 200, 429, 429]);
    const refused = await second.get('/limited');
    assert.ok(Number(refused.headers.get('retry-after')) > 3000);
    assert.equal(remaining(refused), '0');
    await assertAnswer(refused, 429, 'RATE_LIMITED');
  },

  async "a route's limit replaces its controller's of the same name, and adds to the others"(start) {
    const response = await (await start()).get('/limited/costly');
    assert.match(String(response.headers.get('ratelimit')), /r=99;.*r=1;/);
  },

  async "a route's plan sets its limit"(start) {
    const response = await (await start()).get('/limited/paid');
    assert.deepEqual([response.status, remaining(response)], [200, '29']);
  },

  async "a controller's limit replaces the one that it inherits"(start) {
    const response = await (await start()).get('/inherited');
    assert.deepEqual([response.status, remaining(response)], [200, '0']);
  },

  async 'a route skips every limit, or a named one, and counts the user that a guard found'(start) {
    const { get } = await start();
    assert.equal(remaining(await get('/limited/free')), null);
    const statuses = [];
    for (const user of ['ann', 'bob', 'ann']) statuses.push((await get('/limited/by-user', { 'x-user': user })).status);
    assert.deepEqual(statuses, [200, 200, 429]);
    await assertAnswer(await get('/limited/by-user'), 400, 'INVALID_SUBJECT');
    assert.match(String((await get('/limited')).headers.get('ratelimit')), /r=95;.*r=2;/);
  },

  async 'onRefused may throw an answer of its own'(start) {
    assert.equal((await (await start()).get('/limited/own-answer')).status, 402);
  },

  async 'refusals and timeouts from handlers and middleware are answered, and other errors are left alone'(start) {
    const { get, work } = await start();
    assert.equal((await get('/work/pay')).status, 500);
    await until(async () => (await work.payments.status()).state === 'open');
    const open = await get('/work/pay');
    assert.ok(Number(open.headers.get('retry-after')) > 0);
    await assertAnswer(open, 503, 'CIRCUIT_OPEN');
    await assertAnswer(await get('/work/slow'), 504, 'TIMEOUT');
    assert.equal((await get('/work/behind-middleware')).status, 200);
    await assertAnswer(await get('/work/behind-middleware'), 429, 'RATE_LIMITED');
  },

  async 'a filter that catches everything can give the standard answers'(start) {
    class CatchAll extends BaseExceptionFilter {
      override catch(error: unknown, host: ArgumentsHost) {
        super.catch(toHttpException(error, host), host);
      }
    }
    const { get } = await start(undefined, (app) => app.useGlobalFilters(new CatchAll(app.getHttpAdapter())));
    await assertAnswer(await get('/work/slow'), 504, 'TIMEOUT');
    assert.equal((await get('/nowhere')).status, 404);
  },

  async "the application's own APP_FILTER sees refusals and timeouts first"(start, options) {
    const seen: string[] = [];
    class CatchAll extends BaseExceptionFilter {
      override catch(error: Error, host: ArgumentsHost) {
        seen.push(error.name);
        super.catch(toHttpException(error, host), host);
      }
    }
    // Nest adds the filters of an outer module before those of the modules that it imports.
    @Module({})
    class Outer {}
    const providers = [{ provide: APP_FILTER, useClass: CatchAll }];
    const { get } = await start({ module: Outer, imports: [SwitchgearModule.forRoot(options)], providers });
    await assertAnswer(await get('/work/slow'), 504, 'TIMEOUT');
    assert.deepEqual(seen, ['TimeoutError']);
  },

  async 'a refusal is answered as the cause of an error, unless that is an HttpException'(start) {
    const { get } = await start();
    await assertAnswer(await get('/work/wrapped'), 503, 'CIRCUIT_OPEN');
    assert.equal((await get('/work/own-exception')).status, 402);
  },

  async 'an ignored X-Forwarded-For raises a warning'(start) {
    const { get, work } = await start();
    const codes: string[] = [];
    work.gear.on('warning', ({ code }) => codes.push(code));
    await get('/limited', { 'x-forwarded-for': '203.0.113.9' });
    assert.ok(codes.includes('UNTRUSTED_PROXY'));
  },

  async 'shutdown lets a request finish with its permit, then closes the client'(start) {
    const [leaving, staying] = [await start(), await start()];
    let finish = () => {};
    leaving.work.reportDone = new Promise<void>((resolve) => {
      finish = resolve;
    });
    const report = leaving.get('/work/report');
    await until(async () => (await staying.work.reports.status()).active === 1);
    const closed = leaving.app.close();
    await until(() => !leaving.app.getHttpServer().listening);
    await assertAnswer(await staying.get('/work/report'), 503, 'BULKHEAD_FULL');
    finish();
    assert.deepEqual(await (await report).json(), { aborted: false });
    await closed;
    assert.equal((await staying.get('/work/report')).status, 200);
    assert.equal((await leaving.work.gear.limiter('late', hourly(1)).take('ann')).degraded, true);
  },

  async 'forRootAsync takes its options from another module'(start, options) {
    @Module({ providers: [{ provide: 'settings', useValue: options }], exports: ['settings'] })
    class SettingsModule {}
    const { get } = await start(
      SwitchgearModule.forRootAsync({
        imports: [SettingsModule],
        inject: ['settings'],
        useFactory: async (settings: SwitchgearModuleOptions) => settings,
        names: { limiters: ['api', 'user'], breakers: ['payments'], bulkheads: ['reports'] },
      }),
    );
    assert.equal(remaining(await get('/limited')), '2');
  },

  async 'every policy and limit follows a client that a test puts in'(start, options) {
    const gear = createSwitchgear({ redis: 'memory' });
    const module = SwitchgearModule.forRoot(options);
    module.providers?.push({ provide: SWITCHGEAR, useFactory: () => gear });
    const { get, work } = await start(module);
    await get('/limited');
    assert.equal((await gear.limiter('api', API).take('127.0.0.1')).remaining, 1);
    assert.equal(work.reports, gear.bulkhead('reports', { maxConcurrent: 1, maxQueue: 0 }));
  },

  async 'a limit without the module stops the start, and is named'(start) {
    @Module({})
    class Nothing {}
    const limiters = ['api', 'user'].map(limiterToken);
    const tokens = [SWITCHGEAR, breakerToken('payments'), bulkheadToken('reports'), ...limiters];
    const providers = tokens.map((provide) => ({ provide, useValue: {} }));
    await assert.rejects(
      start({ module: Nothing, global: true, providers, exports: tokens }),
      /@RateLimit\('\w+'\).*SwitchgearModule/,
    );
  },

  async 'an unknown limiter or a bad option stops the start, and is named'(start, options) {
    const startWith = (limiters: SwitchgearModuleOptions['limiters']) =>
      start(SwitchgearModule.forRoot({ ...options, redis: 'memory', limiters }));
    await assert.rejects(
      startWith({ api: hourly(1), user: hourly(1) }),
      /limiters\.site is not declared in SwitchgearModule \(declared: api, user\)/,
    );
    await assert.rejects(startWith({ ...options.limiters, api: hourly(-1) }), /limiters\.api\.limit must be/);
  },
};
