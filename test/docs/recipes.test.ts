import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { admitted } from '../limiter/timeline.js';
import { sharedStores, testClock } from '../support/gear.js';
import { until } from '../support/until.js';
import { exportsOf } from './blocks.js';

const recipes = await exportsOf('docs/recipes.md');

const outcome = (promise) => promise.catch((error) => error.code ?? 'failed');
const race = (clients, count, call) =>
  Promise.all(Array.from({ length: count }, (_, i) => outcome(call(clients[i % clients.length], i))));
const tally = (values) =>
  values.reduce((counts, value) => Object.assign(counts, { [value]: (counts[value] ?? 0) + 1 }), {});
const fail = () => Promise.reject(new Error('down'));

describe.each(sharedStores)('on $name', ({ connectFleet }) => {
  async function fleetOf(recipe, ...args) {
    const clock = testClock();
    const gears = await connectFleet(3, { clock });
    return { clock, gears, clients: gears.map((gear) => recipe(gear, ...args)) };
  }

  test("tenants: a greedy user spends only their own part of the tenant's limit", async () => {
    const { clients } = await fleetOf(recipes.tenantLimits);
    expect(await admitted(clients, 200, (take) => take('acme', 'greedy'))).toBe(30);
    expect(await admitted(clients, 200, (take, i) => take('acme', `user-${i % 10}`))).toBe(70);
  });

  test('LLM gateway: three streams a customer, charged what they really used', async () => {
    const { clients } = await fleetOf(recipes.llmGateway);
    const finishers = [];
    const stream = () => new Promise((resolve) => finishers.push(() => resolve({ text: 'hi', tokens: 1000 })));
    const running = race(clients, 3, (ask) => ask('acme', 6000, stream));
    await until(() => finishers.length === 3);
    expect(await race(clients, 3, (ask) => ask('acme', 1, stream))).toEqual(Array(3).fill('BULKHEAD_FULL'));
    expect(await outcome(clients[0]('other', 6000, fail))).toBe('failed');
    for (const finish of finishers) finish();
    expect(await running).toEqual(['hi', 'hi', 'hi']);

    const spend = (customer, tokens) => outcome(clients[1](customer, tokens, async () => ({ text: 'hi', tokens })));
    expect([await spend('acme', 17_001), await spend('acme', 17_000), await spend('other', 20_000)]).toEqual([
      'RATE_LIMITED',
      'hi',
      'hi',
    ]);
  });

  test('LLM gateway: streams that are aborted just before their end are charged', async () => {
    const { clients } = await fleetOf(recipes.llmGateway);
    const outcomes = [];
    for (let i = 0; i < 50; i++) {
      const customer = new AbortController();
      const abandoned = async (_signal, count) => {
        count?.(1000);
        count?.(3000);
        customer.abort(new Error('left'));
        throw customer.signal.reason;
      };
      outcomes.push(await outcome(clients[i % 3]('acme', 4100, abandoned, customer.signal)));
    }
    expect(tally(outcomes)).toEqual({ failed: 4, RATE_LIMITED: 46 });
  });

  test.each([
    ['breaks after 1,500 tokens', { delivered: 1500, leaves: false }, 1500],
    ['is aborted after 1,500 tokens', { delivered: 1500, leaves: true }, 1500],
    ['is aborted before its first token', { delivered: 0, leaves: true }, 6000],
  ])('LLM gateway: the charge for a stream that %s', async (_, { delivered, leaves }, charged) => {
    const [ask] = (await fleetOf(recipes.llmGateway)).clients;
    const customer = new AbortController();
    const cutShort = (_signal, count) => {
      count?.(delivered);
      if (leaves) customer.abort(new Error('left'));
      return fail();
    };
    expect(await outcome(ask('acme', 6000, cutShort, customer.signal))).toBe('failed');
    const spend = (tokens) => outcome(ask('acme', tokens, async () => ({ text: 'hi', tokens })));
    expect([await spend(20_001 - charged), await spend(20_000 - charged)]).toEqual(['RATE_LIMITED', 'hi']);
  });

  test('logins: five guesses in all, then an hour locked out; a success clears the count', async () => {
    const { clients, clock } = await fleetOf(recipes.loginGuard);
    const guesses = (count) =>
      race(clients, count, (login, i) => login(i % 2 ? 'A@example.com ' : 'a@example.com', async () => false));
    const rightPassword = () => clients[0]('a@example.com', async () => true);
    await guesses(4);
    expect(await rightPassword()).toBe('ok');
    expect(tally(await guesses(30))).toEqual({ wrong: 5, locked: 25 });
    clock.advance(3_599_999);
    expect(await rightPassword()).toBe('locked');
    clock.advance(1);
    expect(await rightPassword()).toBe('ok');
  });

  test('pacing: every caller gets through, one each 10 ms of the clock', async () => {
    const { clients, clock } = await fleetOf(recipes.partnerPacing);
    const [start, calledAt] = [clock(), []];
    const all = race(clients, 9, (paced) => paced(async () => calledAt.push(clock() - start)));
    for (let called = 1; called <= 9; called++) {
      await until(() => calledAt.length >= called);
      clock.advance(10);
    }
    await all;
    expect(calledAt).toEqual([0, 10, 20, 30, 40, 50, 60, 70, 80]);
  });

  test('webhooks: a failing host is cut off for every replica, and others are not', async () => {
    const { clients } = await fleetOf(recipes.webhookSender);
    const [broken, healthy] = await Promise.all(
      [500, 204].map(async (status) => {
        const server = createServer((_, response) => response.writeHead(status).end()).listen(0, '127.0.0.1');
        onTestFinished(() => void server.close());
        await once(server, 'listening');
        return `http://127.0.0.1:${server.address().port}/hook`;
      }),
    );
    const send = (url) => race(clients, 3, (deliver) => deliver(url, '{}').then(({ status }) => status));
    expect(await send(broken)).toEqual([500, 500, 500]);
    await expect.poll(() => send(broken)).toEqual(Array(3).fill('CIRCUIT_OPEN'));
    expect(await send(healthy)).toEqual([204, 204, 204]);
  });

  test('one sick replica cannot open the circuit, and a second can', async () => {
    const [sick, ...others] = (await fleetOf(recipes.searchBreaker)).clients;
    await race(others, 10, (breaker) => breaker.execute(() => 'ok'));
    await Promise.all(others.map((breaker) => breaker.status()));
    expect(tally(await race([sick], 30, (breaker) => breaker.execute(fail)))).toEqual({ failed: 30 });
    expect((await sick.status()).state).toBe('closed');
    await outcome(others[0].execute(fail));
    expect((await sick.status()).state).toBe('open');
  });

  test('shadow: every call runs, and each kind reports what it would have refused', async () => {
    const reports = [];
    const { clients } = await fleetOf(recipes.trialRun, (event) => reports.push(event.kind));
    const waiting = [];
    const together = race(clients, 12, (policy) =>
      policy.execute(() => new Promise((_, reject) => waiting.push(reject))),
    );
    await until(() => waiting.length === 12);
    expect(tally(reports)).toEqual({ limiter: 2, bulkhead: 10 });
    for (const reject of waiting) reject(new Error('down'));
    await together;
    expect(await clients[0].execute(() => 'ran')).toBe('ran');
    expect(reports.at(-1)).toBe('breaker');
  });
});
