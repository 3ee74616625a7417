import type { AcquireOptions, BulkheadPermit, SubjectBulkhead } from 'switchgear';
import { poll } from '../support/concurrent.js';
import { connect } from '../support/gear.js';

export const full = { code: 'BULKHEAD_FULL' };

export const settlesAt = (bulkhead: SubjectBulkhead, active: number, queued: number) =>
  poll(() => bulkhead.status()).toMatchObject({ active, queued, degraded: false });

export const lossOf = async ({ signal }: { signal: AbortSignal }) => {
  await poll(() => signal.aborted).toBe(true);
  return signal.reason.reason;
};

/** No wait runs out and no renewal falls within a test. */
export const fair = { order: 'fair', maxWaitMs: 600_000, leaseMs: 600_000 } as const;

/** `slots` reaches Redis through the proxy. `other` is the same bulkhead in a client that is never cut off. */
export async function proxiedAndDirect(proxy, clientOptions, options, ofOther = {}) {
  const [direct, gear] = await Promise.all([connect(clientOptions), connect({ ...clientOptions, redis: proxy.url })]);
  const other = direct.bulkhead('b', { ...options, ...ofOther });
  await direct.ready();
  const slots = gear.bulkhead('b', options);
  await gear.ready();
  await gear.ready();
  const cut = () =>
    new Promise((resolve) => {
      gear.on('degraded', resolve);
      proxy.blackHole();
      proxy.dropConnections();
    });
  return { ...clientOptions, proxy, direct, slots, other, cut };
}

/** Records how named calls end, in order: the name once it is granted, or the name and the error's code. */
export function callLog() {
  const log: string[] = [];
  const permits: Record<string, BulkheadPermit> = {};
  /** Resolves once the call has had its first answer. */
  async function enter(bulkhead: SubjectBulkhead, name: string, options?: AcquireOptions) {
    bulkhead.acquire(options).then(
      (permit) => {
        permits[name] = permit;
        log.push(name);
      },
      (error) => log.push(`${name} ${error.code}`),
    );
    await bulkhead.status();
  }
  const granted = async (name: string) => {
    await poll(() => log, { interval: 5 }).toContain(name);
    return permits[name];
  };
  const release = async (name: string) => (await granted(name)).release();
  return { log, enter, granted, release };
}
