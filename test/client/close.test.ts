import { expect, test } from 'vitest';
import { connect, sharedStores } from '../support/gear.js';

const rule = { algorithm: 'fixed-window', limit: 1, windowMs: 60_000 };

test.each(sharedStores)("on $name, calls made before close() get Redis's answer", async ({ connect }) => {
  const gear = await connect();
  const limiter = gear.limiter('api', rule);
  await gear.ready();
  const calls = Array.from({ length: 20_000 }, (_, index) => limiter.take(index));
  await gear.close();
  expect((await Promise.all(calls)).filter(({ degraded }) => degraded).length).toBe(0);
});

test('close() ends the wait of a take, which would keep the process alive', async () => {
  const gear = await connect();
  const limiter = gear.limiter('api', rule);
  await limiter.take('user');
  const waiting = limiter.take('user', { maxWaitMs: 120_000 });
  await limiter.peek('user');
  await gear.close();
  expect(await waiting).toMatchObject({ allowed: false });
});
