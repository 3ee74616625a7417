import type { Ledger } from './ledger.js';
import { queueSize } from './options.js';

/**
 * When Redis returns, it still lists the permits that other replicas released meanwhile. A call that started during
 * the outage gives them this long to say so.
 */
const RECOVERY_GRACE_MS = 2000;

/**
 * Decides in this process what lua/bulkhead/sync.lua decides in Redis. Its state is the replica's own tickets, so it
 * counts the permits held before an outage, and needs no leases.
 */
export function decideLocally(ledger: Ledger): void {
  const { runtime, registration } = ledger.address;
  const { settings } = registration;
  const degraded = runtime.store !== undefined;
  const mode = degraded ? (settings.whenRedisDown ?? runtime.whenRedisDown) : 'local';
  const places = mode === 'allow' ? Infinity : registration.share(settings.maxConcurrent);
  const placesInQueue = registration.share(queueSize(settings));
  const decidedAt = runtime.heartbeat?.timeAt(performance.now()) ?? 0;

  for (;;) {
    const canDecideAll = mode === 'deny' || ledger.holding.size < places;
    const ticket = canDecideAll ? ledger.nextUnplaced : ledger.nextNewcomer;
    if (ticket === undefined) return;
    ticket.degraded = degraded;
    if (mode === 'deny') {
      ledger.refuse(ticket, 'unavailable');
    } else if (canDecideAll) {
      ticket.graceMs = mode === 'allow' ? Infinity : RECOVERY_GRACE_MS;
      ticket.grantedAt = decidedAt;
      ledger.grant(ticket, performance.now());
    } else if (ledger.waiting.size < placesInQueue) {
      ledger.queue(ticket);
    } else {
      ledger.refuse(ticket, 'full');
    }
  }
}
