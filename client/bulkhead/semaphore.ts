import type { Context } from '../core/context.js';
import { onAbort } from '../core/context.js';
import { performance, yieldIfDue } from '../core/timers.js';
import { traceCall } from '../fleet/channels.js';
import type { Denial } from '../fleet/shared-policy.js';
import { RedisFailure } from '../redis/call.js';
import type { Store } from '../redis/store.js';
import type { AdaptiveCap } from './adaptive/adaptive-cap.js';
import { Alarm } from './alarm.js';
import { decideLocally, type Occupancy, trustedOccupancy } from './local.js';
import type { BulkheadPolicy } from './options.js';
import { newRequest, type PermitRequest } from './permit-request.js';
import { type PendingCount, PermitTable } from './permit-table.js';
import type { SyncReply } from './script.js';
import { limitsOf, type SubjectCap } from './subject-cap.js';
import { RedisSync } from './sync.js';
import type { BulkheadStatus, LoadOutcome } from './types.js';

/** Two renewals in a row may fail before a lease runs out. */
const RENEWALS_A_LEASE = 3;
/**
 * Waiters poll in case a message was lost: this often, and less as more semaphores have waiters, so that a replica sends
 * about four polls a second at most. A renewal does the work of a poll too.
 */
const [POLL_MS, POLL_MS_PER_SEMAPHORE] = [500, 250];
/** No more than the cap can have been promoted, however many wait. Under a huge cap, the next poll carries on. */
const MAX_POLLED = 256;
const DONE = Promise.resolve();

/** What the semaphores of one client share. */
export interface SemaphoreHost extends PendingCount {
  readonly pending: number;
  /** When Redis was last found to be down, on `performance.now()`. */
  readonly downAt: number;
  /** The semaphores in which a call waits for Redis to give it a place. */
  readonly polling: Set<Semaphore>;
  newPermitId(): string;
  /** It outlives the semaphore, which is forgotten whenever it is idle. */
  adaptiveCapOf(policy: BulkheadPolicy, key: string): AdaptiveCap;
  /** It has no calls and owes Redis nothing, so it can be forgotten. */
  onIdle(semaphore: Semaphore): void;
}

/**
 * This replica's end of one cap and its queue: a whole bulkhead's, or one subject's. It picks whether Redis decides or
 * this replica does, and keeps the time of renewals, polls and deadlines.
 */
export class Semaphore {
  readonly #table: PermitTable;
  /** Absent under `redis: 'memory'`, and once the client is closed. */
  readonly #sync: RedisSync | undefined;
  readonly #alarm: Alarm;
  #renewAt = Infinity;
  #pollAt = Infinity;
  /** The client is starting, and has yet to learn of any patch. */
  #starting: Promise<void> | undefined;
  #closed = false;

  constructor(
    private readonly host: SemaphoreHost,
    readonly policy: BulkheadPolicy,
    readonly subject: string | undefined,
    readonly key: string,
    store: Store | undefined,
    occupancy: Occupancy | undefined,
  ) {
    this.#alarm = new Alarm(policy.runtime.timers, () => this.#onAlarm());
    const adaptive = policy.settings.adaptive && host.adaptiveCapOf(policy, key);
    this.#table = new PermitTable(policy, subject, host, adaptive, (request) => this.#sync?.release(request));
    this.#sync = store && new RedisSync(store, key, this.#table, this, occupancy);
  }

  /** How many of this replica's calls hold a permit, or wait for one. */
  get calls(): number {
    return this.#table.size;
  }

  get occupancy(): Occupancy | undefined {
    return this.#sync?.occupancy;
  }

  /** Resolves when the call may start, or is refused. `resume` tells which. */
  acquire(signal: AbortSignal | undefined, context: Context, cap: SubjectCap | undefined): Promise<PermitRequest> {
    const trace = traceCall(this.policy, this.#table.subject);
    const answered = new Promise<PermitRequest>((resolve, reject) => {
      const [table, { runtime, name }] = [this.#table, this.policy];
      const request = newRequest(this.host.newPermitId(), context, runtime.timers.now(), trace, resolve, reject);
      // Only a shadow call gets this far when too many are pending.
      const overloaded = runtime.isOverloaded(this.host.pending);
      if (!overloaded) this.#holdUntil(runtime.beginCall(name, this.host.pending));
      table.arrive(request, cap);
      if (overloaded) {
        table.refuse(request, 'OVERLOADED');
      } else if (signal) {
        request.unwatch = onAbort(signal, () => {
          table.fail(request, signal.reason);
          this.#advance();
        });
        if (table.adaptive && context.deadline !== Infinity) this.#limitWait(request, context.remainingMs() / 2);
      }
      this.#advance();
    });
    return trace?.watch(answered) ?? answered;
  }

  /** The caller's first step once it is answered. Throws if the answer is a refusal. */
  resume(request: PermitRequest): void {
    this.#table.resume(request);
  }

  /** Tells an adaptive cap how a call ended, unless the call has no permit. The release then carries it to Redis. */
  record(request: PermitRequest, outcome: LoadOutcome, latencyMs: number, result?: unknown): void {
    if (request.list === this.#table.holding) this.#table.adaptive?.record(outcome, latencyMs, result);
  }

  release(request: PermitRequest): Promise<void> {
    if (request.released) return request.released;
    const sync = this.#sync;
    const ended = request.list === undefined;
    this.#table.release(request);
    // A request that was lost has had its release queued, and its semaphore may be gone.
    request.released = sync && !sync.isDown && !(ended && sync.isIdle) ? sync.synced() : DONE;
    if (!ended) this.#advance();
    request.trace?.ended();
    return request.released;
  }

  async status(cap: SubjectCap | undefined): Promise<BulkheadStatus> {
    const { subject, holding, waiting, adaptive } = this.#table;
    const sync = this.#sync?.isDown ? undefined : this.#sync;
    await sync?.synced();
    const shared = sync?.lastReply;
    const { active, queued } = shared ?? { active: holding.size, queued: waiting.size };
    const { name, settings, isLocalDegraded } = this.policy;
    const [{ maxConcurrent }, { maxQueue }] = [limitsOf(settings, cap), settings];
    const adapted = shared ? adaptive?.sharedLimit(maxConcurrent) : adaptive?.updateLocal(maxConcurrent, holding.size);
    const limit = adapted ?? maxConcurrent;
    this.#schedule();
    if (!shared) await yieldIfDue();
    return { name, subject, active, queued, limit, maxConcurrent, maxQueue, degraded: isLocalDegraded && !shared };
  }

  /** Another client has promoted, displaced or revoked these requests. */
  wake(ids: readonly string[]): void {
    for (const request of this.#table.find(ids).reverse()) this.#sync?.queue.check(request);
    this.#advance();
  }

  /** Goes over every request afresh, as Redis is down or back, messages were missed or the settings have changed. */
  refresh(): void {
    const table = this.#table;
    if (this.policy.settings.shadow) for (const request of table.waiting.front()) table.queue(request);
    if (this.#sync?.isDown) this.#noteOutage();
    this.#sync?.queue.checkAll();
    this.#renewAt = Infinity;
    this.#advance();
  }

  flush(): Promise<void> {
    const sync = this.#sync;
    return sync && !sync.isIdle && !sync.isDown ? sync.synced() : DONE;
  }

  async close(): Promise<void> {
    const table = this.#table;
    this.#closed = true;
    this.host.polling.delete(this);
    this.#alarm.clear();
    this.#refuseUnplaced('STORE_UNAVAILABLE');
    while (table.holding.first) table.lose(table.holding.first, 'closed');
    await this.flush();
  }

  onReply({ queueMovesInMs }: SyncReply): void {
    // Nobody announces a holder's death, so waiters ask again when a lease is due to run out.
    if (queueMovesInMs > 0 && this.#table.waiting.size > 0) this.#pollWithin(queueMovesInMs);
    this.#sync?.send();
    this.#schedule();
  }

  onFailure(error: Error): void {
    const table = this.#table;
    if (error instanceof RedisFailure) {
      this.#noteOutage();
      this.#decideLocally();
    } else {
      while (table.nextUnplaced) table.fail(table.nextUnplaced, error);
    }
    this.#schedule();
  }

  #noteOutage(): void {
    for (const request of this.#table.holding.front()) request.ranInOutage = true;
  }

  #decideLocally(): void {
    const last = trustedOccupancy(this.occupancy, this.host.downAt, this.policy.settings.leaseMs);
    // Waiters may start once it is no longer trusted.
    this.#pollAt = Math.min(this.#pollAt, last?.trustedUntil ?? Infinity);
    decideLocally(this.#table, last);
  }

  /**
   * In a long queue, every call would start just before its deadline and time out. An adaptive cap would take that for
   * overload and fall, which makes the queue longer still.
   */
  #limitWait(request: PermitRequest, ms: number): void {
    const [{ timers }, { unwatch }] = [this.policy.runtime, request];
    const timer = timers.setTimeout(() => {
      if (request.list !== this.#table.waiting) return;
      this.#table.refuse(request, 'BULKHEAD_FULL');
      this.#advance();
    }, Math.ceil(ms));
    request.unwatch = () => {
      timers.clearTimeout(timer);
      unwatch?.();
    };
  }

  #holdUntil(starting: Promise<void> | undefined): void {
    this.#starting ??= starting?.then(() => {
      this.#starting = undefined;
      this.#advance();
    });
  }

  /** Has whatever can be decided now decided, and sets the timer for the rest. */
  #advance(): void {
    if (this.#starting || this.#closed) return;
    if (this.#table.limits.maxConcurrent === 0) this.#refuseUnplaced('BULKHEAD_FULL');
    if (this.#sync && !this.#sync.isDown) {
      this.#sync.send();
    } else {
      // Redis hears of all this before it is asked for anything new.
      this.#sync?.queue.checkAll();
      this.#decideLocally();
    }
    this.#schedule();
  }

  #refuseUnplaced(code: Denial['code']): void {
    while (this.#table.nextUnplaced) this.#table.refuse(this.#table.nextUnplaced, code);
  }

  #pollWithin(ms: number): void {
    this.#pollAt = Math.min(this.#pollAt, performance.now() + ms);
  }

  #schedule(): void {
    if (this.#closed) return;
    const { isEmpty, waiting, holding } = this.#table;
    const sync = this.#sync;
    const { polling } = this.host;
    if (sync && waiting.size > 0) polling.add(this);
    else polling.delete(this);
    if (isEmpty && (sync?.isIdle ?? true)) {
      this.#alarm.clear();
      this.host.onIdle(this);
      return;
    }
    // Newcomers have no deadline here: Redis answers them, or is found to be down.
    if (waiting.size + holding.size === 0 && sync?.isBusy) return;
    if (sync && this.#renewAt === Infinity) {
      this.#renewAt = performance.now() + this.policy.settings.leaseMs / RENEWALS_A_LEASE;
    }
    if (sync && waiting.size > 0) this.#pollWithin(Math.max(POLL_MS, polling.size * POLL_MS_PER_SEMAPHORE));
    // A release that failed is tried again.
    if (sync?.queue.owesReleases) this.#pollWithin(POLL_MS);
    const dueAt = Math.min(this.#renewAt, this.#pollAt, this.#waitEndsAt, this.#holdEndsAt);
    this.#alarm.set(dueAt, waiting.size > 0);
  }

  /** Lists are in order of time, so their first request is the first due. */
  get #waitEndsAt(): number {
    return (this.#table.waiting.first?.since ?? Infinity) + this.policy.settings.maxWaitMs;
  }

  get #holdEndsAt(): number {
    return (this.#table.holding.first?.since ?? Infinity) + this.policy.settings.maxHoldMs;
  }

  #onAlarm(): void {
    const table = this.#table;
    const { waiting, holding } = table;
    const now = this.policy.runtime.timers.now();
    while (waiting.first && this.#waitEndsAt <= now) table.refuse(waiting.first, 'BULKHEAD_FULL');
    while (holding.first && this.#holdEndsAt <= now) table.lose(holding.first, 'max-hold');
    if (this.#renewAt <= now) {
      this.#renewAt = this.#pollAt = Infinity;
      this.#sync?.queue.renewAll();
    }
    if (this.#pollAt <= now) {
      this.#pollAt = Infinity;
      const polled = Math.min(table.limits.maxConcurrent, MAX_POLLED);
      for (const request of waiting.front(polled).reverse()) this.#sync?.queue.check(request);
    }
    this.#advance();
  }
}
