import { createServer } from 'node:http';
import { expect, test, vi } from 'vitest';
import { productPage } from '../../examples/product-page/app.js';
import { listen, statuses } from '../http/frameworks.js';
import { serve } from '../policies/support.js';
import { connect } from '../support/gear.js';

const product = { name: 'Lamp', priceCents: 3900 };
const broken = (response) => response.writeHead(501).end();
const json = (value) => (response) => response.end(JSON.stringify(value));

async function pageWith(changes = {}) {
  const answers = { catalog: json(product), reviews: json(['Good']), stock: json(3), ...changes };
  const services = {};
  for (const [name, answer] of Object.entries(answers)) services[name] = (await serve(answer)).url;
  return `${await listen(createServer(productPage(await connect(), services)))}/products/lamp`;
}

test.each([
  [[], {}, { reviews: ['Good'], stock: 3 }],
  [['reviews'], { reviews: broken }, { reviews: [], stock: 3 }],
  [['stock'], { stock: () => {} }, { reviews: ['Good'], stock: null }],
  [['reviews', 'stock'], { reviews: broken, stock: broken }, { reviews: [], stock: null }],
])('with %j down, the page is still served', async (degraded, changes, rest) => {
  const response = await fetch(await pageWith(changes));
  expect([response.status, await response.json()]).toEqual([200, { product, ...rest, degraded }]);
  expect(response.headers.get('cache-control') === 'no-store').toBe(degraded.length > 0);
});

test('a dependency that keeps failing is no longer asked', async () => {
  const reviews = vi.fn(broken);
  expect(await statuses(12, await pageWith({ reviews }))).toEqual(Array(12).fill(200));
  expect(reviews).toHaveBeenCalledTimes(10);
});

test('without the catalog there is no page', async () => {
  expect(await statuses(11, await pageWith({ catalog: broken }))).toEqual([...Array(10).fill(500), 503]);
});
