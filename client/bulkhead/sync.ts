import { performance } from '../core/timers.js';
import { RedisFailure } from '../redis/call.js';
import type { Store } from '../redis/store.js';
import type { Occupancy } from './local.js';
import type { PermitRequest } from './permit-request.js';
import type { PermitTable } from './permit-table.js';
import {
  FULL,
  GRANTED,
  NO_ARGS,
  QUEUED,
  REVOKED,
  type SyncArgs,
  type SyncCall,
  type SyncReply,
  syncCall,
} from './script.js';
import { MAX_REQUESTS_A_CALL, SyncQueue } from './sync-queue.js';

const MAX_CALLS_IN_FLIGHT = 8;
/** A call is sent as soon as it has this many requests, so that Redis works on it while this process fills the next. */
const SEND_EARLY_AT = 128;

interface SyncHost {
  onReply(reply: SyncReply): void;
  onFailure(error: Error): void;
}

interface Submitted {
  readonly call: SyncCall;
  answered: boolean;
  /** Called once this call and all before it have been answered. */
  onSynced: (() => void) | undefined;
}

/**
 * One semaphore's traffic to Redis. A call that is resent may be passed by a later one, so calls overlap only while
 * their order does not matter: no request is in two of them, none renews, and there is room for every newcomer.
 */
export class RedisSync {
  readonly queue: SyncQueue;
  #lastReply: SyncReply | undefined;
  /** How many of the holders in Redis are this replica's, with those whose release is still to be delivered. */
  #counted = 0;
  /** Oldest first. The first has not been answered. */
  readonly #submitted: Submitted[] = [];
  /** The one that has been submitted, and not yet sent. */
  #open: Submitted | undefined;
  /** Nothing more may be sent until every call has been answered. */
  #mustDrain = false;
  /** Who waits for the call that takes the last release. */
  #nextSync: { promise: Promise<void>; resolve: () => void } | undefined;

  constructor(
    private readonly store: Store,
    private readonly key: string,
    private readonly table: PermitTable,
    private readonly host: SyncHost,
    /** Absent if no permit was held, or Redis has never said. */
    public occupancy: Occupancy | undefined,
  ) {
    this.queue = new SyncQueue(table);
  }

  /** Absent if the last call failed. */
  get lastReply(): SyncReply | undefined {
    return this.#lastReply;
  }

  get isDown(): boolean {
    return this.store.isDown(this.key);
  }

  get isBusy(): boolean {
    return this.#submitted.length > 0;
  }

  get isIdle(): boolean {
    return !this.isBusy && !this.queue.owesReleases;
  }

  /** A release must never pass its own acquire or renewal, so a request in flight is released once that is answered. */
  release(request: PermitRequest): void {
    if (request.inFlight) this.#mustDrain = true;
    else if (request.known) this.queue.release(request);
  }

  /** Resolves once Redis has every release so far, or a call has failed. */
  synced(): Promise<void> {
    if (this.#nextSync === undefined) {
      let resolve!: () => void;
      const promise = new Promise<void>((settle) => {
        resolve = settle;
      });
      this.#nextSync = { promise, resolve };
    }
    const { promise } = this.#nextSync;
    this.send();
    return promise;
  }

  /** Submits a call, if there is something to say and it need not wait its turn. */
  send(): void {
    const { queue, table } = this;
    if (this.#open) {
      if (queue.size === SEND_EARLY_AT && this.#mayOverlap) this.store.flush();
      return;
    }
    if (queue.size === 0 && !queue.hasChecks && !this.#nextSync) return;
    if (this.#submitted.length >= MAX_CALLS_IN_FLIGHT || (this.isBusy && !this.#mayOverlap)) return;
    const call = syncCall(this.key, table.policy, table.arriving.first?.since, this);
    this.#open = { call, answered: false, onSynced: undefined };
    this.#submitted.push(this.#open);
    // The store counts the call as pending, and its callers are counted already.
    table.pending.addPending(-1);
    this.store.submit(call);
  }

  gather(call: SyncCall): SyncArgs {
    const open = this.#open as Submitted;
    this.#open = undefined;
    if (!this.#isOldest(call) && !this.#mayOverlap) return { ...NO_ARGS, limits: this.table.limits };
    this.#mustDrain = this.queue.hasChecks;
    const args = this.queue.take();
    if (!this.queue.owesReleases) {
      open.onSynced = this.#nextSync?.resolve;
      this.#nextSync = undefined;
    }
    const sample = this.table.adaptive?.takeSample();
    return sample ? { ...args, sample } : args;
  }

  /** Moves the call's requests as the reply says. They may have moved on since it was sent. */
  complete(call: SyncCall, reply: SyncReply): void {
    const { table, queue } = this;
    const { release, hold, wait, acquire } = call.args;
    const { states, promoted, displaced } = reply;
    const unplaced = wait.length === 0 ? acquire : wait.concat(acquire);
    const passedEarlierCall = !this.#isOldest(call);
    const now = performance.now();

    // All are marked before any moves, since moving one runs listeners that may end another.
    let at = 0;
    for (const request of release) this.#setCounted(request, false);
    for (const request of hold) this.#markState(request, states[at++]);
    for (const request of unplaced) this.#markState(request, states[at++]);

    at = 0;
    for (const request of hold) this.#renewed(request, states[at++]);
    for (const request of promoted.length > 0 ? table.find(promoted) : NO_ARGS.wait) {
      this.#setCounted(request, true);
      if (request.list === table.waiting) this.#grant(request, call, reply, now);
      else queue.check(request);
    }
    for (const request of unplaced) {
      const state = states[at++];
      if (!table.isUnplaced(request)) continue;
      if (state === GRANTED) this.#grant(request, call, reply, now);
      else if (state === QUEUED) table.queue(request);
      // The earlier call may release the very place that it needs.
      else if (passedEarlierCall && request.list === table.asking) table.arriving.add(request);
      else table.refuse(request, 'BULKHEAD_FULL');
    }
    for (const request of displaced.length > 0 ? table.find(displaced) : NO_ARGS.wait) {
      if (request.list === table.waiting) table.refuse(request, 'BULKHEAD_FULL');
    }

    this.#lastReply = reply;
    const { active } = reply;
    const heldElsewhere = Math.max(0, active - this.#counted);
    this.occupancy = active > 0 ? { active, heldElsewhere, seenAt: now, trustedUntil: undefined } : undefined;
    if (reply.learnedLimit !== undefined) table.adaptive?.setShared(reply.learnedLimit);
    // Redis has lost some of this replica's holders, and would give their places away before the next renewal.
    // In fair order the same goes for waiters, since the next in turn need not be among those that poll.
    const expected = table.holding.size + (table.policy.settings.order === 'fair' ? table.waiting.size : 0);
    if (reply.active + reply.queued < expected && !queue.hasChecks) queue.checkAll();
    this.#finish(call);
    this.host.onReply(reply);
  }

  /** There is no reply. If the script may have run, each of its requests is released in Redis when it ends. */
  fail(call: SyncCall, error: Error): void {
    const { release, hold, wait, acquire } = call.args;
    const mayHaveRun = error instanceof RedisFailure && error.mayHaveRun;
    if (call === this.#open?.call) this.#open = undefined;
    for (const request of release) this.queue.release(request);
    for (const request of hold.concat(wait, acquire)) this.#markAnswered(request, request.known || mayHaveRun);
    this.queue.checkAll();
    this.#lastReply = undefined;
    this.#nextSync?.resolve();
    this.#nextSync = undefined;
    this.#finish(call);
    this.host.onFailure(error);
  }

  get #mayOverlap(): boolean {
    const [{ queue }, last, { limits, adaptive, asking, arriving }] = [this, this.#lastReply, this.table];
    if (this.#mustDrain || queue.hasChecks || queue.size > MAX_REQUESTS_A_CALL || last?.queued) return false;
    const limit = adaptive?.sharedLimit(limits.maxConcurrent) ?? limits.maxConcurrent;
    return (last?.active ?? 0) + asking.size + arriving.size <= limit;
  }

  #isOldest(call: SyncCall): boolean {
    return this.#submitted[0]?.call === call;
  }

  #setCounted(request: PermitRequest, counted: boolean): void {
    this.#counted += Number(counted) - Number(request.counted);
    request.counted = counted;
  }

  #markState(request: PermitRequest, state: string | undefined): void {
    this.#setCounted(request, state === GRANTED);
    this.#markAnswered(request, state !== FULL);
  }

  #markAnswered(request: PermitRequest, known: boolean): void {
    request.inFlight = false;
    request.known = known;
    if (known && request.list === undefined) this.queue.release(request);
  }

  #grant(request: PermitRequest, { sentAt }: SyncCall, { at }: SyncReply, now: number): void {
    const { table } = this;
    request.degraded = false;
    if (now - sentAt < table.policy.settings.leaseMs) {
      request.grantedAt = at;
      table.grant(request, now);
    } else {
      // This process was paused for so long that the place may be someone else's by now.
      table.queue(request);
      this.queue.check(request);
    }
  }

  /**
   * A call that an outage left without a place runs on, and Redis grants nothing new until it has one. Under 'deny' the
   * cap matters more than the call, so it is told to stop.
   */
  #renewed(request: PermitRequest, state: string | undefined): void {
    const { table } = this;
    if (request.list !== table.holding) return;
    if (state === GRANTED) request.ranInOutage = false;
    else if (state === REVOKED) table.lose(request, 'revoked');
    else if (!request.ranInOutage || table.policy.outageMode === 'deny') table.lose(request, 'expired');
  }

  #finish(call: SyncCall): void {
    for (const submitted of this.#submitted) submitted.answered ||= submitted.call === call;
    this.table.pending.addPending(1);
    while (this.#submitted[0]?.answered) this.#submitted.shift()?.onSynced?.();
  }
}
