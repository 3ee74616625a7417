// Deciding without Redis: in an outage, or under `redis: 'memory'`. The only state is the replica's own requests, so it
// counts the permits held before an outage, and needs no leases.

import { performance } from '../core/timers.js';
import type { RequestTable } from './requests.js';

/** How full a semaphore was when Redis last answered. Times are on `performance.now()`. */
export interface Occupancy {
  /** The permits of the whole fleet, and those of them that are other replicas'. */
  readonly active: number;
  readonly heldElsewhere: number;
  readonly seenAt: number;
  /** Until when it limits local decisions. The first of them sets it. */
  trustedUntil: number | undefined;
}

/**
 * Gives `last` while an outage should go on from it: for the first `leaseMs`, after which Redis would have freed those
 * permits too. What was already a lease old when the outage began says nothing.
 */
export function trustedOccupancy(last: Occupancy | undefined, downAt: number, leaseMs: number): Occupancy | undefined {
  if (last === undefined) return undefined;
  const now = performance.now();
  // A call can fail before Redis is taken for down, or without that.
  const outageStart = downAt >= last.seenAt ? downAt : now;
  last.trustedUntil ??= outageStart - last.seenAt < leaseMs ? outageStart + leaseMs : 0;
  return now < last.trustedUntil ? last : undefined;
}

/** How many calls this replica may run at once without Redis. */
function localCap({ policy, limits, adaptive, holding }: RequestTable, last: Occupancy | undefined): number {
  const share = adaptive?.updateLocal(limits.maxConcurrent, holding.size) ?? policy.share(limits.maxConcurrent);
  if (last === undefined) return share;
  const cap = adaptive?.sharedLimit(limits.maxConcurrent) ?? limits.maxConcurrent;
  const room = cap - last.heldElsewhere;
  // In a full bulkhead each replica keeps the places that it had, even above its share. An adaptive share can still fall.
  return last.active >= cap && !adaptive ? room : Math.min(share, room);
}

/** Gives free places to the requests that are next in turn, and queues or refuses the new requests that are left. */
export function decideLocally(table: RequestTable, last: Occupancy | undefined): void {
  const { policy } = table;
  const mode = policy.outageMode;
  const cap = localCap(table, last);
  const places = mode === 'allow' ? Infinity : cap;
  const placesInQueue = policy.share(table.limits.queueSize);
  const decidedAt = policy.runtime.heartbeat?.timeAt(performance.now()) ?? 0;

  // Each decision runs listeners, which may add or end requests. So the table is read afresh each time.
  for (;;) {
    const hasRoom = table.holding.size < places;
    const request = hasRoom || mode === 'deny' ? table.nextUnplaced : table.nextNewcomer;
    if (request === undefined) return;
    request.degraded = policy.isLocalDegraded;
    if (mode === 'deny') {
      table.refuse(request, 'STORE_UNAVAILABLE');
    } else if (hasRoom) {
      request.ranInOutage = true;
      request.grantedAt = decidedAt;
      table.grant(request, policy.runtime.timers.now());
    } else if (table.waiting.size < placesInQueue) {
      table.queue(request);
    } else {
      const displaced = placesInQueue > 0 ? table.displacedBy(request) : undefined;
      if (displaced) table.queue(request);
      table.refuse(displaced ?? request, 'BULKHEAD_FULL');
    }
  }
}
