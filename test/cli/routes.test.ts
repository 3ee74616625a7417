import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { writeFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { runDir } from '../support/redis.js';
import { until } from '../support/until.js';
import { setUp, startCli } from './support.js';

test('every route in the OpenAPI document has a command that works', async () => {
  const { admin, cli, slots, namespace } = await setUp();
  const requests: string[] = [];
  const record = (message: unknown) => {
    const { method, url } = (message as { request: IncomingMessage }).request;
    requests.push(`${method} ${url?.split('?')[0]}`);
  };
  subscribe('http.server.request.start', record);
  onTestFinished(() => void unsubscribe('http.server.request.start', record));
  const permit = await slots.acquire();

  const stories: Record<string, RegExp>[] = [
    {
      'trip payments --subject eu': /payments \[eu\]: HELD OPEN\nTripped by alice/,
      'subjects breaker payments': /eu +HELD OPEN/,
      'holds payments': /eu +HELD OPEN/,
      'bypass payments --forever': /BYPASSED\n.*until it is reset/,
      'reset payments': /payments: 1 OPEN/,
      'outages payments --subject eu': /payments \[eu\] .* so far +0 +Tripped by alice/,
      'patch breaker payments trip.consecutiveFailures=9': /trip.consecutiveFailures=9/,
      'breakers payments': /BYPASSED +Bypassed by alice/,
      'clear-patch breaker payments --all': /has no patch/,
      'audit breaker payments -n 1': /^.*\n.*alice +cleared the patch of breaker payments .*9 -> none\n$/,
    },
    {
      'assign-plan api u/2 pro': /9 of 9/,
      'clear-plan api u/2': /Removed the assigned plan pro/,
      'override api u/1 limit=1,000 --for 1h': /1,000 per 1h/,
      'ban api u/1': /BANNED/,
      'overrides api': /u\/1 +by alice.*default.limit=1000/,
      'traffic limiter api --last 15m': /No calls are on record for the last 15m/,
      'audit --actor ALI --subject U/': /alice +banned limiter api \[u\/1\]/,
      'clear-ban api u/1': /Removed the ban/,
      'clear-override api u/1': /2 per 1h/,
      'top api': /No refused call was counted/,
      'usage api u/1': /2 per 1h/,
      'clear-usage api u/1': /2 per 1h/,
      'patch limiter api windowMs=90s': /windowMs=1m30s/,
      'limiters api': /2 per 1m 30s/,
      'clear-patch limiter api --all': /has no patch/,
    },
    {
      'bulkheads slots': new RegExp(`Full\\n1 of 1 permit held[\\s\\S]*${permit.id} +web-1`),
      [`revoke slots ${permit.id}`]: /0 of 1 permit held/,
      'patch bulkhead slots maxQueue=3': /maxQueue=3/,
      'clear-patch bulkhead slots --all': /has no patch/,
      'subjects bulkhead slots': /No subject is known/,
      status: /1 live replica/,
      pipelines: /No named pipelines/,
      health: /Redis takes writes/,
      metrics: /# TYPE/,
    },
  ];
  const watcher = await startCli(admin.url, ['watch']);
  await until(() => watcher.printed.stdout.includes('watching'));
  await Promise.all(
    stories.map(async (story) => {
      for (const [command, output] of Object.entries(story))
        expect(await cli(...command.split(' ')), command).toMatch(output);
    }),
  );
  await expect.poll(() => watcher.printed.stdout).toMatch(/payments \[eu\]: Closed -> OPEN/);

  const file = join(runDir(), `${namespace}.json`);
  writeFileSync(file, await cli('export'));
  expect(await cli('import', file)).toMatch(/Nothing to change/);

  const { paths } = JSON.parse(await cli('openapi'));
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods as object).map((method) => `${method.toUpperCase()} ${path}`),
  );
  const wasCalled = (route: string) =>
    requests.some((request) => new RegExp(`^${route.replace(/{\w+}/g, '[^/]+')}$`).test(request));
  expect(routes.length).toBeGreaterThan(25);
  expect(routes.filter((route) => !wasCalled(route))).toEqual([]);
}, 120_000);
