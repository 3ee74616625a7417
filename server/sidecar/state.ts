// What a sidecar keeps between requests: its file's policies, and the permits and receipts that callers have yet to
// give back.
import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import { ConfigError, OverloadedError } from '../../client/core/errors.js';
import { MAX_TIMER_MS } from '../../client/core/validate.js';
import type { BreakerPermit, BulkheadPermit, Cost, LeaseLostError, Switchgear } from '../../client/index.js';
import { NotFoundError } from '../admin/errors.js';
import { type Declared, declarePolicies, type Policies } from '../config/sections.js';
import { closeNames } from '../config/values.js';

const MAX_RECEIPTS = 50_000;
const RECEIPT_MS = 3_600_000;

/** Corrects the cost of one take. */
type Settle = (cost: Cost) => Promise<void>;

export interface Sidecar {
  readonly gear: Switchgear;
  readonly logger: Logger;
  /** Replaced whole by a reload, so read it for each request. */
  declared: Declared;
  readonly permits: Permits;
  readonly receipts: LRUCache<string, Settle>;
  isFileBad: boolean;
  isRedisDown: boolean;
  isStopping: boolean;
}

/** Declares the policies on `gear`. */
export function createSidecar(gear: Switchgear, logger: Logger, policies: Policies): Sidecar {
  const sidecar: Sidecar = {
    gear,
    logger,
    declared: gear.redeclare(() => declarePolicies(gear, policies)),
    permits: new Permits(),
    // The oldest makes way for a new one. Its estimate then stands, which is better than refusing a take.
    receipts: new LRUCache({ max: MAX_RECEIPTS, ttl: RECEIPT_MS, ttlAutopurge: true }),
    isFileBad: false,
    isRedisDown: false,
    isStopping: false,
  };
  gear.on('degraded', () => Object.assign(sidecar, { isRedisDown: true }));
  gear.on('recovered', () => Object.assign(sidecar, { isRedisDown: false }));
  return sidecar;
}

/** The entry that a request names. Throws `NotFoundError`, with suggestions. */
export function findNamed<Entry>(kind: string, name: string, entries: Map<string, Entry>): Entry {
  const entry = entries.get(name);
  if (entry !== undefined) return entry;
  const suggestions = closeNames(name, [...entries.keys()]);
  throw new NotFoundError(`${kind} named ${JSON.stringify(name)} in the policy file`, suggestions);
}

// Permits

/** With the callers that wait for one. */
const MAX_PERMITS = 50_000;
/** A bulkhead's permit has `maxHoldMs` instead. */
const MAX_BREAKER_HOLD_MS = 3_600_000;
const ENDS_REMEMBERED = 10_000;

export const OUTCOMES = ['success', 'failure', 'overload', 'ignore'] as const;
type Outcome = (typeof OUTCOMES)[number];

/** Why a permit is not held. */
export type PermitEnd = LeaseLostError['reason'] | 'released' | 'unknown';

interface Held {
  readonly permit: BreakerPermit | BulkheadPermit;
  readonly leaseMs: number;
  readonly lease: NodeJS.Timeout;
  readonly since: number;
}

const isBreakerPermit = (permit: Held['permit']): permit is BreakerPermit => 'probe' in permit;

/**
 * The permits that the sidecar holds for its callers. The SDK keeps a permit alive in Redis for as long as this process
 * lives, so each also has a lease here, which only its caller renews.
 */
class Permits {
  readonly #held = new Map<string, Held>();
  readonly #ends = new LRUCache<string, PermitEnd>({ max: ENDS_REMEMBERED });
  #waiting = 0;

  /** Permits held, and callers that wait for one. */
  get size(): number {
    return this.#held.size + this.#waiting;
  }

  /** Holds what `acquire` gives, under a new id. `leaseMs` is read after the wait, in which it may change. */
  async hold<Permit extends Held['permit']>(
    policy: string,
    acquire: () => Promise<Permit>,
    readLeaseMs: () => number,
  ): Promise<{ id: string; permit: Permit; leaseMs: number }> {
    if (this.size >= MAX_PERMITS) throw new OverloadedError(policy);
    this.#waiting++;
    const permit = await acquire().finally(() => this.#waiting--);
    const id = randomUUID();
    const leaseMs = Math.min(readLeaseMs(), MAX_TIMER_MS);
    const lease = setTimeout(() => this.#end(id, 'expired'), leaseMs).unref();
    this.#held.set(id, { permit, leaseMs, lease, since: performance.now() });
    if (!isBreakerPermit(permit)) {
      const { signal } = permit as BulkheadPermit;
      const lose = (): void => void this.#end(id, (signal.reason as LeaseLostError).reason);
      if (signal.aborted) lose();
      else signal.addEventListener('abort', lose);
    }
    return { id, permit, leaseMs };
  }

  /** Gives the length of the new lease, or else why the permit is not held. */
  renew(id: string): number | PermitEnd {
    const held = this.#held.get(id);
    if (held === undefined) return this.#ends.get(id) ?? 'unknown';
    if (isBreakerPermit(held.permit) && performance.now() - held.since > MAX_BREAKER_HOLD_MS) {
      void this.#end(id, 'max-hold');
      return 'max-hold';
    }
    held.lease.refresh();
    return held.leaseMs;
  }

  /** Resolves once Redis has heard, or else to why the permit was not held. */
  async release(id: string, outcome: Outcome | undefined): Promise<PermitEnd | undefined> {
    const held = this.#held.get(id);
    if (held === undefined) return this.#ends.get(id) ?? 'unknown';
    // A default would let a caller that forgets it keep a failing circuit closed.
    if (outcome === undefined && isBreakerPermit(held.permit)) {
      throw new ConfigError('outcome', "is required for a breaker's permit");
    }
    await this.#end(id, 'released', outcome ?? 'success');
    return undefined;
  }

  /** A caller that has gone says nothing about its dependency, so by default the call is not counted. */
  async #end(id: string, cause: PermitEnd, outcome: Outcome = 'ignore'): Promise<void> {
    const held = this.#held.get(id);
    if (held === undefined) return;
    const { permit, lease } = held;
    clearTimeout(lease);
    this.#held.delete(id);
    this.#ends.set(id, cause);
    if (isBreakerPermit(permit)) return permit[outcome === 'overload' ? 'failure' : outcome]();
    permit.setOutcome(outcome === 'failure' ? 'ignore' : outcome);
    return permit.release();
  }
}
