import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { connect, connectFleet, recordEvents, testClock } from '../support/gear.js';
import { runDir } from '../support/redis.js';
import { blocksOf } from './blocks.js';

// The page's example is itself a test, which importing it adds to this file.
const example = join(runDir(), 'testing-example.ts');
writeFileSync(example, blocksOf('docs/testing.md')[0].code);
await import(example);

const oneAnHour = { algorithm: 'fixed-window', limit: 1, windowMs: 3_600_000 };

test("clients on 'memory' share nothing, ignore whenRedisDown and are never degraded", async () => {
  for (const gear of await connectFleet(2, { redis: 'memory', whenRedisDown: 'deny' })) {
    expect(await gear.limiter('api', oneAnHour).take('user')).toMatchObject({ allowed: true, degraded: false });
  }
});

test('the clock times slow calls, and moving it fires nothing until the next call', async () => {
  const clock = testClock();
  const gear = await connect({ redis: 'memory', clock });
  const changes = recordEvents(gear, 'stateChange');
  const breaker = gear.breaker('api', {
    trip: { failureRate: 1, minimumCalls: 1, windowMs: 60_000, slowCallMs: 5000 },
  });
  await breaker.execute(() => clock.advance(5000));
  clock.advance(30_000);
  await new Promise(setImmediate);
  expect(changes.map(({ to }) => to)).toEqual(['open']);
  await breaker.status();
  await expect.poll(() => changes.map(({ to }) => to)).toEqual(['open', 'half-open']);
});

test("the clock does not move a bulkhead's maxWaitMs or maxHoldMs", async () => {
  const clock = testClock();
  const gear = await connect({ redis: 'memory', clock });
  const slots = gear.bulkhead('slots', { maxConcurrent: 1, maxWaitMs: 60_000 });
  const holder = await slots.acquire();
  const waiter = slots.execute(() => 'ran');
  clock.advance(3_600_000);
  expect(await slots.status()).toMatchObject({ active: 1, queued: 1 });
  await holder.release();
  expect([await waiter, holder.signal.aborted]).toEqual(['ran', false]);
});

test("on Redis, the clock ends an operator's ban, and a closed client follows whenRedisDown", async () => {
  const clock = testClock();
  const gear = await connect({ clock, whenRedisDown: 'deny' });
  const limiter = gear.limiter('api', oneAnHour);
  await gear.ready();
  await createAdmin(gear).limiters.ban('api', 'user', { forMs: 60_000 });
  expect((await limiter.take('user')).reason).toBe('blocked');
  clock.advance(60_000);
  expect((await limiter.take('user')).allowed).toBe(true);
  await gear.close();
  expect(await limiter.take('other')).toMatchObject({ reason: 'store-unavailable', degraded: true });
});
