import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';

/** Starts an example as its README does, and gives the URL that it prints. */
async function start(example: string, env = {}) {
  const child = spawn(process.execPath, ['--import', 'tsx', `examples/${example}/main.ts`], {
    cwd: new URL('../..', import.meta.url),
    env: { ...process.env, REDIS_URL: undefined, PORT: '0', DOWN: '', ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill());
  for await (const line of createInterface(child.stdout)) return line.split(' ').at(-1);
  throw new Error(`The ${example} example exited before it listened`);
}

test('the checkout starts and takes an order', async () => {
  const response = await fetch(await start('checkout'), {
    method: 'POST',
    headers: { 'x-user': 'ann', 'content-type': 'application/json' },
    body: JSON.stringify({ id: 'order-1', amountCents: 3900 }),
  });
  expect(await response.json()).toEqual({ status: 'paid' });
});

test('the product page starts and does without its reviews', async () => {
  const response = await fetch(await start('product-page', { DOWN: 'reviews' }));
  expect(await response.json()).toMatchObject({ reviews: [], stock: 12, degraded: ['reviews'] });
});
