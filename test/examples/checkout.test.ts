import { readFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { checkout } from '../../examples/checkout/app.js';
import { serve } from '../policies/support.js';
import { connectFleet, testClock } from '../support/gear.js';

async function twoReplicas(statusOf = async () => 200) {
  const clock = testClock();
  const respond = vi.fn(statusOf);
  const provider = { respond, ...(await serve(async (response) => response.writeHead(await respond()).end())) };
  const queue = { add: vi.fn(async () => ({ status: 'queued' })) };
  const gears = await connectFleet(2, { clock });
  const apps = gears.map((gear) => checkout(gear, { providerUrl: provider.url, queue }));
  const order = async (replica: number, user = 'ann', id = 'order') => {
    const request = { method: 'POST', url: '/checkout', headers: { 'x-user': user }, body: { id, amountCents: 100 } };
    return (await apps[replica % 2].inject(request)).statusCode;
  };
  const burst = (count: number, user = () => 'ann') =>
    Promise.all(Array.from({ length: count }, (_, n) => order(n, user(n))));
  return { clock, provider, queue, gears, order, burst };
}

test('a user gets 10 checkouts a second and 1,000 a day, across replicas', async () => {
  const { clock, order, burst } = await twoReplicas();
  const admitted = async (count: number) => (await burst(count)).filter((status) => status !== 429).length;
  expect(await admitted(12)).toBe(10);
  expect(await order(0, 'bob')).toBe(200);
  for (let second = 1; second < 100; second++) {
    clock.advance(1000);
    expect(await admitted(10)).toBe(10);
  }
  clock.advance(1000);
  expect(await order(0)).toBe(429);
});

test('the fleet makes 10 payment calls at once, and queues the orders that wait too long', async () => {
  let answer = () => {};
  const slow = new Promise<void>((resolve) => {
    answer = resolve;
  });
  const { provider, queue, burst } = await twoReplicas(() => slow.then(() => 200));
  const orders = burst(12, (n) => `user-${n}`);
  await expect.poll(() => queue.add.mock.calls.length).toBe(2);
  answer();
  expect((await orders).sort()).toEqual([...Array(10).fill(200), 202, 202]);
  expect(provider.seen).toHaveLength(10);
});

test('failures on one replica make the other queue orders, until the provider recovers', async () => {
  const { clock, provider, queue, gears, order } = await twoReplicas(async () => 501);
  const opened = new Promise((resolve) => gears[1].on('stateChange', resolve));
  await order(1, 'bob');
  for (let failure = 2; failure <= 10; failure++) expect(await order(0)).toBe(500);
  await opened;

  expect(await order(1, 'ann', 'later')).toBe(202);
  expect(queue.add.mock.calls).toEqual([[{ id: 'later', amountCents: 100 }]]);
  expect(provider.seen).toHaveLength(10);

  provider.respond.mockResolvedValue(200);
  clock.advance(10_000);
  await expect.poll(() => order(1, `user-${performance.now()}`)).toBe(200);
});

test('a retried charge carries the same idempotency key', async () => {
  const { provider, order } = await twoReplicas();
  provider.respond.mockResolvedValueOnce(503);
  expect(await order(0, 'ann', 'order-7')).toBe(200);
  expect(provider.seen.map(({ headers }) => headers['idempotency-key'])).toEqual(['order-7', 'order-7']);
});

test('the wiring takes under 25 lines, imports and comments included', () => {
  const source = readFileSync(new URL('../../examples/checkout/app.ts', import.meta.url), 'utf8');
  expect(source.trimEnd().split('\n').length).toBeLessThan(25);
});
