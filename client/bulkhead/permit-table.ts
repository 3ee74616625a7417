import { AsyncResource } from 'node:async_hooks';
import { type LeaseLossReason, LeaseLostError } from '../core/errors.js';
import { detached } from '../core/timers.js';
import { type Denial, denial } from '../fleet/shared-policy.js';
import type { AdaptiveCap } from './adaptive/adaptive-cap.js';
import { FairQueue } from './fair-queue.js';
import type { BulkheadPolicy } from './options.js';
import { controllerOf, type PermitRequest, RequestList } from './permit-request.js';
import { type Limits, limitsOf, type SubjectCap } from './subject-cap.js';

/** Counts what has no answer yet, over all of a client's bulkheads. */
export interface PendingCount {
  addPending(change: number): void;
}

/**
 * This replica's requests for one semaphore, and every change of state they can undergo, whether it was decided in
 * Redis or locally. Listeners and abort handlers may call back in, so each change is complete before any of them runs.
 */
export class PermitTable {
  /** Not yet sent to Redis. */
  readonly arriving = new RequestList();
  /** Sent, and not yet answered. */
  readonly asking = new RequestList();
  readonly waiting = new RequestList();
  readonly holding = new RequestList();
  /** By id. The other lists are short and seldom searched, and an index of them would double the cost of a call. */
  #waiters: Map<unknown, PermitRequest> | undefined;
  /** Only under `order: 'fair'`. It is kept while Redis decides too, since an outage may begin at any moment. */
  readonly #fairQueue: FairQueue | undefined;
  #cap: SubjectCap | undefined;

  constructor(
    readonly policy: BulkheadPolicy,
    readonly subject: string | undefined,
    readonly pending: PendingCount,
    readonly adaptive: AdaptiveCap | undefined,
    private readonly onEnd: (request: PermitRequest) => void,
  ) {
    this.#fairQueue = policy.settings.order === 'fair' ? new FairQueue() : undefined;
  }

  /** The policy's settings, unless the latest call gave the subject a cap of its own. */
  get limits(): Limits {
    return limitsOf(this.policy.settings, this.#cap);
  }

  get size(): number {
    return this.arriving.size + this.asking.size + this.waiting.size + this.holding.size;
  }

  get isEmpty(): boolean {
    return this.size === 0;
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
    const waiters = ids.map((id) => this.#waiters?.get(id)).filter((request) => request !== undefined);
    if (waiters.length === ids.length) return waiters;
    const wanted = new Set(ids);
    return waiters.concat([...this.asking.front(), ...this.holding.front()].filter(({ id }) => wanted.has(id)));
  }

  arrive(request: PermitRequest, cap: SubjectCap | undefined): void {
    this.#cap = cap;
    this.arriving.add(request);
    this.pending.addPending(1);
  }

  /** Under `shadow` the call starts, and its request waits on to learn what would have become of it. */
  queue(request: PermitRequest): void {
    if (request.list !== this.waiting) {
      this.waiting.add(request);
      this.#fairQueue?.wait(request);
    }
    request.trace?.queued();
    this.#waiters ??= new Map();
    this.#waiters.set(request.id, request);
    if (this.policy.settings.shadow) this.#start(request);
  }

  grant(request: PermitRequest, now: number): void {
    if (request.list === this.waiting) this.#waiters?.delete(request.id);
    this.holding.add(request);
    this.#fairQueue?.hold(request);
    request.since = now;
    request.trace?.settle?.();
    this.policy.admit();
    this.#start(request);
  }

  /** The refusal is counted and emitted in the caller's async context: by `resume`, unless the call is running. */
  refuse(request: PermitRequest, code: Denial['code']): void {
    const cause = denial(code);
    if (this.policy.isShadowed(cause)) this.#start(request);
    this.#end(request);
    request.trace?.settle?.(cause);
    if (request.caller) request.caller.runInAsyncScope(() => this.policy.refuse(this.subject, cause, true));
    else request.denial = cause;
    if (this.#answer(request)) request.resolve(request);
  }

  /** The caller's first step once it is answered. Throws if the answer is a refusal. */
  resume(request: PermitRequest): void {
    const { denial: cause, started, trace } = request;
    if (trace && this.isUnplaced(request)) trace.decideLater(request);
    else trace?.decided(request.degraded, cause, started);
    if (cause && !this.policy.refuse(this.subject, cause, started)) throw this.policy.errorFor(cause);
    if (this.isUnplaced(request)) request.caller = new AsyncResource('switchgear');
  }

  /** Ends a request, and rejects its call unless that has started. */
  fail(request: PermitRequest, reason: unknown): void {
    this.#end(request);
    if (this.#answer(request)) request.reject(reason);
  }

  release(request: PermitRequest): void {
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

  #start(request: PermitRequest): void {
    if (!this.#answer(request)) return;
    request.started = true;
    request.resolve(request);
  }

  /** False if the caller has been let through already. */
  #answer(request: PermitRequest): boolean {
    if (request.started) return false;
    request.unwatch?.();
    request.unwatch = undefined;
    this.pending.addPending(-1);
    return true;
  }

  #end(request: PermitRequest): void {
    if (request.list === undefined) return;
    if (request.list === this.waiting) this.#waiters?.delete(request.id);
    request.list.remove(request);
    this.#fairQueue?.remove(request);
    this.onEnd(request);
  }
}
