import { createServer } from 'node:http';
import { expect, test, vi } from 'vitest';
import { productPage } from '../../examples/product-page/app.js';
import { listen, statuses } from '../http/frameworks.js';
import { connect } from '../support/gear.js';

const product = { name: 'Lamp', priceCents: 3900 };
const broken = () => Promise.reject(new Error('down'));

async function pageWith(changes = {}) {
  const services = { catalog: async () => product, reviews: async () => ['Good'], stock: async () => 3, ...changes };
  return `${await listen(createServer(productPage(await connect(), services)))}/products/lamp`;
}

test.each([
  [[], {}, { reviews: ['Good'], stock: 3 }],
  [['reviews'], { reviews: broken }, { reviews: [], stock: 3 }],
  [['stock'], { stock: () => new Promise(() => {}) }, { reviews: ['Good'], stock: null }],
  [['reviews', 'stock'], { reviews: broken, stock: broken }, { reviews: [], stock: null }],
])('with %j down, the page is still served', async (degraded, changes, rest) => {
  const response = await fetch(await pageWith(changes));
  expect([response.status, await response.json()]).toEqual([200, { product, ...rest, degraded }]);
  expect(response.headers.get('cache-control') === 'no-store').toBe(degraded.length > 0);
});

test('a dependency that keeps failing is no longer asked', async () => {
  const reviews = vi.fn(broken);
  expect(await statuses(8, await pageWith({ reviews }))).toEqual(Array(8).fill(200));
  expect(reviews).toHaveBeenCalledTimes(5);
});

test('without the catalog there is no page', async () => {
  expect(await statuses(6, await pageWith({ catalog: broken }))).toEqual([500, 500, 500, 500, 500, 503]);
});
