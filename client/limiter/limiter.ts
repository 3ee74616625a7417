import { Context } from '../core/context.js';
import { ConfigError, OverloadedError, StoreUnavailableError } from '../core/errors.js';
import { Duration } from '../core/options.js';
import type { ExecuteOptions, Guarded, Policy } from '../core/policy.js';
import { checkResult } from '../core/policy.js';
import { yieldIfDue } from '../core/timers.js';
import { checkKnownFields, checkSignal, checkSubject, MAX_TIMER_MS, validate } from '../core/validate.js';
import { type CallTrace, traceCall } from '../fleet/channels.js';
import { type HasRuntime, MAX_PENDING_CALLS, RUNTIME, type Runtime } from '../fleet/runtime.js';
import { RedisFailure } from '../redis/call.js';
import type { Store } from '../redis/store.js';
import type { TakeCache } from './cached/cache.js';
import { denialOf, toDecision } from './decision.js';
import type { LocalLimiter } from './local/limiter.js';
import type { LimiterPolicy } from './options.js';
import { attachReceipt, type Receipt, receiptOf } from './receipt.js';
import {
  type Correction,
  checkCosts,
  costAt,
  makeRequest,
  ruleSetFor,
  type TakeRequest,
  type TakeResult,
} from './request.js';
import { checkReservable, toReservation, wouldGetSlot } from './reservation.js';
import * as script from './script.js';
import type {
  Cost,
  Decision,
  Limiter,
  PeekOptions,
  Reservation,
  ReserveOptions,
  Subject,
  TakeOptions,
} from './types.js';
import type { Asker, WaitQueues } from './wait-queue.js';

const PEEK_FIELDS = ['cost', 'limits', 'member'];
const POLICY_FIELDS = [...PEEK_FIELDS, 'maxWaitMs'];
const TAKE_FIELDS = [...POLICY_FIELDS, 'signal'];
const NO_OPTIONS: TakeOptions = {};
const MAX_WAIT_MS = MAX_TIMER_MS - 1;
const MaxWait = Duration(0, MAX_WAIT_MS);

/** What `gear.limiter` returns. It checks arguments, and sends each call to Redis or to the local limiter. */
export class LimiterHandle implements Limiter, HasRuntime {
  readonly name: string;
  readonly #policy: LimiterPolicy;
  readonly #local: LocalLimiter;
  readonly #waitQueues: WaitQueues;
  readonly #cache: TakeCache | undefined;
  readonly #asker: Asker = {
    ask: (subject, options, peek) => this.#ask(this.#request(subject, options, peek), options),
    isShadow: () => this.#policy.settings.shadow,
  };
  #lastPlainRequest: TakeRequest | undefined;

  constructor(policy: LimiterPolicy, local: LocalLimiter, waitQueues: WaitQueues, cache: TakeCache | undefined) {
    this.name = policy.name;
    this.#policy = policy;
    this.#local = local;
    this.#waitQueues = waitQueues;
    this.#cache = cache;
  }

  [RUNTIME](): Runtime {
    return this.#policy.runtime;
  }

  take(subject: Subject, options = NO_OPTIONS): Promise<Decision> {
    let trace: CallTrace | undefined;
    try {
      if (options !== NO_OPTIONS) checkTakeOptions(options, TAKE_FIELDS);
      const isPlainCached = options === NO_OPTIONS && this.#cache !== undefined;
      const request = isPlainCached ? this.#plainRequest(subject) : this.#request(subject, options, false);
      const { maxWaitMs, signal } = options;
      signal?.throwIfAborted();
      trace = traceCall(this.#policy, request.subject);
      const waits = maxWaitMs && !this.#policy.settings.shadow;
      const cache = waits ? undefined : this.#cache;
      const cached = cache?.answer(request);
      if (cache && cached) return cache.deliver(this.#conclude(this.#presentCached(request, cached), request, trace));
      const decided = waits ? this.#wait(request, options, trace) : this.#decide(request, options);
      trace?.watch(decided);
      return decided.then((decision) => this.#conclude(decision, request, trace));
    } catch (error) {
      trace?.failed(error);
      return yieldIfDue()?.then(() => Promise.reject(error)) ?? Promise.reject(error);
    }
  }

  async reserve(subject: Subject, options: ReserveOptions = NO_OPTIONS): Promise<Reservation> {
    checkTakeOptions(options, POLICY_FIELDS);
    checkReservable(this.#policy.settings.ruleSet);
    const request = this.#reservation(subject, options);
    const trace = traceCall(this.#policy, request.subject);
    const decide = (): Promise<Decision> => this.#decide(request, options);
    const reservation = (await (trace?.ask(decide) ?? decide())) as Reservation;
    if (this.#policy.settings.shadow) reservation.delayMs = 0;
    this.#conclude(reservation, request, trace);
    return reservation;
  }

  async peek(subject: Subject, options: PeekOptions = NO_OPTIONS): Promise<Decision> {
    checkKnownFields(options, PEEK_FIELDS);
    return this.#ask(this.#request(subject, options, true), options);
  }

  async reset(given: Subject, options: { member?: Subject | undefined } = {}): Promise<void> {
    checkKnownFields(options, ['member']);
    const { name, runtime, settings, keyOf } = this.#policy;
    const subject = checkSubject(given);
    const target = { name, subject, baseKey: keyOf(subject), member: settings.ruleSet.checkMember(options.member) };
    const starting = runtime.beginCall(name);
    if (starting) await starting;
    // Debts go first, or a recovery could charge them just after the reset.
    this.#local.debts?.forgive(target.baseKey, target.member, settings.ruleSet.hasMembers);
    const failure =
      runtime.store && (await failureOf(script.reset(runtime.store, settings.ruleSet, target, runtime.id)));
    this.#cache?.invalidate(subject);
    this.#local.reset(this.#policy, subject, target.member);
    if (failure && this.#policy.outageMode === 'deny') throw new StoreUnavailableError(name);
  }

  async settle(decision: Decision, actualCost: Cost): Promise<void> {
    const policy = this.#policy;
    const receipt = receiptOf(decision);
    if (receipt?.policy !== policy) {
      throw new ConfigError('decision', "must be the very object that this limiter's take or reserve returned");
    }
    // A patch made since the take holds for its correction too.
    const request = { ...receipt.request, ruleSet: ruleSetFor(policy.settings.ruleSet, receipt.request.limits) };
    const actual = checkCosts(request.ruleSet, actualCost, 'actualCost', request.costs);
    const { chargedIn } = receipt;
    receipt.chargedIn = undefined;
    const corrections = receipt.result.rules.map(({ rule, used, resetMs, chargeId }, index) => {
      const change = costAt(actual, index) - costAt(request.costs, index);
      const { at, replacedIds, paddings } = receipt.result;
      const isWhole = costAt(actual, index) === 0;
      const replacedId = isWhole ? replacedIds?.[index] : undefined;
      const padding = isWhole ? (paddings?.[index] ?? 0) : 0;
      const refundMs = change < 0 ? (padding - change * rule.windowMs) / rule.limit : undefined;
      return { change, at, used, resetMs, windowMs: rule.windowMs, chargeId, replacedId, refundMs };
    });
    if (chargedIn === undefined || corrections.every(({ change }) => change === 0)) return;
    if (chargedIn === 'redis') await this.#settleInRedis(request, corrections);
    else await this.#settleLocally(request, corrections, receipt);
    if (corrections.some(({ change }) => change < 0)) this.#cache?.forgetRefusals(request.subject);
    const isPastLimit = receipt.result.rules.some(({ rule, used }, index) => {
      const { change } = corrections[index] as Correction;
      return change > 0 && used + change > rule.capacity;
    });
    if (isPastLimit) this.#cache?.invalidate(request.subject);
  }

  async #settleInRedis(request: TakeRequest, corrections: Correction[]): Promise<void> {
    const policy = this.#policy;
    const { runtime } = policy;
    const failure = await failureOf(script.settle(runtime.store as Store, request, corrections, runtime.now()));
    if (!failure) return this.#local.known.noteSettled(policy, request, corrections);
    const result = this.#local.settle(policy, request, corrections);
    failure.ifNotRun(() => {
      this.#local.owe(policy, request, result, changesOf(corrections));
      this.#local.debts?.refundLater(request, corrections);
    });
  }

  async #settleLocally(request: TakeRequest, corrections: Correction[], receipt: Receipt): Promise<void> {
    const { debts } = this.#local;
    const changes = changesOf(corrections);
    this.#local.owe(this.#policy, request, this.#local.settle(this.#policy, request, corrections), changes);
    receipt.costsOwed = changes.map((change, index) => costAt(request.costs, index) + Math.min(change, 0));
    const refunds = changes.map((change, index) => {
      const debt = receipt.debts?.[index];
      return change < 0 && debt ? debts?.refund(request, debt, -change) : undefined;
    });
    await Promise.all([...refunds, debts?.payFor(request)]);
  }

  for(subject: Subject, options: Omit<TakeOptions, 'signal'> = NO_OPTIONS): Policy {
    checkTakeOptions(options, POLICY_FIELDS);
    this.#request(subject, options, false);
    return {
      execute: async <T>(fn: Guarded<T>, executeOptions?: ExecuteOptions): Promise<T> => {
        const context = Context.of(fn, executeOptions);
        const { cost, limits, member } = options;
        const maxWaitMs = options.maxWaitMs && Math.min(options.maxWaitMs, context.remainingMs());
        const signal = context.abortSignal;
        const decision = await this.take(subject, { cost, limits, member, maxWaitMs, signal });
        signal?.throwIfAborted();
        if (decision.allowed) return checkResult(await fn(context));
        throw this.#policy.errorFor(denialOf(decision));
      },
    };
  }

  #request(given: Subject, options: PeekOptions, peek: boolean): TakeRequest {
    const subject = checkSubject(given);
    return makeRequest(this.#policy.settings.ruleSet, subject, this.#policy.keyOf(subject), options, peek);
  }

  /** Under `shadow` the work is done at once, so no later slot is booked. */
  #reservation(subject: Subject, options: ReserveOptions): TakeRequest {
    const { maxWaitMs = MAX_WAIT_MS } = options;
    const maxDelayMs = this.#policy.settings.shadow ? 0 : maxWaitMs;
    return { ...this.#request(subject, options, false), maxDelayMs, maxWaitMs };
  }

  /** Checking a subject and making its key are a sixth of a take from memory, so a hot subject's request is reused. */
  #plainRequest(subject: Subject): TakeRequest {
    const last = this.#lastPlainRequest;
    if (last !== undefined && last.subject === subject && last.ruleSet === this.#policy.settings.ruleSet) return last;
    this.#lastPlainRequest = this.#request(subject, NO_OPTIONS, false);
    return this.#lastPlainRequest;
  }

  #wait(request: TakeRequest, options: TakeOptions, trace: CallTrace | undefined): Promise<Decision> {
    if (this.#waitQueues.waiting >= MAX_PENDING_CALLS) throw new OverloadedError(this.name);
    return this.#waitQueues.take(this.#asker, request, options, trace);
  }

  #ask(request: TakeRequest, options: PeekOptions): Promise<Decision> {
    const cache = this.#cache;
    const cached = cache?.answer(request);
    return cache && cached ? cache.deliver(this.#presentCached(request, cached)) : this.#decide(request, options);
  }

  #presentCached(request: TakeRequest, result: TakeResult): Decision {
    return this.#present(request, result, false, 'redis');
  }

  #decide(request: TakeRequest, options: PeekOptions): Promise<Decision> {
    const { runtime, settings } = this.#policy;
    const overloaded = settings.shadow && runtime.isOverloaded();
    const starting = overloaded ? undefined : runtime.beginCall(this.name);
    // A patch may arrive during start-up, so the request is made again afterwards.
    if (starting) {
      const { subject, peek, maxDelayMs } = request;
      const again = (): TakeRequest =>
        maxDelayMs === undefined ? this.#request(subject, options, peek) : this.#reservation(subject, options);
      return starting.then(() => this.#decide(again(), options));
    }

    return new Promise((resolve, reject) => {
      const { store } = runtime;
      if (overloaded || !store || store.isDown(request.baseKey)) {
        const decision = this.#decideLocally(request, overloaded);
        return resolve(yieldIfDue()?.then(() => decision) ?? decision);
      }
      const { known, debts } = this.#local;
      const { changesHeard } = known;
      void debts?.payFor(request);
      const viaCache = this.#cache?.expect(request);
      const onResult = (result: TakeResult): void => {
        known.note(this.#policy, request, result, changesHeard);
        resolve(this.#present(request, viaCache?.(result) ?? result, false, 'redis'));
      };
      const onError = (error: Error): void => {
        try {
          if (!(error instanceof RedisFailure)) throw error;
          resolve(this.#decideLocally(request, false, error));
        } catch (thrown) {
          reject(thrown);
        }
      };
      script.take(store, request, runtime, onResult, onError);
    });
  }

  /**
   * A shadow limiter lets a call through where another would throw `OverloadedError`. A ban still holds.
   * `failure` is that of a take that was sent. It is owed only if Redis cannot have charged it already.
   */
  #decideLocally(request: TakeRequest, overloaded: boolean, failure?: RedisFailure): Decision {
    const policy = this.#policy;
    const mode = overloaded ? 'overloaded' : policy.outageMode;
    const result = this.#local.take(policy, request, mode);
    const decision = this.#present(request, result, policy.isLocalDegraded, mode === 'local' ? 'local' : undefined);
    const receipt = receiptOf(decision) as Receipt;
    if (receipt.chargedIn === undefined || !policy.isLocalDegraded) return decision;
    const owe = (): void => {
      receipt.debts = this.#local.owe(policy, request, result, receipt.costsOwed ?? request.costs);
    };
    if (failure) failure.ifNotRun(owe);
    else owe();
    return decision;
  }

  #present(request: TakeRequest, result: TakeResult, degraded: boolean, decidedIn: Receipt['chargedIn']): Decision {
    const decision = (request.maxDelayMs === undefined ? toDecision : toReservation)(result, request, degraded);
    const chargedIn = decision.allowed && !request.peek ? decidedIn : undefined;
    attachReceipt(decision, { policy: this.#policy, request, result, chargedIn });
    if (!decision.allowed && this.#policy.isShadowed({ byOperator: result.status === 'banned' })) {
      decision.allowed = true;
      decision.retryAfterMs = 0;
      if (wouldGetSlot(request, result)) decision.reason = null;
    }
    return decision;
  }

  /** Counts the decision that a take ends with: not a peek's, nor those that it waited out. */
  #conclude(decision: Decision, { subject }: TakeRequest, trace: CallTrace | undefined): Decision {
    trace?.decided(decision.degraded, decision.reason === null ? undefined : denialOf(decision), decision.allowed);
    if (decision.degraded) this.#policy.count('degraded');
    if (decision.reason === null) this.#policy.admit(subject);
    else this.#policy.refuse(subject, denialOf(decision), decision.allowed);
    return decision;
  }
}

function checkTakeOptions(options: TakeOptions, fields: readonly string[]): void {
  checkKnownFields(options, fields);
  checkSignal(options.signal);
  if (options.maxWaitMs !== undefined) validate(MaxWait, options.maxWaitMs, 'maxWaitMs');
}

const changesOf = (corrections: readonly Correction[]): number[] => corrections.map(({ change }) => change);

/** Gives nothing if Redis answered. */
async function failureOf(call: Promise<void>): Promise<RedisFailure | undefined> {
  try {
    await call;
    return undefined;
  } catch (error) {
    if (error instanceof RedisFailure) return error;
    throw error;
  }
}
