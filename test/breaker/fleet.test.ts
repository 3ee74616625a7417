import { expect, test } from 'vitest';
import { trip } from '../../client/breaker/control.js';
import { runtimeOf } from '../../client/fleet/runtime.js';
import { connect, connectFleet, uniqueNamespace } from '../support/gear.js';
import { spawnWorker } from '../support/process.js';
import { startProxy } from '../support/proxy.js';
import { redisUrl } from '../support/redis.js';
import { fail, succeed } from './calls.js';

test('8 processes share one threshold, hear of the trip once each, and send one probe', async () => {
  const args = { redis: redisUrl(), namespace: uniqueNamespace() };
  const entry = new URL('./replica.worker.ts', import.meta.url);
  const workers = await Promise.all(Array.from({ length: 8 }, () => spawnWorker(entry, args)));
  const reached = { strict: 0, cached: 0 };
  for (const name of ['strict', 'cached']) {
    for (let n = 0; n < 40; n++) if ((await workers[n % 8].call('fail', name)) === 'ran') reached[name]++;
  }
  expect(reached).toEqual({ strict: 5, cached: 5 });
  for (const worker of workers) await expect.poll(() => worker.call('opened')).toEqual(['strict', 'cached']);
  const probes = await Promise.all(workers.map((worker) => worker.call('rush', 'cached')));
  expect(probes.filter(Boolean)).toEqual([1]);
});

test('one sick replica does not open the circuit under minimumReplicas', async () => {
  const options = { trip: { consecutiveFailures: 2 }, minimumReplicas: 2, consistency: 'strict' };
  const [sick, well] = (await connectFleet(2)).map((gear) => gear.breaker('b', options));
  await succeed(well);
  for (let n = 0; n < 4; n++) expect(await fail(sick)).toBe('ran');
  await fail(well);
  expect(await succeed(sick)).toBe('CIRCUIT_OPEN');
});

test.each([
  ['local', ['ran', 'CIRCUIT_OPEN']],
  ['allow', ['ran', 'ran']],
  ['deny', ['STORE_UNAVAILABLE', 'STORE_UNAVAILABLE']],
])("an outage follows '%s', and an operator's trip holds", async (whenRedisDown, expected) => {
  const proxy = await startProxy();
  const gear = await connect({ redis: proxy.url, whenRedisDown });
  const breaker = gear.breaker('b', { trip: { consecutiveFailures: 1 } });
  await trip(runtimeOf(gear), { name: 'b', subject: 'held' });
  proxy.close();
  expect([await fail(breaker), await fail(breaker)]).toEqual(expected);
  expect(await succeed(breaker.for('held'))).toBe('CIRCUIT_OPEN');
});
