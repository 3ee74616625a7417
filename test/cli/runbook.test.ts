// Each incident of the runbook, from the CLI alone. Every subject that a command names was read from an earlier output.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { startAdmin } from '../support/admin.js';
import { connect, rawRedis, testClock, uniqueNamespace } from '../support/gear.js';
import { runDir, startRedis } from '../support/redis.js';
import { until } from '../support/until.js';
import { runCli, setUp, startCli } from './support.js';

const firstRow = (table: string) => table.split('\n')[1].split(/ +/)[0];
const suggestion = (output: string, command: string) =>
  new RegExp(`switchgear (${command} .*)`).exec(output)[1].split(' ');

test('a host whose circuit is open is found and reset, and a misspelt one is no success', async () => {
  const { payments, admin, cli } = await setUp();
  const host = payments.for('globex.example');
  for (let call = 0; call < 5; call++) await (await host.acquire()).failure(new TypeError('no route'));
  await until(async () => (await admin.request('GET', '/v1/breakers/payments')).body.openSubjects === 1);

  const status = await cli('status');
  expect(status).toMatch(/^1 subject open/);
  const subjects = await cli(...suggestion(status, 'subjects'));
  expect(subjects).toMatch(/OPEN .*Too many failures in a row: TypeError, on web-1/);
  const typo = ['payments', '--subject', 'Globex.example'];
  for (const command of ['reset', 'breakers']) {
    expect((await runCli(admin.url, [command, ...typo])).stdout).toMatch(/Nothing is stored for this subject/);
  }
  await cli('reset', 'payments', '--subject', firstRow(subjects));
  expect(await host.execute(() => 'passed')).toBe('passed');
});

test("all subjects are stopped at once, and a colleague's hold is not replaced silently", async () => {
  const { gear, payments, admin, cli } = await setUp();
  const tripped = await cli('trip', 'payments', '--all-subjects', '--for', '10m', '--expect-hold', 'none');
  await expect(payments.for('new.example').acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
  expect(await cli('status')).toMatch(/^1 breaker open/);

  await createAdmin(gear, { actor: 'bob' }).breakers.bypass('payments', { allSubjects: true, reason: 'it is fine' });
  expect(await runCli(admin.url, suggestion(tripped, 'reset'))).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/nothing was changed.*bypass by "bob"/),
  });
  const { code, stderr } = await runCli(admin.url, ['reset', 'payments', '--all-subjects']);
  expect([code, stderr]).toEqual([1, expect.stringMatching(/Nothing was changed.*Bypassed by bob .*"it is fine"/)]);
  expect(await cli('reset', 'payments', '--all-subjects', ...stderr.trim().split(' ').slice(-2))).toMatch(
    /ended this hold: Bypassed by bob .*"it is fine"/,
  );
  expect(await cli('audit', '--actor', 'bob')).toMatch(
    /^TIME.*\n\S+Z +bob +bypassed breaker payments \[all subjects\] .*trip by alice.* -> bypass by bob.*\n$/,
  );
});

test('a refused customer is found, judged by its plan, and told the step that an override leaves out', async () => {
  const { gear, admin, cli } = await setUp();
  const search = gear.limiter('search', { algorithm: 'fixed-window', limit: 1, windowMs: 3_600_000, blockMs: 600_000 });
  await gear.ready();
  const take = () => search.take('acme', { limits: { default: { limit: 3 } } });
  for (let call = 0; call < 5; call++) await take();
  await until(async () => (await admin.request('GET', '/v1/limiters/search/top')).body.items[0]?.refused === 2);
  await until(async () => (await admin.request('GET', '/v1/limiters/search')).body.counters.refused === 2);

  const customer = firstRow(await cli(...suggestion(await cli('status'), 'top')));
  expect(await cli('usage', 'search', customer)).toMatch(
    /LOCKED OUT[\s\S]*application passed limits of its own[\s\S]*3 per 1h +3 +0 of 3/,
  );
  const overridden = await cli('override', 'search', customer, 'limit=10', '--for', '1h');
  expect(overridden).toMatch(/locked out .* an override does not end that/);
  await cli(...suggestion(overridden, 'clear-usage'));
  expect(await take()).toMatchObject({ allowed: true, limit: 10 });

  expect(await runCli(admin.url, ['override', 'search', customer, 'limit=20'])).toMatchObject({
    stdout: expect.stringMatching(/temporary override stays on top[\s\S]*Under it +default.limit=20/),
  });
  await cli('ban', 'search', customer, '--for', '1h');
  expect((await runCli(admin.url, ['ban', 'search', customer])).stderr).toMatch(/has no end.*--for (59m|1h)/);
  expect((await take()).allowed).toBe(false);
  expect(await cli('usage', 'search', 'Acme')).toMatch(/Nothing is stored for this subject/);
});

test('a shadow limiter says who it would refuse, and an override says when a burst still holds', async () => {
  const { gear, admin, cli } = await setUp();
  const options = { algorithm: 'token-bucket', limit: 1, burst: 1, windowMs: 3_600_000, shadow: true } as const;
  const trial = gear.limiter('trial', options);
  await gear.ready();
  for (let call = 0; call < 3; call++) await trial.take('acme');
  const path = '/v1/limiters/trial/top?by=shadowRefused';
  await until(async () => (await admin.request('GET', path)).body.items[0]?.shadowRefused === 2);

  const customer = firstRow(await cli('top', 'trial', '--by', 'shadow-refused'));
  expect(await cli('override', 'trial', customer, 'limit=5')).toMatch(/Would be limited[\s\S]*add burst=5/);
});

test("a tenant's stuck permit is found and revoked", async () => {
  const { slots, admin, cli } = await setUp();
  await slots.for('tenant-7').acquire();
  await until(async () => (await admin.request('GET', '/v1/bulkheads/slots')).body.busySubjects === 1);

  const subject = ['--subject', firstRow(await cli(...suggestion(await cli('status'), 'subjects')))];
  const [, permit] = /(\S+) +web-1 /.exec(await cli('bulkheads', 'slots', ...subject));
  expect(await cli('revoke', 'slots', permit, ...subject)).toMatch(
    /which web-1 had held for[\s\S]*: 0 (of 1 permit|permits) held/,
  );
});

test("a bulkhead is judged by the cap in force: an adaptive one, or a subject's own", async () => {
  const { gear, slots, cli } = await setUp();
  const model = gear.bulkhead('model', { maxConcurrent: 200, adaptive: true });
  const { limit } = await model.status();
  await Promise.all(Array.from({ length: limit }, () => model.acquire()));
  await Promise.all([1, 2].map(() => slots.for('gold', { maxConcurrent: 5 }).acquire()));
  await gear.ready();

  const [status, gold] = await Promise.all([cli('status'), cli('bulkheads', 'slots', '--subject', 'gold')]);
  expect(status).toMatch(/^1 bulkhead full/);
  expect(status).toContain(`${limit} of ${limit} permits held, 0 waiting. The cap is adaptive, between 1 and 200`);
  expect(gold).toContain('2 of 5 permits held (its own cap), 0 waiting');
});

test('a patch that every replica ignores is reported, and so is a replica that vanished', async () => {
  const { gear, namespace, admin, cli } = await setUp();
  const entry = { type: 'patch', kind: 'limiter', name: 'api', path: ['rules', 'old', 'limit'], value: 3 } as const;
  await createAdmin(gear).import({
    version: 1,
    entries: [{ ...entry, by: 'bob', reason: null, at: 0, expiresAt: null }],
  });
  // As Redis has a replica whose last heartbeat is 15 seconds old.
  const redis = rawRedis();
  const profile = { label: 'web-2', startedAt: 0, revision: 0, policies: 1, ignoredPatches: [] };
  await redis.hset(`${namespace}:v1:fleet:{fleet}:profiles`, 'abcdef012345', JSON.stringify(profile));
  await redis.hset(`${namespace}:v1:fleet:{fleet}:breaker:payments:declarations`, 'abcdef012345', '{}');
  await redis.zadd(`${namespace}:v1:fleet:{fleet}:replicas`, Date.now() - 5000, 'abcdef012345');
  await until(async () => (await admin.request('GET', '/v1/replicas')).body.vanished.length === 1);

  expect(await cli('status')).toMatch(
    /^1 patch ignored.*\n1 replica has vanished.*web-2[\s\S]*Every replica ignores the whole patch/,
  );
  expect((await runCli(admin.url, ['trip', 'payments'])).stderr).toMatch(/may not reach web-2/);
});

test('a long outage keeps its cause in view', async () => {
  const [clock, namespace] = [testClock(), uniqueNamespace()];
  const gear = await connect({ namespace, clock });
  const options = { openMs: 5000, maxRetryAfterMs: 60_000, trip: { consecutiveFailures: 1 } };
  const breaker = gear.breaker('mail', { ...options, consistency: 'strict' });
  const [admin] = await Promise.all([startAdmin({ namespace, clock }), gear.ready()]);
  for (let call = 0; call < 13; call++) {
    clock.advance(5000);
    await (await breaker.acquire()).failure(new TypeError('no route'));
    const answer = new Response(null, { status: 503, headers: { 'retry-after': call === 12 ? '60' : '0' } });
    await breaker.for('eu').execute(() => answer);
  }
  await until(async () => (await admin.request('GET', '/v1/breakers/mail')).body.openSubjects === 1);
  expect((await runCli(admin.url, ['subjects', 'breaker', 'mail'])).stdout).toMatch(
    /eu +OPEN .*in a row.*1m ago; 12 probes failed since; waiting for the dependency's Retry-After/,
  );
  expect((await runCli(admin.url, ['breakers', 'mail'])).stdout).toMatch(
    /in a row.*1m ago; 12 probes failed since[\s\S]*12 probes failed.*\n.*OPEN .*in a row/,
  );
});

test('lost data is announced, and an export restores it from standard input or a Windows file', async () => {
  const [{ url: redis }, namespace] = [await startRedis(), uniqueNamespace()];
  const gear = await connect({ redis, namespace });
  const api = gear.limiter('api', { algorithm: 'fixed-window', limit: 2, windowMs: 3_600_000 });
  const [admin] = await Promise.all([startAdmin({ redis, namespace }), gear.ready()]);
  const run = (...args: string[]) => runCli(admin.url, args);
  await run('ban', 'api', 'zoë😀', '--for', '1h');
  const saved = (await run('export')).stdout;
  expect(saved).toMatch(/^[ -~\n]+$/);

  await rawRedis(redis).flushall();
  await until(async () => (await admin.request('GET', '/v1/replicas')).body.dataLostAt);
  expect((await run('status')).stdout).toMatch(/Redis lost data at/);
  const importFile = (bytes: Buffer, ...flags: string[]) => {
    const file = join(runDir(), `${namespace}.json`);
    writeFileSync(file, bytes);
    return run('import', file, ...flags);
  };
  const windows = `\ufeff${saved.replaceAll('\n', '\r\n')}`;
  expect((await importFile(Buffer.from(windows), '--dry-run')).stdout).toMatch(/An import will set 1 entry\./);
  expect(await importFile(Buffer.from(saved.replace('"by"', 'by')))).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/not valid JSON.* on line 2/),
  });
  expect((await importFile(Buffer.from(saved.replace('\\u00eb', 'ë'), 'latin1'))).stderr).toMatch(/save it as UTF-8/);
  expect((await importFile(Buffer.from(windows, 'utf16le'))).stdout).toMatch(
    /limiter api \[zoë😀\] +ban[\s\S]*The import set 1 entry\./,
  );
  expect((await api.take('zoë😀')).allowed).toBe(false);

  const again = await startCli(admin.url, ['import', '-']);
  again.child.stdin.end(saved);
  expect((await again.done).stdout).toMatch(
    /^Exported at .*\n\nNothing to change. Skipped: 1 already set, and 0 ended.\n$/,
  );
  const status = (await run('status')).stdout;
  expect(status).toContain('Restored from an export made at');
  expect(status).not.toContain('Redis lost data');

  await rawRedis(redis).config('SET', 'maxmemory', 1);
  expect(await run('clear-ban', 'api', 'zoë😀')).toMatchObject({ code: 1, stderr: expect.stringMatching(/memory/) });
});
