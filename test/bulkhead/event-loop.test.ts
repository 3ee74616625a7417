import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { connect, uniqueNamespace } from '../support/gear.js';
import { startProxy } from '../support/proxy.js';
import { proxiedAndDirect } from './support.js';

/** Calls until a timer has fired, and tells whether one did. It gives up, so that a failure is no hang. */
async function letsTimersRun(call: () => Promise<unknown>, loops = 1) {
  let fired = false;
  setTimeout(() => (fired = true), 1);
  const loop = async () => {
    for (let calls = 0; calls < 100_000 && !fired; calls++) await call().catch(() => {});
  };
  await Promise.all(Array.from({ length: loops }, loop));
  return fired;
}

test.each(['local', 'allow', 'deny'])("a loop of calls lets timers run in an outage under '%s'", async (mode) => {
  const options = { maxConcurrent: 2, whenRedisDown: mode };
  const { slots, cut } = await proxiedAndDirect(await startProxy(), { namespace: uniqueNamespace() }, options);
  await cut();
  expect(await letsTimersRun(() => slots.execute(() => {}))).toBe(true);
  expect(await letsTimersRun(() => slots.acquire().then(({ release }) => release()))).toBe(true);
  expect(await letsTimersRun(() => slots.status())).toBe(true);
});

test.each([false, true])('a loop of calls lets timers run under a cap patched to 0, with shadow %s', async (shadow) => {
  const gear = await connect();
  const slots = gear.bulkhead('b', { maxConcurrent: 2, shadow });
  await gear.ready();
  await createAdmin(gear).bulkheads.patch('b', { options: { maxConcurrent: 0 } });
  await expect.poll(() => slots.status()).toMatchObject({ limit: 0 });
  expect(await letsTimersRun(() => slots.execute(() => {}))).toBe(true);
});

test("loops that hand one permit to each other let timers run on 'memory'", async () => {
  const slots = (await connect({ redis: 'memory' })).bulkhead('b', { maxConcurrent: 1 });
  expect(await letsTimersRun(() => slots.execute(() => {}), 3)).toBe(true);
});

test('a loop of calls lets timers run while too many calls are pending', async () => {
  const slots = (await connect({ redis: 'memory' })).bulkhead('b', { maxConcurrent: 1, maxQueue: 1_000_000 });
  for (let n = 0; n <= 100_000; n++) slots.acquire().catch(() => {});
  await expect(slots.acquire()).rejects.toMatchObject({ code: 'OVERLOADED' });
  expect(await letsTimersRun(() => slots.acquire())).toBe(true);
});
