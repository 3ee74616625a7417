import { Queue, Worker } from 'bullmq';
import { createAdmin } from 'switchgear/admin';
import { expect, onTestFinished, test } from 'vitest';
import { webhookSender } from '../../examples/webhooks/app.js';
import { serve } from '../policies/support.js';
import { connectFleet, testClock, uniqueNamespace } from '../support/gear.js';
import { redisUrl } from '../support/redis.js';

/** The limiter's clock stands still, so every reservation is one slot after the last, however slow the machine is. */
async function twoWorkers(perSecond: number, status = (_count: number) => 204) {
  const arrivals = [];
  const host = await serve((response, count) => {
    arrivals.push(Date.now());
    response.writeHead(status(count)).end();
  });
  const options = { connection: { url: redisUrl() }, prefix: uniqueNamespace() };
  const queue = new Queue('webhooks', options);
  const clock = testClock();
  const gears = await connectFleet(2, { clock });
  const workers = gears.map(
    (gear) => new Worker('webhooks', webhookSender(gear, perSecond), { ...options, concurrency: 25 }),
  );
  onTestFinished(async () => void (await Promise.all([queue, ...workers].map((each) => each.close()))));
  const add = (count: number, data = {}, opts = {}) =>
    queue.addBulk(
      Array.from({ length: count }, (_, n) => ({ name: 'paid', data: { url: host.url, event: { n }, ...data }, opts })),
    );
  async function completed(count: number) {
    await expect.poll(() => queue.getCompletedCount(), { interval: 50 }).toBe(count);
    return queue.getCompleted();
  }
  return { host, arrivals, queue, gears, clock, add, completed };
}

const reschedules = (jobs) => jobs.map((job) => job.attemptsStarted - job.attemptsMade).sort();

test('of 100 jobs for one host, the first goes at once and each of the others is rescheduled once', async () => {
  const { host, arrivals, gears, add, completed } = await twoWorkers(50);
  // On a clock that stands still, all 100 are sent in the same second.
  await gears[0].ready();
  await createAdmin(gears[0]).limiters.override('webhook-sends', new URL(host.url).host, {
    limits: { default: { limit: 100 } },
  });
  const start = Date.now();
  await add(100);
  expect(reschedules(await completed(100))).toEqual([0, ...Array(99).fill(1)]);
  expect(host.seen).toHaveLength(100);
  expect(new Set(host.seen.map(({ body }) => body)).size).toBe(100);
  expect(arrivals.filter((at, n) => at < start + n * 20)).toEqual([]);
});

test("one host's backlog does not delay another host", async () => {
  const { queue, add } = await twoWorkers(1);
  const other = await serve((response) => response.end());
  await add(30);
  const [{ id }] = await add(1, { url: other.url });
  await expect.poll(() => queue.getJobState(id)).toBe('completed');
  expect(reschedules([await queue.getJob(id)])).toEqual([0]);
});

test('a retry reserves a slot of its own, and carries the same id', async () => {
  const { host, add, completed } = await twoWorkers(50, (count) => (count < 3 ? 500 : 204));
  const [{ id }] = await add(1, {}, { attempts: 3 });
  expect(reschedules(await completed(1))).toEqual([2]);
  expect(host.seen.map(({ headers }) => headers['webhook-id'])).toEqual([id, id, id]);
});

test('slots that passed while the queue was paused are sent at the rate, and no faster', async () => {
  const { host, queue, clock, add, completed } = await twoWorkers(10);
  await queue.pause();
  await add(25, { reservedFor: 0 });
  await queue.resume();
  for (const count of [10, 20, 25]) {
    await completed(count);
    await expect.poll(() => queue.getDelayedCount()).toBe(25 - count);
    expect(host.seen).toHaveLength(count);
    clock.advance(count === 10 ? 1000 : 5000);
  }
});

test('a job for a banned host waits, and uses no attempt', async () => {
  const { host, queue, gears, add } = await twoWorkers(50);
  const admin = createAdmin(gears[0]);
  await expect.poll(() => admin.limiters.ban('webhooks', new URL(host.url).host, { reason: 'test' })).toBeDefined();
  await add(1);
  await expect.poll(() => queue.getDelayed()).toMatchObject([{ attemptsMade: 0, attemptsStarted: 1 }]);
  expect(host.seen).toEqual([]);
});
