import { createAdmin } from 'switchgear/admin';
import { type sharedStores, testClock, uniqueNamespace } from '../support/gear.js';

export const FIVE_A_MINUTE = { algorithm: 'fixed-window', limit: 5, windowMs: 60_000 } as const;

/** An admin named alice on a client of its own, and a way to start replicas. All are on one injected clock. */
export async function setUp(store: (typeof sharedStores)[number]) {
  const namespace = uniqueNamespace();
  const clock = testClock();
  const replica = (label = 'web-1') => store.connect({ namespace, clock, replica: label });
  const [own, gear] = await Promise.all([replica('admin'), replica()]);
  return { namespace, clock, replica, own, gear, admin: createAdmin(own, { actor: 'alice' }) };
}
