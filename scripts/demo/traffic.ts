import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Breaker, fallback, type Limiter, retry, type Switchgear, timeout } from '../../client/index.js';

/** Runs `work` about `perSecond` times a second, in slow waves. Refusals and failures are part of the show. */
async function every(perSecond: number, work: () => Promise<unknown>): Promise<never> {
  for (;;) {
    const wave = 1 + 0.6 * Math.sin(Date.now() / 7000 + perSecond);
    await sleep((2000 * Math.random()) / (perSecond * wave));
    work().catch(() => {});
  }
}

/** A shop's worth of policies and calls, for as long as the process lives. */
export function startTraffic(
  gear: Switchgear,
  service: string,
  { payments, api, ship }: { payments: Breaker; api: Limiter; ship(): Promise<unknown> },
): void {
  const get = (path: string) => (): Promise<Response> => fetch(`${service}/${path}`);
  const search = gear.breaker('search', {
    trip: { failureRate: 0.5, minimumCalls: 20, windowMs: 10_000 },
    openMs: 5000,
  });
  const reviews = gear.pipeline(
    'reviews',
    fallback(() => [], { when: () => true }),
    gear.breaker('reviews', { openMs: 10_000, maxOpenMs: 60_000 }),
    retry({ maxRetries: 1, baseDelayMs: 50 }),
    timeout(1000),
  );
  const inventory = gear.breaker('inventory');
  const logins = gear.limiter('logins', { algorithm: 'fixed-window', limit: 5, windowMs: 60_000, blockMs: 30_000 });
  const checkout = gear.limiter('checkout', {
    rules: {
      second: { algorithm: 'token-bucket', limit: 10, windowMs: 1000 },
      day: { algorithm: 'fixed-window', limit: 100_000, windowMs: 86_400_000 },
    },
  });
  const reports = gear.bulkhead('reports', { maxConcurrent: 6, maxQueue: 20 });

  void every(6, () => payments.execute(get('payments')));
  void every(10, () => search.execute(get('search')));
  void every(4, () => reviews.execute(get('reviews')));
  void every(8, () => inventory.execute(get('inventory')));
  void every(2, ship);
  void every(12, () => api.take(`user-${randomInt(1 + randomInt(400))}`));
  void every(1, () => logins.take(`user-${randomInt(40)}`));
  void every(7, () => checkout.take(`shop-${randomInt(2)}`));
  void every(2, () => reports.execute(() => sleep(randomInt(500, 1500))));
}
