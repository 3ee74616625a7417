import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BreakerDetail, TopSubjects, Usage } from '../../server/admin/schemas.js';
import type { Deployment, Replica } from './deployment.js';
import type { Command } from './replica.js';

const WAIT_LIMIT_MS = 20_000;

/** Prints what happened, and stops the demo if it is not what should have. */
function printAndCheck(what: string, actual: unknown, expected: unknown): void {
  console.log(`   ${what}: ${actual}`);
  assert.equal(actual, expected, `${what}: expected ${expected}`);
}

function tally(results: string[]): string {
  return [...new Set(results.toSorted())]
    .map((kind) => `${results.filter((result) => result === kind).length} ${kind}`)
    .join(', ');
}

async function until(what: string, check: () => unknown): Promise<void> {
  const deadline = performance.now() + WAIT_LIMIT_MS;
  while (!(await check())) {
    assert.ok(performance.now() < deadline, `Gave up waiting for ${what}`);
    await sleep(20);
  }
}

export async function runWalkthrough(deployment: Deployment): Promise<void> {
  const { service, replicas, sidecar, url, token, cli, pauseRedis } = deployment;
  const ask = (turn: number, command: Command): Promise<string> =>
    (replicas[turn % replicas.length] as Replica)(command);
  const atOnce = (count: number, command: Command): Promise<string>[] =>
    Array.from({ length: count }, (_, turn) => ask(turn, command));
  async function inTurn(count: number, command: Command = 'pay'): Promise<string> {
    const results = [];
    for (let turn = 0; turn < count; turn++) results.push(await ask(turn, command));
    return tally(results);
  }
  async function admin(method: string, path = '', body?: object): Promise<BreakerDetail> {
    const headers = { authorization: `Bearer ${token}`, ...(body && { 'content-type': 'application/json' }) };
    const response = await fetch(`${url}/v1/breakers/payments${path}`, { method, headers, body: JSON.stringify(body) });
    assert.equal(response.status, 200, `${method} ${path} answered ${response.status}`);
    return (await response.json()) as BreakerDetail;
  }
  async function read<Body>(path: string): Promise<Body> {
    const response = await fetch(`${url}/v1/${path}`, { headers: { authorization: `Bearer ${token}` } });
    assert.equal(response.status, 200, `GET ${path} answered ${response.status}`);
    return (await response.json()) as Body;
  }
  const state = async (): Promise<string> => (await admin('GET')).state;
  async function showCommand(...args: string[]): Promise<string[]> {
    const lines = (await cli(...args)).trimEnd().split('\n');
    console.log(`   $ switchgear ${args.join(' ')}`);
    for (const line of lines) console.log(`     ${line}`.trimEnd());
    return lines;
  }
  function startStep(title: string): void {
    console.log(`\n${title}`);
    service.calls = 0;
  }

  startStep('1. The payment service goes down. Five failures, on any replicas, open the circuit for all.');
  service.broken.add('/payments');
  printAndCheck('15 calls, taking turns', await inTurn(15), '5 failed, 10 refused');
  printAndCheck('calls that reached the service (a breaker in each process would send 15)', service.calls, 5);
  printAndCheck('the circuit', await state(), 'open');

  startStep('2. The open period ends, which an operator brings forward here. The whole fleet sends one probe.');
  service.broken.clear();
  await admin('POST', '/trip', { forMs: 300, reason: 'probe sooner' });
  await until('the open period to end', async () => (await state()) === 'half-open');
  // The service holds the probe until every other caller has its answer.
  let answered = 0;
  service.gate = until('the other callers', () => answered + service.calls >= 30);
  const results = await Promise.all(atOnce(30, 'pay').map((result) => result.finally(() => answered++)));
  printAndCheck('30 calls at once', tally(results), '1 ok, 29 refused');
  printAndCheck('calls that reached the service', service.calls, 1);

  startStep('3. Two more probes pass, and every replica is back.');
  printAndCheck('2 probes', await inTurn(2), '2 ok');
  printAndCheck('the circuit', await state(), 'closed');
  printAndCheck('30 calls at once', tally(await Promise.all(atOnce(30, 'pay'))), '30 ok');

  startStep('4. A user may make 10 requests a minute, whichever replicas they reach.');
  printAndCheck('30 requests at once', tally(await Promise.all(atOnce(30, 'browse'))), '10 ok, 20 refused');

  startStep('5. An operator stops all payments over HTTP, then resumes them.');
  printAndCheck(
    'POST /v1/breakers/payments/trip',
    (await admin('POST', '/trip', { reason: 'provider incident' })).state,
    'open',
  );
  printAndCheck('a call on each replica', await inTurn(3), '3 refused');
  printAndCheck('calls that reached the service', service.calls, 0);
  printAndCheck(
    'POST /v1/breakers/payments/reset',
    (await admin('POST', '/reset', { reason: 'incident over' })).state,
    'closed',
  );
  printAndCheck('a call on each replica', await inTurn(3), '3 ok');

  startStep('6. A scraper hides among the visitors. An operator finds it with the CLI, and bans it.');
  const requests = await Promise.all([...atOnce(60, 'visit'), ...atOnce(200, 'scrape')]);
  printAndCheck('260 requests from 21 addresses', tally(requests), '80 ok, 180 refused');
  // Replicas send their counts with their heartbeats.
  await until('the counts', async () => (await read<TopSubjects>('limiters/catalog/top')).items[0]?.refused === 180);
  const [, firstRow = ''] = await showCommand('top', 'catalog');
  const [scraper = ''] = firstRow.split(' ');
  printAndCheck('the scraper', scraper, '203.0.113.66');
  await showCommand('ban', 'catalog', scraper, '--for', '1h', '--reason', 'scraping');
  printAndCheck('its next request on each replica', tally(await Promise.all(atOnce(3, 'scrape'))), '3 banned');
  printAndCheck('other visitors', tally(await Promise.all(atOnce(3, 'visit'))), '3 ok');

  startStep(
    '7. A client with no SDK calls the shipping service through the sidecar. Its failures stop the replicas too.',
  );
  printAndCheck('a call on each replica', await inTurn(3, 'ship'), '3 ok');
  service.broken.add('/shipping');
  service.calls = 0;
  const answers = [];
  for (let turn = 0; turn < 8; turn++) {
    const { headers, status } = await fetch(`${sidecar}/upstreams/shipping`);
    answers.push(headers.has('switchgear-refusal') ? 'refused' : status === 503 ? 'failed' : String(status));
  }
  printAndCheck('8 plain HTTP requests to /upstreams/shipping', tally(answers), '5 failed, 3 refused');
  printAndCheck('a call on each replica', await inTurn(3, 'ship'), '3 refused');
  printAndCheck('calls that reached the broken service', service.calls, 5);

  startStep('8. A customer has 120 calls a day. Redis pauses, and the count stays right.');
  const peekOnEach = async (): Promise<string> => tally(await Promise.all(atOnce(3, 'peek')));
  const used = async (): Promise<unknown> => (await read<Usage>('limiters/quota/usage?subject=acme')).used.default;
  printAndCheck('60 calls', await inTurn(60, 'spend'), '60 ok');
  printAndCheck('the count in Redis', await used(), 60);
  printAndCheck('replicas', await peekOnEach(), '3 with Redis');
  const pausedAt = performance.now();
  await pauseRedis(async () => {
    printAndCheck('replicas, during the pause', await peekOnEach(), '3 without Redis');
    printAndCheck('90 calls, with 60 left', await inTurn(90, 'spend'), '60 ok, 30 refused');
  });
  console.log(`   Redis is back after ${((performance.now() - pausedAt) / 1000).toFixed(1)} s.`);
  await until('the replicas to recover', async () => (await peekOnEach()) === '3 with Redis');
  // The admin server has lost Redis too, and answers 503 until it has found it again.
  await until('the admin server to recover', () => used().catch(() => false));
  printAndCheck('the count in Redis', await used(), 120);
  printAndCheck('a call on each replica', await inTurn(3, 'spend'), '3 refused');
}
