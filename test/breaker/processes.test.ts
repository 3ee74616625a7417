import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { connect, testClock, uniqueNamespace } from '../support/gear.js';
import { spawnWorker } from '../support/process.js';
import { redisUrl } from '../support/redis.js';

const entry = new URL('./replica.worker.ts', import.meta.url);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const onAll = (workers, ...call) => Promise.all(workers.map((worker) => worker.call(...call)));

async function spawnFleet(count, argsOf = (_index) => ({})) {
  const shared = { redis: redisUrl(), namespace: uniqueNamespace() };
  const spawn = (_, index) => spawnWorker(entry, { ...shared, ...argsOf(index) });
  return { ...shared, workers: await Promise.all(Array.from({ length: count }, spawn)) };
}

/** Calls a failing dependency from each worker in turn, and gives the number of calls that reached it. */
async function failInTurn(workers, name, calls) {
  let reached = 0;
  for (let n = 0; n < calls; n++) if ((await workers[n % workers.length].call('fail', name)) === 'ran') reached++;
  return reached;
}

test('8 processes share one threshold of 5, hear of the trip once each, and send one probe', async ({ annotate }) => {
  const { namespace, workers } = await spawnFleet(8);

  // 6 failures at once are one transition, and one event in each process.
  expect(sum(await onAll(workers.slice(0, 7), 'start', 'burst', 1))).toBe(7);
  await onAll(workers.slice(0, 6), 'failRunning');

  // A straggler would show a restart of the open period, which a frozen clock hides.
  await onAll(workers, 'advance', 10_000);
  await workers[6].call('failRunning');
  for (const status of await onAll(workers, 'status', 'burst')) expect(status.retryAfterMs).toBe(20_000);
  await expect.poll(() => onAll(workers, 'heard', 'burst')).toEqual(workers.map(() => ['open']));
  const { breakers } = createAdmin(await connect({ namespace, clock: testClock() }));
  expect((await breakers.get('burst')).history).toMatchObject([{ from: 'closed', to: 'open' }]);

  // Under `strict`, exactly 5 failures reach the dependency.
  expect(await failInTurn(workers, 'strict', 40)).toBe(5);

  // Each of the other 7 holds a closed view. It may let one call through before the message comes: that call's
  // awaited report ends the view.
  await onAll(workers, 'start', 'cached', 1);
  const cached = await failInTurn(workers, 'cached', 40);
  await annotate(`${cached} failures reached the dependency when cached`);
  expect(cached).toBeGreaterThanOrEqual(5);
  expect(cached).toBeLessThanOrEqual(5 + 7);

  for (const name of ['strict', 'cached']) {
    await expect.poll(() => onAll(workers, 'heard', name)).toEqual(workers.map(() => ['open']));
  }
  await onAll(workers, 'advance', 30_000);
  expect(sum(await onAll(workers, 'start', 'cached', 10))).toBe(1);
});

test('of 50 callers in 5 processes one probes, and if it is killed another does after probeTimeoutMs', async () => {
  const { workers } = await spawnFleet(5);
  await failInTurn(workers, 'cached', 5);
  await onAll(workers, 'advance', 30_000);
  const running = await onAll(workers, 'start', 'cached', 10);
  expect(sum(running)).toBe(1);

  const [prober] = workers.splice(running.indexOf(1), 1);
  prober.kill();
  await prober.exited;
  await onAll(workers, 'advance', 29_999);
  expect(sum(await onAll(workers, 'start', 'cached', 10))).toBe(0);
  await onAll(workers, 'advance', 1);
  expect(sum(await onAll(workers, 'start', 'cached', 10))).toBe(1);
});

test('replicas an hour fast and an hour slow share one window and one open period', async () => {
  const { workers } = await spawnFleet(2, (index) => ({ skewMs: index ? 3_600_000 : -3_600_000 }));
  expect(await failInTurn(workers, 'windowed', 4)).toBe(4);
  for (const { state, retryAfterMs } of await onAll(workers, 'status', 'windowed')) {
    expect([state, Math.ceil(retryAfterMs / 60_000)]).toEqual(['open', 10]);
  }
  expect(await failInTurn(workers, 'windowed', 4)).toBe(0);
});
