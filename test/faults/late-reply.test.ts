import { setTimeout as delay } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { connect } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { stall } from '../support/stall.js';
import { ownRedis, yearly } from './traffic.js';

test('a stall before the first reply is read does not lengthen the timeout of later calls', async () => {
  const redis = await ownRedis();
  let reads = 0;
  // The clock is read once to check it, and next as the first script call is sent.
  const clock = () => {
    if (++reads === 2) queueMicrotask(() => stall(2000));
    return Date.now();
  };
  const limiter = (await connect({ redis: redis.url, timeoutMs: 100, clock })).limiter('api', yearly(5));
  await expect.poll(() => limiter.peek('user')).toMatchObject({ degraded: false });
  redis.freeze();
  const thawed = delay(1200).then(() => redis.thaw());
  expect(await limiter.take('user')).toMatchObject({ degraded: true });
  await thawed;
});

test('on a slow link, a take that reaches Redis just after its caller was answered changes nothing', async () => {
  const proxy = await startProxy();
  // Redis's clock is then known only to within 150 ms either way, and the deadline must assume the worst.
  proxy.delay(150);
  const gear = await connect({ redis: proxy.url, timeoutMs: 800, whenRedisDown: 'deny' });
  const limiter = gear.limiter('api', yearly(5));
  expect(await limiter.take('user')).toMatchObject({ remaining: 4, degraded: false });
  await gear.ready();
  proxy.delay(830);
  expect(await limiter.take('user')).toMatchObject({ degraded: true });
  proxy.delay(0);
  await expect.poll(() => limiter.peek('user')).toMatchObject({ degraded: false });
  expect(await limiter.peek('user')).toMatchObject({ remaining: 4 });
});
