import { describe, expect, test } from 'vitest';
import { sharedStores, testClock, uniqueNamespace } from '../support/gear.js';
import { spawnWorker } from '../support/process.js';
import { redisUrl } from '../support/redis.js';
import { ALGORITHMS, admitted, HOUR } from './timeline.js';

function spawnReplicas(skews) {
  const shared = { redis: redisUrl(), namespace: uniqueNamespace() };
  return Promise.all(
    skews.map((skewMs) => spawnWorker(new URL('./take.worker.ts', import.meta.url), { ...shared, skewMs })),
  );
}

const slowRule = (algorithm, limit) => ({ algorithm, limit, windowMs: limit * HOUR });

test('8 processes racing 10,000 takes at a limit of 1,000 admit exactly 1,000, with clocks an hour slow and an hour fast', async () => {
  const replicas = await spawnReplicas([-HOUR, HOUR, 0, 0, 0, 0, 0, 0]);
  const [slow, fast] = replicas;
  for (const algorithm of ALGORITHMS) {
    const counts = await Promise.all(
      replicas.map((each) => each.call('take', algorithm, slowRule(algorithm, 1000), 1250)),
    );
    expect([algorithm, counts.reduce((sum, count) => sum + count)]).toEqual([algorithm, 1000]);

    const take = (replica) => replica.call('take', `small-${algorithm}`, { algorithm, limit: 5, windowMs: HOUR }, 3);
    expect([await take(slow), await take(fast), await take(slow), await take(fast)]).toEqual([3, 2, 0, 0]);
  }
});

describe.each(sharedStores)('on $name', ({ connectFleet }) => {
  test('a log of 10 admits exactly 10 of 100 calls from 4 clients in one millisecond', async () => {
    const fleet = await connectFleet(4, { clock: testClock() });
    expect(
      await admitted(
        fleet.map((gear) => gear.limiter('api', slowRule('sliding-log', 10))),
        100,
      ),
    ).toBe(10);
  });

  test('racing members never overdraw their tenant, and a refusal by either rule spends from neither', async () => {
    const rules = { tenant: slowRule('token-bucket', 25), user: { ...slowRule('sliding-log', 10), perMember: true } };
    const limiters = (await connectFleet(4, { clock: testClock() })).map((gear) => gear.limiter('api', { rules }));
    expect(await admitted(limiters, 300, (limiter, i) => limiter.take('tenant', { member: i % 3 }))).toBe(25);
    const peeks = await Promise.all([0, 1, 2].map((member) => limiters[0].peek('tenant', { member })));
    expect(peeks.reduce((sum, { rules }) => sum + rules.user.remaining, 0)).toBe(5);
  });
});
