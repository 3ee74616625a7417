import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { createSwitchgear } from 'switchgear';
import { shutDownOnSigterm } from '../shut-down.js';
import { standIn } from '../stand-in.js';
import { productPage } from './app.js';

const { REDIS_URL = 'memory', PORT = '3000', DOWN = '' } = process.env;

const gear = createSwitchgear({ redis: REDIS_URL });
gear.on('stateChange', ({ name, from, to }) => console.log(`${name}: ${from} -> ${to}`));

/** A stand-in for a service. One that is down never answers, which is the costly way to fail. */
function service(name: string, value: unknown): Promise<string> {
  return standIn((_request, response) => DOWN.includes(name) || response.end(JSON.stringify(value)));
}

const server = productPage(gear, {
  catalog: await service('catalog', { name: 'Desk lamp', priceCents: 3900 }),
  reviews: await service('reviews', ['Bright enough to solder by']),
  stock: await service('stock', 12),
}).listen(Number(PORT), '127.0.0.1');

shutDownOnSigterm(server, gear);
await once(server, 'listening');
console.log(`The page is at http://127.0.0.1:${(server.address() as AddressInfo).port}/products/lamp`);
