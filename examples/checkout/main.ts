import { createSwitchgear } from 'switchgear';
import { shutDownOnSigterm } from '../shut-down.js';
import { standIn } from '../stand-in.js';
import { checkout } from './app.js';

const { REDIS_URL = 'memory', PORT = '3000', DOWN = '' } = process.env;

const gear = createSwitchgear({ redis: REDIS_URL });
gear.on('stateChange', ({ name, from, to }) => console.log(`${name}: ${from} -> ${to}`));

// Stand-ins for a payment provider and a durable queue.
const app = checkout(gear, {
  providerUrl: await standIn((_request, response) => response.writeHead(DOWN.includes('payments') ? 502 : 200).end()),
  queue: {
    async add(order) {
      console.log(`Queued order ${JSON.stringify(order.id)}`);
      return { status: 'queued' };
    },
  },
});

shutDownOnSigterm(app.server, gear);
console.log(`Checkout is at ${await app.listen({ host: '127.0.0.1', port: Number(PORT) })}/checkout`);
