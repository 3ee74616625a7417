import { expect, onTestFinished, test } from 'vitest';
import { connect, rawRedis, uniqueNamespace } from '../support/gear.js';
import { startRedis } from '../support/redis.js';
import { HOUR } from './timeline.js';

const hourly = (algorithm, limit) => ({ algorithm, limit, windowMs: HOUR });

test('a take that Redis has no memory for is charged to none of its rules, whatever shares its batch', async () => {
  const redis = await startRedis();
  onTestFinished(() => redis.close());
  const gear = await connect({ redis: redis.url, whenRedisDown: 'deny' });
  const both = gear.limiter('both', { rules: { bucket: hourly('token-bucket', 5), log: hourly('sliding-log', 5) } });
  const spent = gear.limiter('spent', hourly('sliding-log', 1));
  await spent.take('user');
  await gear.ready();

  await redis.command('CONFIG', 'SET', 'maxmemory', '1');
  // The refusal extends a TTL, which takes no memory, and Redis lets a script that has written once go on writing.
  const [first] = await Promise.all([
    both.take('user'),
    spent.take('user', { limits: { default: { windowMs: 2 * HOUR } } }),
  ]);
  expect(first.degraded).toBe(true);
  await redis.command('CONFIG', 'SET', 'maxmemory', '0');
  await expect.poll(() => both.peek('user')).toMatchObject({ degraded: false });
  expect((await both.peek('user')).rules).toMatchObject({ bucket: { remaining: 5 }, log: { remaining: 5 } });
});

/** The keys whose real expiry is not the second that their value starts with, and how many keys there are. */
const AUDIT = `
  local function now() local time = redis.call('TIME') return time[1] * 1000 + math.floor(time[2] / 1000) end
  local wrong, present = {}, 0
  for _, key in ipairs(KEYS) do
    local before, value, ttl, after = now(), redis.call('GET', key), redis.call('PTTL', key), now()
    if value then
      local left = struct.unpack('<I4', value) * 1000 - ttl
      present = present + 1
      if ttl < 0 or (ttl > 0 and (left < before - 100 or left > after + 100)) then table.insert(wrong, key) end
    end
  end
  return { wrong, present }`;

test('keys that are rewritten in place keep their TTL, while they expire, are settled and are reset', async () => {
  const [namespace, redis] = [uniqueNamespace(), rawRedis()];
  const gear = await connect({ namespace });
  const limiters = ['token-bucket', 'fixed-window'].map((algorithm) =>
    gear.limiter(algorithm[0], { algorithm, limit: 3, windowMs: 3 }),
  );
  const keys = [`${namespace}:v1:limiter:{t:user}:b`, `${namespace}:v1:limiter:{f:user}:w`];
  const longer = { limits: { default: { windowMs: 20 } } };
  let audited = 0;
  // Keys expire on the second, so this runs across one.
  for (let round = 0, endsAt = Date.now() + 1100; Date.now() < endsAt; round++) {
    const calls = limiters.flatMap((limiter) => [
      limiter.take('user').then((decision) => limiter.settle(decision, round % 3)),
      limiter.take('user', round % 2 ? longer : { cost: 3 }),
      round % 50 === 49 && limiter.reset('user'),
    ]);
    await Promise.all(calls);
    const [wrong, present] = await redis.eval(AUDIT, keys.length, ...keys);
    expect(wrong).toEqual([]);
    audited += present;
  }
  expect(audited).toBeGreaterThan(0);
});
