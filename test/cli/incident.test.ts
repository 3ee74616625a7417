import { expect, test } from 'vitest';
import { startAdmin } from '../support/admin.js';
import { connect } from '../support/gear.js';
import { reservePort } from '../support/ports.js';
import { until } from '../support/until.js';
import { runCli, setUp, startCli } from './support.js';

test('status says what is open and why, open circuits first', async () => {
  const { gear, payments, cli } = await setUp();
  gear.breaker('accounts');
  await gear.ready();
  for (let call = 0; call < 5; call++) await (await payments.acquire()).failure(new TypeError('no route'));

  const status = await cli('status');
  expect(status).toMatch(/^1 breaker open\. 1 live replica/);
  expect(status).toMatch(
    /payments +OPEN .*Too many failures in a row: TypeError, on web-1.*next probe in .*\naccounts +Closed/,
  );
});

test('a trip stops calls for the time typed', async () => {
  const { payments, cli } = await setUp();
  const { hold } = JSON.parse(await cli('trip', 'payments', '--for', '1h30m', '--reason', 'incident', '--json'));

  expect(hold).toMatchObject({ by: 'alice', reason: 'incident', expiresAt: hold.since + 5_400_000 });
  await expect(payments.acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
});

test("changing or clearing one option keeps a colleague's, and waits for the replicas", async () => {
  const { admin, api, cli } = await setUp();
  await admin.request('PATCH', '/v1/limiters/api/config', { body: { options: { blockMs: 1000 } } });

  expect(await cli('patch', 'limiter', 'api', 'limit=7')).toMatch(/blockMs=1s[\s\S]*limit=7[\s\S]*In effect on 1 of 1/);
  expect(await api.peek('user')).toMatchObject({ limit: 7 });
  expect(JSON.parse(await cli('clear-patch', 'limiter', 'api', 'limit', '--json')).patch.options).toEqual({
    blockMs: 1000,
  });
});

test('replicas that ignore a patch are each counted, even if they share a label', async () => {
  const { namespace, admin } = await setUp();
  for (let started = 0; started < 2; started++) {
    const gear = await connect({ namespace, replica: 'worker' });
    gear.breaker('payments', { openMs: 1000, maxOpenMs: 1000 });
    await gear.ready();
  }
  const { stdout, stderr } = await runCli(admin.url, ['patch', 'breaker', 'payments', 'openMs=1m']);
  expect(stderr).toContain('ignored by worker');
  expect(stdout).toContain('In effect on 1 of 3 replicas');
});

test("users' text stays inert, and JSON keeps its value", async () => {
  const { gear, cli } = await setUp();
  const text = 'a/?#\u001b[2J\n\r\u202e\u009b\u2028z';
  gear.breaker(text);
  await gear.ready();
  const tripped = await cli('trip', text, '--reason', text);
  const [json, ...tables] = await Promise.all([
    cli('breakers', text, '--json'),
    cli('status'),
    cli('audit'),
    cli('breakers', text),
  ]);

  for (const output of [tripped, json, ...tables]) {
    expect(output).toContain('a/?#\\u001b[2J\\n\\r\\u202e\\u009b\\u2028z');
    expect(output).toMatch(/^[ -~\n]+$/);
  }
  expect(JSON.parse(json)).toMatchObject({ name: text, hold: { reason: text } });
});

test('watch outlasts a restart of the server, and ends quietly when its reader goes', async () => {
  const { namespace } = await setUp();
  const { port, release } = await reservePort();
  const first = await startAdmin({ namespace, port });
  const { child, printed, done } = await startCli(first.url, ['watch', '--json']);
  await until(() => printed.stdout.includes('"ready"'));
  await first.close();
  await until(() => printed.stderr.includes('lost the connection'));
  printed.stdout = '';
  const second = await startAdmin({ namespace, port }).finally(release);
  await until(() => printed.stdout.includes('"ready"'));

  child.stdout.destroy();
  await second.request('POST', '/v1/breakers/payments/trip');
  expect(await done).toMatchObject({ code: 0, stderr: expect.not.stringContaining('EPIPE') });
});

test('a rule is named the same way in a patch and an override', async () => {
  const { gear, cli } = await setUp();
  const plans = gear.limiter('plans', {
    rules: { day: { algorithm: 'fixed-window', limit: 2, windowMs: 86_400_000 } },
  });
  await gear.ready();
  await cli('patch', 'limiter', 'plans', 'day.limit=7');
  await cli('override', 'plans', 'vip', 'rules.day.limit=9');
  expect([(await plans.peek('user')).limit, (await plans.peek('vip')).limit]).toEqual([7, 9]);
});

test("a trip stops a breaker's subjects, and a reset says which it leaves", async () => {
  const { payments, cli } = await setUp();
  await payments.for('a.example').execute(() => 1);
  await expect.poll(() => cli('breakers', 'payments')).toMatch(/subjectCalls 1/);
  expect(await cli('trip', 'payments')).toMatch(/Refuses every call/);
  await expect(payments.for('b.example').acquire()).rejects.toMatchObject({ code: 'CIRCUIT_OPEN' });
  await cli('trip', 'payments', '--subject', 'a.example');
  expect(await cli('reset', 'payments')).toMatch(/1 subject is held by an operator/);
  expect(await payments.for('b.example').execute(() => 'ran')).toBe('ran');
});
