import { createAdmin } from 'switchgear/admin';
import { onTestFinished } from 'vitest';
import { startAdmin } from '../support/admin.js';
import { replicated } from '../support/failover.js';
import { connect, uniqueNamespace } from '../support/gear.js';
import { until } from '../support/until.js';
import { deployment, failovers } from './browser.js';

export const DAILY = { algorithm: 'fixed-window', limit: 5, windowMs: 86_400_000 } as const;
export const PAID = {
  rules: {
    second: { algorithm: 'token-bucket', limit: 5, windowMs: 1000 },
    month: { algorithm: 'fixed-window', limit: 100, period: 'month' },
  },
  plans: { free: { second: { limit: 2 } }, pro: { second: { limit: 50 }, month: { limit: 1000 } } },
} as const;
export const FRAGILE = { trip: { consecutiveFailures: 1 }, openMs: 600_000 };

/** An admin server, a replica named web-1, and a colleague named bob who makes changes behind the page's back. */
export async function startFleet(given: { redis?: string; clock?: () => number } = {}) {
  const own = given.redis ? undefined : await replicated[deployment]?.();
  const options = { namespace: uniqueNamespace(), ...(own && { redis: own.url }), ...given };
  const gears = [];
  /** Another replica of the same fleet. */
  async function join(replica: string) {
    const gear = await connect({ ...options, replica });
    gears.push(gear);
    return gear;
  }
  const [admin, gear] = await Promise.all([startAdmin(options), join('web-1')]);
  if (own) {
    failovers.set(admin.url, async () => {
      await own.failOver();
      await until(async () => (await admin.request('GET', '/v1/replicas')).status === 200, 'the admin server');
      await Promise.all(gears.map((each) => each.ready()));
    });
  }
  return { ...admin, gear, join, namespace: options.namespace, bob: createAdmin(admin.gear, { actor: 'bob' }) };
}

export async function fail(breaker, code = 'ECONNRESET') {
  await (await breaker.acquire()).failure(Object.assign(new Error(), { code }));
}

export const pause = (seconds: number) => new Response(null, { status: 429, headers: { 'retry-after': `${seconds}` } });

export const outcomeOf = (breaker) => breaker.execute(() => 'called').catch((error) => error.code);

/** Makes a call fifty times a second, until the test ends. */
export function keepCalling(call: () => Promise<unknown>) {
  const timer = setInterval(() => void call().catch(() => {}), 20);
  onTestFinished(() => clearInterval(timer));
}
