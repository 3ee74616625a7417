// One copy of an application. It is a process of its own, and shares nothing with the others but Redis.
import { createSwitchgear, isRefusal } from '../../client/index.js';
import { upstream } from '../../client/integrations/upstream/index.js';
import { SHIPPING } from './service.js';
import { startTraffic } from './traffic.js';

export type Command = 'pay' | 'ship' | 'browse' | 'visit' | 'scrape' | 'spend' | 'peek' | 'traffic';

const [replica, redis, service] = process.argv.slice(2) as [string, string, string];

// A long timeout, so that only the walkthrough's own pause counts as an outage, even on a busy machine.
const gear = createSwitchgear({ redis, replica, timeoutMs: 2000 });
// Strict, so that the walkthrough's counts are exact. The default answers from memory, and may be a call or two late.
const payments = gear.breaker('payments', { trip: { consecutiveFailures: 5 }, openMs: 30_000, consistency: 'strict' });
const shipping = upstream(gear, 'shipping', SHIPPING);
const api = gear.limiter('api', { algorithm: 'sliding-log', limit: 10, windowMs: 60_000 });

const catalog = gear.limiter('catalog', { algorithm: 'sliding-log', limit: 20, windowMs: 60_000 });
const quota = gear.limiter('quota', { algorithm: 'fixed-window', limit: 120, windowMs: 86_400_000 });

let visitors = 0;

async function readCatalog(address: string): Promise<string> {
  const { allowed, reason } = await catalog.take(address);
  return allowed ? 'ok' : reason === 'blocked' ? 'banned' : 'refused';
}

const outcomeOf = (call: Promise<Response>): Promise<string> =>
  call.then(
    ({ ok }) => (ok ? 'ok' : 'failed'),
    (error) => (isRefusal(error) ? 'refused' : String(error)),
  );

const commands: Record<Command, () => Promise<string>> = {
  pay: () => outcomeOf(payments.execute(() => fetch(`${service}/payments`))),
  ship: () => outcomeOf(shipping(`${service}/shipping`)),
  browse: async () => ((await api.take('user-42')).allowed ? 'ok' : 'refused'),
  visit: () => readCatalog(`198.51.100.${++visitors}`),
  scrape: () => readCatalog('203.0.113.66'),
  spend: async () => ((await quota.take('acme')).allowed ? 'ok' : 'refused'),
  peek: async () => ((await quota.peek('acme')).degraded ? 'without Redis' : 'with Redis'),
  async traffic() {
    startTraffic(gear, service, { payments, api, ship: commands.ship });
    await gear.ready();
    return 'ok';
  },
};

process.on('message', async ({ id, command }: { id: number; command: Command }) =>
  process.send?.({ id, result: await commands[command]() }),
);
await gear.ready();
process.send?.({ id: 0 });
