// One semaphore's requests for permits, and every change of state that they can go through. Redis and local.ts make the
// decisions, and this file carries them out. A request's state is the list that it is in:
//
//   arriving -> asking -> waiting -> holding -> no list: it was released, refused, cancelled or lost
//
// It can skip any step after the first, and goes from `asking` back to `arriving` if it must ask again. A request in the
// first three lists is "unplaced": it has no place among the holders.

import { AsyncResource } from 'node:async_hooks';
import { type LeaseLossReason, LeaseLostError } from '../core/errors.js';
import { detached } from '../core/timers.js';
import type { CallTrace } from '../fleet/channels.js';
import { type Denial, denial } from '../fleet/shared-policy.js';
import type { AdaptiveCap } from './adaptive.js';
import { type Claim, FairQueue } from './local/fair-queue.js';
import { type BulkheadPolicy, type Limits, limitsOf, type SubjectCap } from './options.js';

/** One call's request for a permit, from its arrival until its place is given up. */
export class PermitRequest implements Claim {
  readonly priority: number;
  readonly tenant: string | undefined;
  list: RequestList | undefined;
  previous: PermitRequest | undefined;
  next: PermitRequest | undefined;
  /** When it was granted, on the clock that scripts decide on. */
  grantedAt = 0;
  /** It was decided without Redis, in an outage. */
  degraded = false;

  // What Redis knows of it.
  /** Redis has, or may have, a record of it. */
  inRedis = false;
  /** It is in a script call that has not been answered. */
  inFlight = false;
  /** Redis counted it as a holder in its last answer about it. */
  holdsInRedis = false;
  /** It has run while Redis was down, and Redis has not counted it since. */
  ranInOutage = false;

  // The caller's side.
  /** The caller has been let through. Under `shadow`, that happens without a place too. */
  started = false;
  /** The caller has released it. */
  released = false;
  /** A refusal that `deliver` has yet to give to the caller. */
  denial: Denial | undefined;
  /** Stops watching the caller's signal. */
  unwatch: (() => void) | undefined;
  /** The caller's async context. Only kept for a shadow call that runs while its request waits. */
  caller: AsyncResource | undefined;
  controller: AbortController | undefined;

  constructor(
    readonly id: string,
    { priority, tenant }: Claim,
    /** When it arrived, and later when it was granted, on the runtime's `timers`. */
    public since: number,
    readonly trace: CallTrace | undefined,
    readonly resolve: (request: PermitRequest) => void,
    readonly reject: (reason: unknown) => void,
  ) {
    this.priority = priority;
    this.tenant = tenant;
  }
}

/** Controls the permit's signal. It is built on first use, since that costs more than the rest of a call. */
export function controllerOf(request: PermitRequest): AbortController {
  request.controller ??= new AbortController();
  return request.controller;
}

/** Requests in order of joining. A `Set` would do, but finding its first entry slows as earlier ones are deleted. */
class RequestList {
  first: PermitRequest | undefined;
  size = 0;
  #last: PermitRequest | undefined;

  /** Takes the request out of any other list. */
  add(request: PermitRequest): void {
    request.list?.remove(request);
    request.list = this;
    request.previous = this.#last;
    if (this.#last) this.#last.next = request;
    else this.first = request;
    this.#last = request;
    this.size++;
  }

  remove(request: PermitRequest): void {
    const { previous, next } = request;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
    request.list = undefined;
    request.previous = undefined;
    request.next = undefined;
    this.size--;
  }

  /** A copy of the first `count`, which stays whole while requests move. */
  front(count = Infinity): PermitRequest[] {
    const requests = new Array<PermitRequest>(Math.min(count, this.size));
    for (let i = 0, request = this.first; request && i < count; request = request.next) requests[i++] = request;
    return requests;
  }
}

/** Listeners and abort handlers may call back in, so each change is complete before any of them runs. */
export class RequestTable {
  /** Not yet sent to Redis. */
  readonly arriving = new RequestList();
  /** Sent, and not yet answered. */
  readonly asking = new RequestList();
  readonly waiting = new RequestList();
  readonly holding = new RequestList();
  /** Requests that have ended, and that Redis still has a record of. sync.ts takes them. Never empty. */
  releases: PermitRequest[] | undefined;
  /** A request has ended while it was in a script call, so its release must wait for that answer. sync.ts resets it. */
  hasDelayedRelease = false;
  /** The cap that the latest call gave the subject, if any. */
  cap: SubjectCap | undefined;

  /** The other lists are short and seldom searched, and an index of them would double the cost of a call. */
  #waitersById: Map<unknown, PermitRequest> | undefined;
  /** Only under `order: 'fair'`. It is kept while Redis decides too, since an outage may begin at any moment. */
  #fairQueue: FairQueue<PermitRequest> | undefined;

  constructor(
    readonly policy: BulkheadPolicy,
    readonly subject: string | undefined,
    /** Counts the callers that have no answer yet, over all of the client's bulkheads. */
    readonly client: { pending: number },
    public adaptive: AdaptiveCap | undefined,
  ) {
    this.followOrder();
  }

  /** Makes or drops the fair queue, as the settings say. A redeclaration can change `order` while calls wait. */
  followOrder(): void {
    if (this.policy.settings.order !== 'fair') this.#fairQueue = undefined;
    else if (this.#fairQueue === undefined) {
      this.#fairQueue = new FairQueue();
      for (const request of this.holding.front()) this.#fairQueue.hold(request);
      for (const request of this.waiting.front()) this.#fairQueue.wait(request);
    }
  }

  get limits(): Limits {
    return limitsOf(this.policy.settings, this.cap);
  }

  get size(): number {
    return this.arriving.size + this.asking.size + this.waiting.size + this.holding.size;
  }

  /** When the oldest waiter runs out of time. */
  get waitEndsAt(): number {
    return (this.waiting.first?.since ?? Infinity) + this.policy.settings.maxWaitMs;
  }

  /** When the oldest permit must be taken back. */
  get holdEndsAt(): number {
    return (this.holding.first?.since ?? Infinity) + this.policy.settings.maxHoldMs;
  }

  /** The request that gets the next free place. */
  get nextUnplaced(): PermitRequest | undefined {
    return this.#fairQueue?.next ?? this.waiting.first ?? this.nextNewcomer;
  }

  /** The oldest request that has had no answer at all. */
  get nextNewcomer(): PermitRequest | undefined {
    return this.asking.first ?? this.arriving.first;
  }

  /** The waiter that must make way for `newcomer` when the queue is full, if any. */
  displacedBy(newcomer: PermitRequest): PermitRequest | undefined {
    return this.#fairQueue?.displacedBy(newcomer);
  }

  isUnplaced({ list }: PermitRequest): boolean {
    return list !== undefined && list !== this.holding;
  }

  /** The requests that Redis names, less those that have ended. */
  find(ids: readonly unknown[]): PermitRequest[] {
    const waiters = ids.map((id) => this.#waitersById?.get(id)).filter((request) => request !== undefined);
    if (waiters.length === ids.length) return waiters;
    const wanted = new Set(ids);
    const others = [...this.asking.front(), ...this.holding.front()];
    return waiters.concat(others.filter(({ id }) => wanted.has(id)));
  }

  arrive(request: PermitRequest, cap: SubjectCap | undefined): void {
    this.cap = cap;
    this.arriving.add(request);
    this.client.pending++;
  }

  /** Under `shadow` the call starts, and its request waits on to learn what would have become of it. */
  queue(request: PermitRequest): void {
    if (request.list !== this.waiting) {
      this.waiting.add(request);
      this.#fairQueue?.wait(request);
      this.#waitersById ??= new Map();
      this.#waitersById.set(request.id, request);
    }
    request.trace?.queued();
    if (this.policy.settings.shadow) this.#start(request);
  }

  grant(request: PermitRequest, now: number): void {
    if (request.list === this.waiting) this.#waitersById?.delete(request.id);
    this.holding.add(request);
    this.#fairQueue?.hold(request);
    request.since = now;
    request.trace?.settle?.();
    this.policy.admit();
    this.#start(request);
  }

  /** The refusal is counted and emitted in the caller's async context: by `deliver`, unless the call is running. */
  refuse(request: PermitRequest, code: Denial['code']): void {
    const cause = denial(code);
    if (this.policy.isShadowed(cause)) this.#start(request);
    this.#end(request);
    request.trace?.settle?.(cause);
    if (request.caller) request.caller.runInAsyncScope(() => this.policy.refuse(this.subject, cause, true));
    else request.denial = cause;
    if (request.started) return;
    this.#endWait(request);
    request.resolve(request);
  }

  refuseUnplaced(code: Denial['code']): void {
    while (this.nextUnplaced) this.refuse(this.nextUnplaced, code);
  }

  /** Ends a request, and rejects its call unless that has started. */
  fail(request: PermitRequest, reason: unknown): void {
    this.#end(request);
    if (request.started) return;
    this.#endWait(request);
    request.reject(reason);
  }

  /** The caller's first step once it is answered, in its own async context. Throws if the answer is a refusal. */
  deliver(request: PermitRequest): void {
    const { denial: cause, started, trace } = request;
    if (trace && this.isUnplaced(request)) trace.decideLater(request);
    else trace?.decided(request.degraded, cause, started);
    if (cause && !this.policy.refuse(this.subject, cause, started)) throw this.policy.errorFor(cause);
    if (this.isUnplaced(request)) request.caller = new AsyncResource('switchgear');
  }

  release(request: PermitRequest): void {
    request.released = true;
    // A shadow call that finishes while its request still waits was never refused.
    if (this.isUnplaced(request)) this.policy.admit();
    request.trace?.settle?.();
    request.unwatch?.();
    this.#end(request);
  }

  /** Takes the permit from a call that is running. */
  lose(request: PermitRequest, reason: LeaseLossReason): void {
    const { policy } = this;
    const error = new LeaseLostError(policy.name, reason);
    this.#end(request);
    if (reason !== 'closed') {
      policy.count('leasesLost');
      policy.runtime.events.warn(error.code, error.message);
    }
    if (!policy.isShadowed({ byOperator: reason === 'revoked' })) detached(() => controllerOf(request).abort(error));
  }

  noteOutage(): void {
    for (const request of this.holding.front()) request.ranInOutage = true;
  }

  /** Lists a request that has ended among the `releases`. */
  oweRelease(request: PermitRequest): void {
    if (this.releases) this.releases.push(request);
    else this.releases = [request];
  }

  /** Lets the caller through, unless it has been already. */
  #start(request: PermitRequest): void {
    if (request.started) return;
    request.started = true;
    this.#endWait(request);
    request.resolve(request);
  }

  #endWait(request: PermitRequest): void {
    request.unwatch?.();
    request.unwatch = undefined;
    this.client.pending--;
  }

  #end(request: PermitRequest): void {
    if (request.list === undefined) return;
    if (request.list === this.waiting) this.#waitersById?.delete(request.id);
    request.list.remove(request);
    this.#fairQueue?.remove(request);
    // A release must never pass its own acquire or renewal on the way to Redis.
    if (request.inFlight) this.hasDelayedRelease = true;
    else if (request.inRedis) this.oweRelease(request);
  }
}
