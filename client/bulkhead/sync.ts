// One semaphore's traffic to Redis. Each script call carries everything that has come up since the last: releases,
// checks and new requests. A check renews a request's lease and asks what became of it. The reply is applied to the
// semaphore's table.
//
// The store resends a call that Redis did not run, as after NOSCRIPT, and a later call may then run first.
// So calls overlap only while their order does not matter: no request is in two of them, none has checks, and there is
// room for every new request.

import { performance } from '../core/timers.js';
import { type Call, type PackedCall, RedisFailure, type Script, type Values } from '../redis/call.js';
import type { Store } from '../redis/store.js';
import type { Occupancy } from './local.js';
import type { BulkheadPolicy, BulkheadSettings, Limits } from './options.js';
import type { PermitRequest, RequestTable } from './requests.js';
import {
  decodeReply,
  encodeArgs,
  FULL,
  GRANTED,
  NO_ARGS,
  PACKED_REPLY_BYTES,
  packArgs,
  QUEUED,
  REVOKED,
  type SyncArgs,
  type SyncReply,
  specOf,
  syncKeysOf,
  syncScriptOf,
  unpackReply,
} from './script.js';

const MAX_CALLS_IN_FLIGHT = 8;
/** Keeps a script call to a few milliseconds, and its lists within what Lua's `unpack` returns. */
const MAX_REQUESTS_PER_CALL = 512;
/** A call is sent as soon as it has this many requests, so that Redis works on it while this process fills the next. */
const SEND_EARLY_AT = 128;

const NONE: readonly PermitRequest[] = [];
const NO_PLACES: Limits = { maxConcurrent: 0, queueSize: 0 };

/** If one renewal fails, the next is still in time. */
export const renewalIntervalMs = ({ leaseMs }: BulkheadSettings): number => leaseMs / 3;

/** The requests to check. Each list is a stack, with the next request last. It may list one twice, or one that ended. */
interface Checks {
  /** These go before any new request. */
  urgent: PermitRequest[];
  /** These two are the regular round of renewals. */
  holders: PermitRequest[];
  waiters: PermitRequest[];
}

export class SemaphoreSync {
  /** Absent if the last call failed. */
  lastReply: SyncReply | undefined;

  /** Oldest first. The first has not been answered. It is no literal: see "Speed" in docs/internals/architecture.md. */
  readonly #calls = Array.of<SyncCall>();
  /** The last of those, until the store sends it. It takes in whatever comes up meanwhile. */
  #unsent: SyncCall | undefined;
  #lastCallHadChecks = false;
  #checks: Checks | undefined;
  #mustCheckAll = false;
  /** How many of the holders in Redis are this replica's, with those whose release is still to be delivered. */
  #ownHolders = 0;
  /** For those who wait for the call that takes the last release. */
  #roundTrip: Promise<void> | undefined;
  #resolveRoundTrip: (() => void) | undefined;

  constructor(
    private readonly store: Store,
    private readonly key: string,
    private readonly table: RequestTable,
    /** Absent if no permit was held, or Redis has never said. */
    public occupancy: Occupancy | undefined,
    /** Runs after each call, with its error if it failed. */
    private readonly afterCall: (error?: Error) => void,
  ) {}

  get isDown(): boolean {
    return this.store.isDown(this.key);
  }

  get isBusy(): boolean {
    return this.#calls.length > 0;
  }

  get isIdle(): boolean {
    return !this.isBusy && this.table.releases === undefined;
  }

  // Asking for a call.

  /** Has the next call check this request, before any new one. */
  check(request: PermitRequest): void {
    if (this.#mustCheckAll) return;
    this.#checks ??= { urgent: [], holders: [], waiters: [] };
    this.#checks.urgent.push(request);
  }

  /** Has every holder and waiter checked, before any new request. */
  checkAll(): void {
    this.#mustCheckAll = true;
  }

  /** Starts a round of renewals. One that is still under way carries on, or those at its end would never be reached. */
  renewAll(): void {
    if (this.#mustCheckAll) return;
    this.#checks ??= { urgent: [], holders: [], waiters: [] };
    if (this.#checks.holders.length === 0) this.#checks.holders = this.table.holding.front().reverse();
    if (this.#checks.waiters.length === 0) this.#checks.waiters = this.table.waiting.front().reverse();
  }

  /** Makes a call even with nothing to say. Resolves once Redis has every release so far, or a call has failed. */
  roundTrip(): Promise<void> {
    this.#roundTrip ??= new Promise((resolve) => {
      this.#resolveRoundTrip = resolve;
    });
    const promise = this.#roundTrip;
    this.send();
    return promise;
  }

  /** Submits a call to the store, if there is something to say and it need not wait for an earlier one. */
  send(): void {
    const { table } = this;
    if (this.#unsent) {
      if (this.#backlog === SEND_EARLY_AT && this.#mayOverlap) this.store.flush();
      return;
    }
    if (this.#backlog === 0 && !this.#hasChecks && !this.#roundTrip) return;
    if (this.#calls.length >= MAX_CALLS_IN_FLIGHT || (this.isBusy && !this.#mayOverlap)) return;
    const { order, adaptive } = table.policy.settings;
    const CallClass = order === 'fair' || adaptive ? SyncCall : PackedSyncCall;
    const call = new CallClass(this, this.key, table.policy, table.arriving.first?.since);
    this.#unsent = call;
    this.#calls.push(call);
    // The store counts the call as pending, and its callers are counted already.
    table.client.pending--;
    this.store.submit(call);
  }

  /** The releases and new requests that have not been sent. */
  get #backlog(): number {
    return (this.table.releases?.length ?? 0) + this.table.arriving.size;
  }

  get #hasChecks(): boolean {
    return (this.#mustCheckAll || this.#checks !== undefined) && this.table.size > 0;
  }

  get #mayOverlap(): boolean {
    const { table, lastReply } = this;
    if (table.hasDelayedRelease || this.#lastCallHadChecks || this.#hasChecks) return false;
    if (this.#backlog > MAX_REQUESTS_PER_CALL || lastReply?.queued) return false;
    const { maxConcurrent } = table.limits;
    const limit = table.adaptive?.sharedLimit(maxConcurrent) ?? maxConcurrent;
    return (lastReply?.active ?? 0) + table.asking.size + table.arriving.size <= limit;
  }

  // Filling a call, at the moment that the store sends it.

  /** New requests go last, so that they meet neither a place already given up nor room that running work needs. */
  takeArgs(call: SyncCall): SyncArgs {
    const { table } = this;
    this.#unsent = undefined;
    if (call !== this.#calls[0] && !this.#mayOverlap) return { ...NO_ARGS, limits: table.limits };
    this.#lastCallHadChecks = this.#hasChecks;
    table.hasDelayedRelease = false;

    const release = this.#takeReleases();
    const room = MAX_REQUESTS_PER_CALL - release.length;
    const { hold, wait } = this.#takeChecks(room);
    const acquire = table.arriving.size > 0 ? table.arriving.front(room - hold.length - wait.length) : NONE;
    for (const request of acquire) {
      request.inFlight = true;
      table.asking.add(request);
    }
    if (table.releases === undefined) call.onDelivered = this.#takeRoundTripResolver();
    return { release, hold, wait, acquire, limits: this.#limitsFor(release), sample: table.adaptive?.takeSample() };
  }

  #takeReleases(): readonly PermitRequest[] {
    const { releases } = this.table;
    if (releases === undefined) return NONE;
    if (releases.length > MAX_REQUESTS_PER_CALL) return releases.splice(-MAX_REQUESTS_PER_CALL);
    this.table.releases = undefined;
    return releases;
  }

  #takeChecks(room: number): Pick<SyncArgs, 'hold' | 'wait'> {
    const { holding, waiting, arriving } = this.table;
    if (this.#mustCheckAll) {
      this.#checks = { urgent: holding.front().concat(waiting.front()).reverse(), holders: [], waiters: [] };
      this.#mustCheckAll = false;
    }
    if (this.#checks === undefined) return NO_ARGS;

    const { urgent, holders, waiters } = this.#checks;
    const hold: PermitRequest[] = [];
    const wait: PermitRequest[] = [];
    const takeFrom = (stack: PermitRequest[], upTo: number): void => {
      while (hold.length + wait.length < upTo && stack.length > 0) {
        const request = stack.pop() as PermitRequest;
        if (request.inFlight || (request.list !== holding && request.list !== waiting)) continue;
        request.inFlight = true;
        if (request.list === holding) hold.push(request);
        else wait.push(request);
      }
    };
    takeFrom(urgent, room);
    // However many leases are due, new requests may have half of the call.
    const forRenewals = room - Math.min(arriving.size, Math.floor(room / 2));
    takeFrom(holders, forRenewals);
    takeFrom(waiters, forRenewals);
    if (urgent.length + holders.length + waiters.length === 0) this.#checks = undefined;
    return { hold, wait };
  }

  /** Gives the function that resolves the pending `roundTrip`, if there is one. */
  #takeRoundTripResolver(): (() => void) | undefined {
    const resolve = this.#resolveRoundTrip;
    this.#roundTrip = undefined;
    this.#resolveRoundTrip = undefined;
    return resolve;
  }

  #limitsFor(release: readonly PermitRequest[]): Limits | undefined {
    const { limits, policy, subject, size } = this.table;
    // With no call of its own, this replica does not know a subject's cap. So it only reads, and promotes nobody.
    if (subject !== undefined && size === 0 && release.length === 0) return NO_PLACES;
    return limits === policy.settings ? undefined : limits;
  }

  // Applying the answer.

  /** Moves the call's requests as the reply says. They may have moved on since it was sent. */
  applyReply(call: SyncCall, reply: SyncReply): void {
    const { table } = this;
    const { release, hold, wait, acquire } = call.args;
    const { states, promoted, displaced } = reply;
    const unplaced = wait.length === 0 ? acquire : wait.concat(acquire);
    const passedEarlierCall = call !== this.#calls[0];
    const now = performance.now();

    // All are marked before any moves, since moving one runs listeners that may end another.
    let index = 0;
    for (const request of release) this.#setHoldsInRedis(request, false);
    for (const request of hold) this.#markState(request, states[index++]);
    for (const request of unplaced) this.#markState(request, states[index++]);

    index = 0;
    for (const request of hold) this.#applyRenewal(request, states[index++]);
    for (const request of promoted.length > 0 ? table.find(promoted) : NONE) {
      this.#setHoldsInRedis(request, true);
      if (request.list === table.waiting) this.#grant(request, call, reply, now);
      else this.check(request);
    }
    for (const request of unplaced) {
      const state = states[index++];
      if (!table.isUnplaced(request)) continue;
      if (state === GRANTED) this.#grant(request, call, reply, now);
      else if (state === QUEUED) table.queue(request);
      // The earlier call may release the very place that it needs, so it asks again.
      else if (passedEarlierCall && request.list === table.asking) table.arriving.add(request);
      else table.refuse(request, 'BULKHEAD_FULL');
    }
    for (const request of displaced.length > 0 ? table.find(displaced) : NONE) {
      if (request.list === table.waiting) table.refuse(request, 'BULKHEAD_FULL');
    }

    this.#noteTotals(reply, now);
    this.#finish(call);
    this.afterCall();
  }

  /** There is no reply. If the script may have run, each of its requests is released in Redis when it ends. */
  applyFailure(call: SyncCall, error: Error): void {
    const { release, hold, wait, acquire } = call.args;
    const mayHaveRun = error instanceof RedisFailure && error.mayHaveRun;
    if (call === this.#unsent) this.#unsent = undefined;
    for (const request of release) this.table.oweRelease(request);
    for (const request of hold.concat(wait, acquire)) this.#markAnswered(request, request.inRedis || mayHaveRun);
    this.checkAll();
    this.lastReply = undefined;
    this.#takeRoundTripResolver()?.();
    this.#finish(call);
    this.afterCall(error);
  }

  #setHoldsInRedis(request: PermitRequest, holds: boolean): void {
    this.#ownHolders += Number(holds) - Number(request.holdsInRedis);
    request.holdsInRedis = holds;
  }

  #markState(request: PermitRequest, state: string | undefined): void {
    this.#setHoldsInRedis(request, state === GRANTED);
    this.#markAnswered(request, state !== FULL);
  }

  #markAnswered(request: PermitRequest, inRedis: boolean): void {
    request.inFlight = false;
    request.inRedis = inRedis;
    // It ended while the call was on its way.
    if (inRedis && request.list === undefined) this.table.oweRelease(request);
  }

  #grant(request: PermitRequest, call: SyncCall, reply: SyncReply, now: number): void {
    const { table } = this;
    const { settings } = table.policy;
    const leaseAgeMs = now - call.sentAt;
    request.degraded = false;
    if (leaseAgeMs < settings.leaseMs) {
      // The first regular renewal is timed from now, which may be too late for a lease this old.
      if (leaseAgeMs > renewalIntervalMs(settings)) this.check(request);
      request.grantedAt = reply.at;
      table.grant(request, now);
    } else {
      // This process was paused for so long that the place may be someone else's by now.
      table.queue(request);
      this.check(request);
    }
  }

  /**
   * A call that an outage left without a place runs on, and Redis grants nothing new until it has one. Under 'deny' the
   * cap matters more than the call, so it is told to stop.
   */
  #applyRenewal(request: PermitRequest, state: string | undefined): void {
    const { table } = this;
    if (request.list !== table.holding) return;
    if (state === GRANTED) request.ranInOutage = false;
    else if (state === REVOKED) table.lose(request, 'revoked');
    else if (!request.ranInOutage || table.policy.outageMode === 'deny') table.lose(request, 'expired');
  }

  /** Keeps what the reply says of the whole fleet. */
  #noteTotals(reply: SyncReply, now: number): void {
    const { holding, waiting, adaptive, policy } = this.table;
    const { active, queued, learnedLimit } = reply;
    const heldElsewhere = Math.max(0, active - this.#ownHolders);
    this.lastReply = reply;
    this.occupancy = active > 0 ? { active, heldElsewhere, seenAt: now, trustedUntil: undefined } : undefined;
    if (learnedLimit !== undefined) adaptive?.setShared(learnedLimit);

    // If Redis has lost some of this replica's holders, it would give their places away before the next renewal.
    // In fair order the same goes for waiters, since the next in turn need not be among those that poll.
    const expected = holding.size + (policy.settings.order === 'fair' ? waiting.size : 0);
    if (active + queued < expected && !this.#hasChecks) this.checkAll();
  }

  #finish(call: SyncCall): void {
    call.isAnswered = true;
    // Undoes the subtraction in `send`, now that the store no longer counts the call.
    this.table.client.pending++;
    while (this.#calls[0]?.isAnswered) this.#calls.shift()?.onDelivered?.();
  }
}

/** One script call, in the form that the store takes. It is filled only as it is first sent. */
class SyncCall implements Call {
  readonly script: Script;
  readonly keys: readonly string[];
  readonly spec: string;
  args = NO_ARGS;
  /** On `performance.now()`. */
  sentAt = 0;
  isAnswered = false;
  /** Runs once this call and all before it have been answered. */
  onDelivered: (() => void) | undefined;
  /** As they were when `spec` was made. */
  protected readonly settings: BulkheadSettings;
  #encoded: string | undefined;

  constructor(
    protected readonly sync: SemaphoreSync,
    key: string,
    policy: BulkheadPolicy,
    readonly since: number | undefined,
  ) {
    this.settings = policy.settings;
    this.script = syncScriptOf(policy.settings);
    this.keys = syncKeysOf(key, policy.settings);
    this.spec = specOf(policy);
  }

  encode(): string {
    if (this.#encoded === undefined) {
      this.args = this.sync.takeArgs(this);
      this.sentAt = performance.now();
      this.#encoded = this.encodeArgs();
    }
    return this.#encoded;
  }

  protected encodeArgs(): string {
    return encodeArgs(this.args, this.settings);
  }

  resolve(values: Values, at: number): void {
    this.sync.applyReply(this, decodeReply(values, at, this.settings));
  }

  reject(error: Error): void {
    this.sync.applyFailure(this, error);
  }
}

class PackedSyncCall extends SyncCall implements PackedCall {
  readonly replyBytes = PACKED_REPLY_BYTES;

  protected override encodeArgs(): string {
    return packArgs(this.args, this.settings, this.spec);
  }

  pack(bytes: string): string {
    return bytes;
  }

  resolvePacked(bytes: Buffer, offset: number, at: number): void {
    this.sync.applyReply(this, unpackReply(bytes, offset, at, this.args));
  }
}
