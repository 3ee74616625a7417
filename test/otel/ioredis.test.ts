import { pipeline } from 'switchgear';
import { instrument } from 'switchgear/otel';
import { expect, onTestFinished, test } from 'vitest';
import { scripts } from '../../client/redis/scripts.generated.js';
import { connect, rawRedis } from '../support/gear.js';
import { clusterUrl, redisUrl } from '../support/redis.js';
import { startSentinel } from '../support/sentinel.js';
import { until } from '../support/until.js';
import { startSdk, traceIoredis } from './sdk.js';

async function sentinelUrl() {
  const { url, close } = await startSentinel();
  onTestFinished(close);
  return url;
}

test.each([
  ['one server', redisUrl, true],
  ['one server, without instrument', redisUrl, false],
  ['Cluster', clusterUrl, true],
  ['Sentinel', sentinelUrl, true],
])("on %s, connections, batches, timers and heartbeats are in no request's trace", async (_, url, instrumented) => {
  const [redis, own] = [await url(), rawRedis()];
  await own.ping();
  const { inSpan, spans, traceOf } = startSdk();
  traceIoredis();

  // The client's sockets and timers all start inside this request.
  const [gear, guarded] = await inSpan('first', async () => {
    const gear = await connect({ redis });
    if (instrumented) instrument(gear);
    const limiter = gear.limiter('p', { algorithm: 'token-bucket', limit: 100, windowMs: 1000 });
    const bulkhead = gear.bulkhead('p', { maxConcurrent: 2, maxQueue: 10, maxWaitMs: 20_000 });
    return [gear, pipeline(limiter.for('customer-42'), bulkhead, gear.breaker('p'))];
  });
  const requests = [...'0123456789'].map((id) => `request ${id}`);
  await Promise.all(requests.map((name) => inSpan(name, () => guarded.execute(() => own.get('mine')))));
  await inSpan('flush', () => gear.flush());
  const commands = () => spans().map(({ attributes }) => String(attributes['db.query.text']));
  const heartbeats = () => commands().filter((text) => text.includes(scripts.fleetBeat.sha));
  const before = heartbeats().length;
  await until(() => heartbeats().length > before, 'a heartbeat');
  await inSpan('last', () => gear.close());

  expect(spans().map(({ name }) => name)).toEqual(expect.arrayContaining(['connect', 'info', 'subscribe']));
  expect(commands().filter((text) => text.includes('customer-42'))).toEqual([]);
  for (const name of ['first', 'flush', 'last']) expect(traceOf(name)).toEqual([]);
  const decisions = instrumented ? ['limiter p', 'bulkhead p', 'breaker p'] : [];
  for (const name of requests) expect(traceOf(name)).toEqual([...decisions, 'get']);
});
