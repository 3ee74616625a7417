import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { yearly } from '../faults/traffic.js';
import { connectFleet } from '../support/gear.js';
import { ownRedis } from '../support/own.js';

test('declaring policies one by one does not make the fleet register all the others each time', async () => {
  const redis = await ownRedis();
  const gears = await connectFleet(2, { redis: redis.url });
  const allReady = () => Promise.all(gears.map((gear) => gear.ready()));
  for (const gear of gears) for (let index = 0; index < 600; index++) gear.limiter(`old-${index}`, yearly(5));
  await allReady();

  const startedAt = performance.now();
  await redis.command('CONFIG', 'RESETSTAT');
  for (let index = 0; index < 30; index++) {
    gears[0].limiter(`new-${index}`, yearly(5));
    await allReady();
  }
  // Each registration lists the policy's declarers once.
  const registrations = Number(/cmdstat_hkeys:calls=(\d+)/.exec(await redis.command('INFO', 'commandstats'))[1]);
  const secondsTouched = Math.ceil((performance.now() - startedAt) / 1000) + 1;
  expect(registrations).toBeLessThanOrEqual(30 + gears.length * 512 * secondsTouched);

  const admin = createAdmin(gears[1]);
  expect(await admin.limiters.get('new-29')).toMatchObject({ replicas: 1 });
  await gears[0].limiter('old-599', yearly(5)).take('user');
  await expect.poll(() => admin.limiters.get('old-599')).toMatchObject({ replicas: 2, counters: { allowed: 1 } });
});
