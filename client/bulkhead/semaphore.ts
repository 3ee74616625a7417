// A semaphore is this replica's end of one cap and its queue: a whole bulkhead's, or one subject's. It exists only while
// it has calls, or releases to deliver. It picks who decides, Redis or local.ts, and keeps the timer for renewals, polls
// and deadlines. A change on this replica ends in `#advance`, and an answer from Redis in `#afterSync`.

import { LRUCache } from 'lru-cache';
import { type Context, onAbort } from '../core/context.js';
import { performance, yieldIfDue } from '../core/timers.js';
import { MAX_TIMER_MS } from '../core/validate.js';
import { traceCall } from '../fleet/channels.js';
import { RedisFailure } from '../redis/call.js';
import type { Store } from '../redis/store.js';
import { AdaptiveCap } from './adaptive.js';
import { decideLocally, type Occupancy, trustedOccupancy } from './local.js';
import { type BulkheadPolicy, limitsOf, type SubjectCap } from './options.js';
import { PermitRequest, RequestTable } from './requests.js';
import { renewalIntervalMs, SemaphoreSync } from './sync.js';
import type { BulkheadStatus, LoadOutcome } from './types.js';

/** Waiters poll in case a message was lost. A renewal does the work of a poll too. */
const POLL_MS = 500;
/** They poll less often as more semaphores have waiters, so that a replica sends about four polls a second at most. */
const POLL_MS_PER_SEMAPHORE = 250;
/** A poll asks about as many waiters as the cap, but at most this many. The next poll carries on. */
const MAX_POLLED = 256;
/** Past this many, a subject's local cap starts afresh. Redis's is not affected. */
const MAX_ADAPTIVE_CAPS = 20_000;
/** Past this many, an outage finds the replica knowing nothing of the subject that it used longest ago. */
const MAX_OCCUPANCIES = 10_000;

const DONE = Promise.resolve();

/** One client's semaphores, and what they share. */
export interface SemaphoreSet {
  /** Not a `Map`: with this much turnover, its discarded tables keep every entry alive until a full garbage collection. */
  byKey: Record<string, Semaphore>;
  /** Absent under `redis: 'memory'`, and once the client is closed. */
  store: Store | undefined;
  /** Callers with no answer yet, beyond those that the store counts. */
  pending: number;
  /** The serial number in the latest permit id. */
  serial: number;
  /** When Redis was last found to be down, on `performance.now()`. */
  downAt: number;
  /** The semaphores in which a call waits for Redis to give it a place. */
  readonly polling: Set<Semaphore>;
  /** By key. These two outlive their semaphore. */
  readonly adaptiveCaps: LRUCache<string, AdaptiveCap>;
  readonly occupancies: LRUCache<string, Occupancy>;
}

export function newSemaphoreSet(store: Store | undefined): SemaphoreSet {
  // A long key counts as several.
  const sizeCalculation = (_: unknown, key: string): number => 1 + (key.length >> 8);
  return {
    byKey: Object.create(null),
    store,
    pending: 0,
    serial: 0,
    downAt: -Infinity,
    polling: new Set(),
    adaptiveCaps: new LRUCache<string, AdaptiveCap>({ maxSize: MAX_ADAPTIVE_CAPS, sizeCalculation }),
    occupancies: new LRUCache<string, Occupancy>({ maxSize: MAX_OCCUPANCIES, sizeCalculation }),
  };
}

/** Finds or makes a semaphore. Use it at once: a new one is forgotten only when a call or a status read in it ends. */
export function semaphoreOf(
  set: SemaphoreSet,
  policy: BulkheadPolicy,
  subject: string | undefined,
  key: string,
): Semaphore {
  const semaphore = set.byKey[key];
  if (semaphore) return semaphore;
  const created = new Semaphore(set, policy, subject, key);
  set.byKey[key] = created;
  return created;
}

function adaptiveCapOf({ adaptiveCaps }: SemaphoreSet, policy: BulkheadPolicy, key: string): AdaptiveCap {
  const cap = adaptiveCaps.get(key) ?? new AdaptiveCap(policy);
  adaptiveCaps.set(key, cap);
  return cap;
}

export class Semaphore {
  readonly table: RequestTable;
  readonly #set: SemaphoreSet;
  readonly #key: string;
  /** Absent if the set has no store. */
  readonly #sync: SemaphoreSync | undefined;
  /** The client is starting, and has yet to learn of any patch. Nothing is decided until it has. */
  #starting: Promise<void> | undefined;
  #closed = false;

  /** One timer serves every deadline. These times are on the runtime's `timers`: with a store, `performance.now()`. */
  #timer: NodeJS.Timeout | undefined;
  #timerAt = Infinity;
  #renewAt = Infinity;
  #pollAt = Infinity;

  constructor(set: SemaphoreSet, policy: BulkheadPolicy, subject: string | undefined, key: string) {
    const adaptive = policy.settings.adaptive && adaptiveCapOf(set, policy, key);
    this.table = new RequestTable(policy, subject, set, adaptive);
    this.#set = set;
    this.#key = key;
    if (set.store) {
      const occupancy = set.occupancies.peek(key);
      this.#sync = new SemaphoreSync(set.store, key, this.table, occupancy, (error) => this.#afterSync(error));
    }
  }

  /** Resolves when the call may start, or is refused. `table.deliver` tells which. Rejects if its signal aborts. */
  acquire(context: Context, cap: SubjectCap | undefined): Promise<PermitRequest> {
    const { table } = this;
    const { runtime, name } = table.policy;
    const trace = traceCall(table.policy, table.subject);
    const answered = new Promise<PermitRequest>((resolve, reject) => {
      const id = `${runtime.id}-${++this.#set.serial}`;
      const request = new PermitRequest(id, context, runtime.timers.now(), trace, resolve, reject);
      if (runtime.isOverloaded(this.#set.pending)) {
        // Only a shadow call gets this far when too many are pending.
        table.arrive(request, cap);
        table.refuse(request, 'OVERLOADED');
      } else {
        const starting = runtime.beginCall(name, this.#set.pending);
        if (starting) this.#pauseUntil(starting);
        table.arrive(request, cap);
        if (context.abortSignal || context.startBy !== Infinity) this.#watch(request, context);
      }
      this.#advance();
    });
    return trace?.watch(answered) ?? answered;
  }

  /** Tells an adaptive cap how a call ended, unless the call has no permit. The release then carries it to Redis. */
  record(request: PermitRequest, outcome: LoadOutcome, latencyMs: number, result?: unknown): void {
    if (request.list === this.table.holding) this.table.adaptive?.record(outcome, latencyMs, result);
  }

  /** Gives up the request's place. It may be called again. */
  release(request: PermitRequest): void {
    if (request.released) return;
    const hadEnded = request.list === undefined;
    this.table.release(request);
    // If it was lost, or refused under `shadow`, its release is taken care of, and its semaphore may be forgotten.
    if (!hadEnded) this.#advance();
    request.trace?.ended();
  }

  /** Resolves once Redis has the releases so far, or has failed to answer. */
  flush(): Promise<void> {
    const sync = this.#sync;
    return sync && !sync.isIdle && !sync.isDown ? sync.roundTrip() : DONE;
  }

  async status(cap: SubjectCap | undefined): Promise<BulkheadStatus> {
    const { policy, subject, holding, waiting, adaptive } = this.table;
    const sync = this.#sync?.isDown ? undefined : this.#sync;
    await sync?.roundTrip();
    const reply = sync?.lastReply;
    const { active, queued } = reply ?? { active: holding.size, queued: waiting.size };
    const { maxConcurrent } = limitsOf(policy.settings, cap);
    const adapted = reply ? adaptive?.sharedLimit(maxConcurrent) : adaptive?.updateLocal(maxConcurrent, holding.size);
    const status: BulkheadStatus = {
      name: policy.name,
      subject,
      active,
      queued,
      limit: adapted ?? maxConcurrent,
      maxConcurrent,
      maxQueue: policy.settings.maxQueue,
      degraded: policy.isLocalDegraded && !reply,
    };
    this.#schedule();
    if (!reply) await yieldIfDue();
    return status;
  }

  /** A message says that another client has promoted, displaced or revoked these requests. Only a check can confirm it. */
  wake(ids: readonly string[]): void {
    for (const request of this.table.find(ids).reverse()) this.#sync?.check(request);
    this.#advance();
  }

  /** Goes over every request again: Redis is down or back, messages may have been missed, or the settings changed. */
  refresh(): void {
    const { table } = this;
    table.adaptive =
      table.policy.settings.adaptive && (table.adaptive ?? adaptiveCapOf(this.#set, table.policy, this.#key));
    table.followOrder();
    // A patch may just have turned `shadow` on, which starts the waiters.
    if (table.policy.settings.shadow) for (const request of table.waiting.front()) table.queue(request);
    if (this.#sync?.isDown) table.noteOutage();
    this.#sync?.checkAll();
    this.#renewAt = Infinity;
    this.#advance();
  }

  async close(): Promise<void> {
    const { table } = this;
    this.#closed = true;
    this.#set.polling.delete(this);
    this.#clearTimer();
    table.refuseUnplaced('STORE_UNAVAILABLE');
    while (table.holding.first) table.lose(table.holding.first, 'closed');
    await this.flush();
  }

  #pauseUntil(starting: Promise<void>): void {
    this.#starting ??= starting.then(() => {
      this.#starting = undefined;
      this.#advance();
    });
  }

  /** Ends the request's wait if its signal aborts, or if it would start too late. */
  #watch(request: PermitRequest, context: Context): void {
    const { table } = this;
    const signal = context.abortSignal;
    const unwatchSignal = onAbort(signal, () => {
      table.fail(request, signal?.reason);
      this.#advance();
    });
    request.unwatch = unwatchSignal;

    // In a long queue, every call would start just before its deadline and time out. An adaptive cap would take that
    // for overload and fall, which makes the queue longer still. So a call waits for at most half of its time.
    const halfMs = table.adaptive ? context.remainingMs() / 2 : Infinity;
    const waitMs =
      context.startBy === Infinity ? halfMs : Math.min(halfMs, context.startBy - globalThis.performance.now());
    if (waitMs === Infinity) return;

    const { timers } = table.policy.runtime;
    const giveUp = (): void => {
      if (request.list !== table.waiting) return;
      table.refuse(request, 'BULKHEAD_FULL');
      this.#advance();
    };
    const timer = timers.setTimeout(giveUp, Math.max(0, Math.ceil(waitMs)));
    request.unwatch = () => {
      timers.clearTimeout(timer);
      unwatchSignal();
    };
  }

  /** Has Redis or local.ts decide whatever can be decided now, and sets the timer for the rest. */
  #advance(): void {
    if (this.#starting || this.#closed) return;
    const sync = this.#sync;
    if (this.table.limits.maxConcurrent === 0) this.table.refuseUnplaced('BULKHEAD_FULL');
    if (sync && !sync.isDown) {
      sync.send();
    } else {
      // When Redis is back, it hears of all these requests before it is asked for anything new.
      sync?.checkAll();
      this.#decideLocally();
    }
    this.#schedule();
  }

  /** A script call has ended. Without an error, its reply is already applied to the table. */
  #afterSync(error: Error | undefined): void {
    const { table } = this;
    if (error === undefined) {
      // Nobody announces a holder's death, so waiters ask again when a lease is due to run out.
      const movesInMs = this.#sync?.lastReply?.queueMovesInMs;
      if (movesInMs && table.waiting.size > 0) this.#pollWithin(movesInMs);
      this.#sync?.send();
    } else if (error instanceof RedisFailure) {
      table.noteOutage();
      this.#decideLocally();
    } else {
      while (table.nextUnplaced) table.fail(table.nextUnplaced, error);
    }
    this.#schedule();
  }

  #decideLocally(): void {
    const last = trustedOccupancy(this.#sync?.occupancy, this.#set.downAt, this.table.policy.settings.leaseMs);
    // Waiters may start once it is no longer trusted.
    this.#pollAt = Math.min(this.#pollAt, last?.trustedUntil ?? Infinity);
    decideLocally(this.table, last);
  }

  #pollWithin(ms: number): void {
    this.#pollAt = Math.min(this.#pollAt, performance.now() + ms);
  }

  /** Sets the timer for the next thing that is due, or forgets the semaphore if it is idle. */
  #schedule(): void {
    if (this.#closed) return;
    const { table } = this;
    const { polling } = this.#set;
    const sync = this.#sync;
    const hasWaiters = table.waiting.size > 0;
    if (sync && hasWaiters) polling.add(this);
    else polling.delete(this);

    if (table.size === 0 && (sync === undefined || sync.isIdle)) {
      this.#forget();
      return;
    }
    if (sync) {
      // New requests need no timer: Redis answers them, or is found to be down.
      if (sync.isBusy && !hasWaiters && table.holding.size === 0) return;
      if (this.#renewAt === Infinity) this.#renewAt = performance.now() + renewalIntervalMs(table.policy.settings);
      if (hasWaiters) this.#pollWithin(Math.max(POLL_MS, polling.size * POLL_MS_PER_SEMAPHORE));
      // A release that failed is tried again.
      if (table.releases) this.#pollWithin(POLL_MS);
    }
    this.#setTimer(Math.min(this.#renewAt, this.#pollAt, table.waitEndsAt, table.holdEndsAt));
    // Only a waiter keeps the process alive.
    if (hasWaiters) this.#timer?.ref();
    else this.#timer?.unref();
  }

  #forget(): void {
    const { byKey, occupancies } = this.#set;
    const key = this.#key;
    this.#clearTimer();
    if (byKey[key] !== this) return;
    delete byKey[key];
    const occupancy = this.#sync?.occupancy;
    if (occupancy) occupancies.set(key, occupancy);
    else occupancies.delete(key);
  }

  /** The timer is only ever moved earlier, so it may fire with nothing due. */
  #setTimer(dueAt: number): void {
    if (dueAt >= this.#timerAt) return;
    const { timers } = this.table.policy.runtime;
    const delayMs = Math.min(Math.max(1, Math.ceil(dueAt - timers.now())), MAX_TIMER_MS);
    this.#clearTimer();
    this.#timerAt = dueAt;
    this.#timer = timers.setTimeout(this.#onTimer.bind(this), delayMs);
  }

  #clearTimer(): void {
    if (this.#timer) this.table.policy.runtime.timers.clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#timerAt = Infinity;
  }

  #onTimer(): void {
    const { table } = this;
    const { waiting, holding } = table;
    const now = table.policy.runtime.timers.now();
    this.#clearTimer();
    while (waiting.first && table.waitEndsAt <= now) table.refuse(waiting.first, 'BULKHEAD_FULL');
    while (holding.first && table.holdEndsAt <= now) table.lose(holding.first, 'max-hold');
    if (this.#renewAt <= now) {
      this.#renewAt = Infinity;
      this.#pollAt = Infinity;
      this.#sync?.renewAll();
    }
    if (this.#pollAt <= now) {
      this.#pollAt = Infinity;
      const polled = waiting.front(Math.min(table.limits.maxConcurrent, MAX_POLLED));
      for (const request of polled.reverse()) this.#sync?.check(request);
    }
    this.#advance();
  }
}
