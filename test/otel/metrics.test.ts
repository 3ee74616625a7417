import { setTimeout as sleep } from 'node:timers/promises';
import { fallback, retry, shedLoad, timeout } from 'switchgear';
import { instrument } from 'switchgear/otel';
import { expect, test } from 'vitest';
import { readPage } from '../docs/blocks.js';
import { connect } from '../support/gear.js';
import { until } from '../support/until.js';
import { startSdk } from './sdk.js';

const ignore = () => {};
const always = { when: () => true };

test('counters count decisions and calls by outcome', async () => {
  const { points } = startSdk();
  const gear = await connect({ redis: 'memory', namespace: 'shop' });
  instrument(gear);
  const breaker = gear.breaker('db', { trip: { consecutiveFailures: 1 } });
  const fail = () => Promise.reject(new Error('down'));
  for (const work of [ignore, ignore, fail, ignore]) await breaker.execute(work).catch(ignore);

  const policy = {
    'switchgear.namespace': 'shop',
    'switchgear.policy.kind': 'breaker',
    'switchgear.policy.name': 'db',
  };
  const decision = { ...policy, 'switchgear.decision.degraded': false };
  expect(await points('switchgear.decisions')).toEqual([
    { ...decision, 'switchgear.decision.outcome': 'allowed', value: 3 },
    { ...decision, 'switchgear.decision.outcome': 'refused', 'switchgear.refusal.code': 'CIRCUIT_OPEN', value: 1 },
  ]);
  expect(await points('switchgear.calls')).toEqual([
    { ...policy, 'switchgear.call.outcome': 'success', value: 2 },
    { ...policy, 'switchgear.call.outcome': 'failure', value: 1 },
  ]);
});

test('histograms split a call into its decision, its wait and its run, in seconds', async () => {
  const { points, spans } = startSdk();
  const gear = await connect();
  instrument(gear);
  const bulkhead = gear.bulkhead('db', { maxConcurrent: 1, maxQueue: 1, maxWaitMs: 20_000 });
  const permit = await bulkhead.acquire();
  const second = bulkhead.execute(() => sleep(30));
  await until(async () => (await bulkhead.status()).queued === 1);
  await sleep(30);
  await permit.release();
  await second;

  const histogram = async (name) => (await points(`switchgear.${name}.duration`))[0].value;
  const [decision, queue, call] = [await histogram('decision'), await histogram('queue'), await histogram('call')];
  expect([decision.count, queue.count, call.count]).toEqual([2, 1, 2]);
  expect(queue.sum).toBe(spans()[1].attributes['switchgear.queue.duration']);
  const waited = spans().reduce((sum, { duration }) => sum + duration[0] + duration[1] / 1e9, 0);
  expect(decision.sum + queue.sum).toBeCloseTo(waited, 4);
  expect(call.min).toBeGreaterThan(0.025);
  expect(call.max).toBeLessThan(25);
  for (const { buckets } of [decision, queue, call]) expect(buckets.boundaries).toContain(0.005);
});

test('the metrics are those of the manual, with its instruments and units', async () => {
  const { exported, points } = startSdk();
  const gear = await connect({ redis: 'memory', namespace: 'shop' });
  instrument(gear);
  const bulkhead = gear.bulkhead('db', { maxConcurrent: 1, maxQueue: 1, maxWaitMs: 20_000 });
  await Promise.all([bulkhead.execute(() => sleep(5)), bulkhead.execute(ignore)]);
  const stock = gear.pipeline(
    'stock',
    fallback(ignore, always),
    retry({ maxRetries: 2, backoff: 'immediate' }),
    timeout(1),
  );
  await stock.execute(() => new Promise(ignore));
  const shed = shedLoad({ maxInFlight: 1 });
  await shed.execute(() => shed.execute(ignore)).catch(ignore);

  const documented = [...readPage('docs/monitoring.md').matchAll(/^\| `(\S+)` \| (Counter|Histogram) \| `(\S+)` /gm)];
  const actual = Object.values(await exported()).map(({ descriptor: { name, type, unit } }) => [name, type, unit]);
  expect(actual.toSorted()).toEqual(documented.map(([, name, type, unit]) => [name, type.toUpperCase(), unit]).sort());
  const common = { 'switchgear.namespace': 'shop', 'switchgear.pipeline.name': 'stock', 'error.type': 'TIMEOUT' };
  expect(await points('switchgear.retries')).toEqual([{ ...common, value: 2 }]);
  expect(await points('switchgear.timeouts')).toEqual([{ ...common, value: 3 }]);
  expect(await points('switchgear.fallbacks')).toEqual([{ ...common, value: 1 }]);
  expect(await points('switchgear.sheds')).toEqual([{ 'error.type': 'OVERLOADED', value: 1 }]);
});
