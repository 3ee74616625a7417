import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BreakerDetail } from '../../client/admin/schemas.js';
import type { Order } from './replica.js';
import type { Replica, Stage } from './stage.js';

const PATIENCE_MS = 20_000;

/** Prints what happened, and stops the demo if it is not what should have. */
function shows(what: string, actual: unknown, expected: unknown): void {
  console.log(`   ${what}: ${actual}`);
  assert.equal(actual, expected, `${what}: expected ${expected}`);
}

function tally(results: string[]): string {
  return [...new Set(results.toSorted())]
    .map((kind) => `${results.filter((result) => result === kind).length} ${kind}`)
    .join(', ');
}

async function until(what: string, check: () => unknown): Promise<void> {
  const deadline = performance.now() + PATIENCE_MS;
  while (!(await check())) {
    assert.ok(performance.now() < deadline, `Gave up waiting for ${what}`);
    await sleep(20);
  }
}

export async function tellStory({ service, replicas, url, token }: Stage): Promise<void> {
  const ask = (turn: number, order: Order): Promise<string> => (replicas[turn % replicas.length] as Replica)(order);
  const atOnce = (count: number, order: Order): Promise<string>[] =>
    Array.from({ length: count }, (_, turn) => ask(turn, order));
  async function inTurn(count: number): Promise<string> {
    const results = [];
    for (let turn = 0; turn < count; turn++) results.push(await ask(turn, 'pay'));
    return tally(results);
  }
  async function admin(method: string, path = '', body?: object): Promise<BreakerDetail> {
    const headers = { authorization: `Bearer ${token}`, ...(body && { 'content-type': 'application/json' }) };
    const response = await fetch(`${url}/v1/breakers/payments${path}`, { method, headers, body: JSON.stringify(body) });
    assert.equal(response.status, 200, `${method} ${path} answered ${response.status}`);
    return (await response.json()) as BreakerDetail;
  }
  const state = async (): Promise<string> => (await admin('GET')).state;
  function chapter(title: string): void {
    console.log(`\n${title}`);
    service.calls = 0;
  }

  chapter('1. The payment service goes down. Five failures, on any replicas, open the circuit for all.');
  service.broken.add('/payments');
  shows('15 calls, taking turns', await inTurn(15), '5 failed, 10 refused');
  shows('calls that reached the service (a breaker in each process would send 15)', service.calls, 5);
  shows('the circuit', await state(), 'open');

  chapter('2. The open period ends, which an operator brings forward here. The whole fleet sends one probe.');
  service.broken.clear();
  await admin('POST', '/trip', { forMs: 300, reason: 'probe sooner' });
  await until('the open period to end', async () => (await state()) === 'half-open');
  // The service holds the probe until every other caller has its answer.
  let answered = 0;
  service.gate = until('the other callers', () => answered + service.calls >= 30);
  const crowd = await Promise.all(atOnce(30, 'pay').map((result) => result.finally(() => answered++)));
  shows('30 calls at once', tally(crowd), '1 ok, 29 refused');
  shows('calls that reached the service', service.calls, 1);

  chapter('3. Two more probes pass, and every replica is back.');
  shows('2 probes', await inTurn(2), '2 ok');
  shows('the circuit', await state(), 'closed');
  shows('30 calls at once', tally(await Promise.all(atOnce(30, 'pay'))), '30 ok');

  chapter('4. A user may make 10 requests a minute, whichever replicas they reach.');
  shows('30 requests at once', tally(await Promise.all(atOnce(30, 'browse'))), '10 ok, 20 refused');

  chapter('5. An operator stops all payments over HTTP, then resumes them.');
  shows(
    'POST /v1/breakers/payments/trip',
    (await admin('POST', '/trip', { reason: 'provider incident' })).state,
    'open',
  );
  shows('a call on each replica', await inTurn(3), '3 refused');
  shows('calls that reached the service', service.calls, 0);
  shows(
    'POST /v1/breakers/payments/reset',
    (await admin('POST', '/reset', { reason: 'incident over' })).state,
    'closed',
  );
  shows('a call on each replica', await inTurn(3), '3 ok');
}
