// What `gear.limiter` returns, and a client's set of limiters.
//
// A take is checked (request.ts), answered by Redis (take-call.ts), by the cache of a cached limiter (cached.ts) or
// without Redis (local.ts), and turned into a decision (decision.ts). One that may wait goes through wait-queue.ts.
import { Context } from '../core/context.js';
import { ConfigError, OverloadedError, StoreUnavailableError } from '../core/errors.js';
import { Duration } from '../core/options.js';
import type { ExecuteOptions, Guarded, Policy } from '../core/policy.js';
import { checkResult } from '../core/policy.js';
import { yieldIfDue } from '../core/timers.js';
import { checkKnownFields, checkSignal, checkSubject, MAX_TIMER_MS, validate } from '../core/validate.js';
import { type CallTrace, traceCall } from '../fleet/channels.js';
import { type HasRuntime, MAX_PENDING_CALLS, RUNTIME, type Runtime } from '../fleet/runtime.js';
import { SharedPolicy } from '../fleet/shared-policy.js';
import { RedisFailure } from '../redis/call.js';
import type { Store } from '../redis/store.js';
import { type TakeCache, TakeCaches } from './cached.js';
import { denialOf, present, type Receipt, receiptOf } from './decision.js';
import { LocalLimiter } from './local.js';
import { type LimiterPolicy, limiterKind } from './options.js';
import { makeRequest, type TakeRequest, type TakeResult } from './request.js';
import type { RuleSet } from './rules.js';
import * as script from './script.js';
import { settle } from './settle.js';
import { sendTake } from './take-call.js';
import { emitCrossings } from './threshold.js';
import type {
  Cost,
  Decision,
  Limiter,
  LimiterOptions,
  PeekOptions,
  Reservation,
  ReserveOptions,
  Subject,
  TakeOptions,
} from './types.js';
import { type Ask, WaitQueues } from './wait-queue.js';

const PEEK_FIELDS = ['cost', 'plan', 'limits', 'member'];
const POLICY_FIELDS = [...PEEK_FIELDS, 'maxWaitMs'];
const TAKE_FIELDS = [...POLICY_FIELDS, 'signal'];
const NO_OPTIONS: TakeOptions = {};
const MAX_WAIT_MS = MAX_TIMER_MS - 1;
const MaxWait = Duration(0, MAX_WAIT_MS);

class SharedLimiter implements Limiter, HasRuntime {
  readonly name: string;
  readonly #policy: LimiterPolicy;
  readonly #local: LocalLimiter;
  readonly #waitQueues: WaitQueues;
  readonly #caches: TakeCaches | undefined;
  #ownCache: TakeCache | undefined;
  /** Checking a subject and making its key are a sixth of a cached take's work, so the last request is reused. */
  #lastRequest: TakeRequest | undefined;

  constructor(policy: LimiterPolicy, local: LocalLimiter, waitQueues: WaitQueues, caches: TakeCaches | undefined) {
    this.name = policy.name;
    this.#policy = policy;
    this.#local = local;
    this.#waitQueues = waitQueues;
    this.#caches = caches;
  }

  /** Looked up at each use, since a redeclaration can change `consistency`. */
  get #cache(): TakeCache | undefined {
    if (this.#policy.settings.consistency !== 'cached') return undefined;
    this.#ownCache ??= this.#caches?.create(this.#policy);
    return this.#ownCache;
  }

  [RUNTIME](): Runtime {
    return this.#policy.runtime;
  }

  /** It is not `async` and makes no closure: a second promise, or a closure's context, would slow every take. */
  take(subject: Subject, options = NO_OPTIONS): Promise<Decision> {
    let trace: CallTrace | undefined;
    try {
      if (options !== NO_OPTIONS) checkTakeOptions(options, TAKE_FIELDS);
      const cache = this.#cache;
      const mayReuse = cache !== undefined && options === NO_OPTIONS;
      const request = mayReuse ? this.#reusedRequest(subject) : this.#request(subject, options, false);
      options.signal?.throwIfAborted();
      trace = traceCall(this.#policy, request.subject);

      const waits = options.maxWaitMs && !this.#policy.settings.shadow;
      const cached = waits ? undefined : cache?.answer(request);
      if (cache && cached) {
        const decision = present(this.#policy, request, cached, false, 'redis');
        return cache.deliver(this.#count(decision, request, trace));
      }
      const decided = waits ? this.#wait(request, options, trace) : this.#decide(request, options);
      trace?.watch(decided);
      return this.#countLater(decided, request, trace);
    } catch (error) {
      trace?.failed(error);
      return rejectInTurn(error);
    }
  }

  async reserve(subject: Subject, options: ReserveOptions = NO_OPTIONS): Promise<Reservation> {
    checkTakeOptions(options, POLICY_FIELDS);
    checkReservable(this.#policy.settings.ruleSet);
    const request = this.#reservationRequest(subject, options);
    const trace = traceCall(this.#policy, request.subject);
    const decide = (): Promise<Decision> => this.#decide(request, options);
    const reservation = (await (trace?.ask(decide) ?? decide())) as Reservation;
    if (this.#policy.settings.shadow) reservation.delayMs = 0;
    this.#count(reservation, request, trace);
    return reservation;
  }

  async peek(subject: Subject, options: PeekOptions = NO_OPTIONS): Promise<Decision> {
    checkKnownFields(options, PEEK_FIELDS);
    return this.#ask(subject, options, true);
  }

  async reset(given: Subject, options: { member?: Subject | undefined } = {}): Promise<void> {
    checkKnownFields(options, ['member']);
    const { name, runtime, settings, keyOf } = this.#policy;
    const subject = checkSubject(given);
    const target = { name, subject, baseKey: keyOf(subject), member: settings.ruleSet.checkMember(options.member) };
    const starting = runtime.beginCall(name);
    if (starting) await starting;
    // Late charges go first, or a recovery could charge them just after the reset.
    this.#local.lateCharges?.forgive(target.baseKey, target.member, settings.ruleSet.hasMembers);
    const { store } = runtime;
    const failure = store && (await script.failureOf(script.reset(store, settings.ruleSet, target, runtime.id)));
    this.#cache?.invalidate(subject);
    this.#local.reset(this.#policy, subject, target.member);
    if (failure && this.#policy.outageMode === 'deny') throw new StoreUnavailableError(name);
  }

  settle(decision: Decision, actualCost: Cost): Promise<void> {
    return settle(this.#policy, this.#local, this.#cache, decision, actualCost);
  }

  for(subject: Subject, options: Omit<TakeOptions, 'signal'> = NO_OPTIONS): Policy {
    checkTakeOptions(options, POLICY_FIELDS);
    // Bad arguments throw now, and not at the first call.
    this.#request(subject, options, false);
    return {
      execute: async <T>(fn: Guarded<T>, executeOptions?: ExecuteOptions): Promise<T> => {
        const context = Context.of(fn, executeOptions);
        const { cost, plan, limits, member } = options;
        const maxWaitMs = options.maxWaitMs && Math.min(options.maxWaitMs, context.remainingMs());
        const signal = context.abortSignal;
        const decision = await this.take(subject, { cost, plan, limits, member, maxWaitMs, signal });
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
  #reservationRequest(subject: Subject, options: ReserveOptions): TakeRequest {
    const { maxWaitMs = MAX_WAIT_MS } = options;
    const maxDelayMs = this.#policy.settings.shadow ? 0 : maxWaitMs;
    return { ...this.#request(subject, options, false), maxDelayMs, maxWaitMs };
  }

  #reusedRequest(subject: Subject): TakeRequest {
    const last = this.#lastRequest;
    if (last !== undefined && last.subject === subject && last.ruleSet === this.#policy.settings.ruleSet) return last;
    this.#lastRequest = this.#request(subject, NO_OPTIONS, false);
    return this.#lastRequest;
  }

  #wait(request: TakeRequest, options: TakeOptions, trace: CallTrace | undefined): Promise<Decision> {
    if (this.#waitQueues.waiting >= MAX_PENDING_CALLS) throw new OverloadedError(this.name);
    return this.#waitQueues.take(this.#policy, this.#ask, request, options, trace);
  }

  /** A peek, or one try of a waiting take. Neither is counted. */
  readonly #ask: Ask = (subject, options, peek) => {
    const request = this.#request(subject, options, peek);
    const cache = this.#cache;
    const cached = cache?.answer(request);
    if (cache && cached) return cache.deliver(present(this.#policy, request, cached, false, 'redis'));
    return this.#decide(request, options);
  };

  /** Asks Redis. If it is down, or does not answer in time, decides without it. */
  #decide(request: TakeRequest, options: PeekOptions): Promise<Decision> {
    const policy = this.#policy;
    const { runtime } = policy;
    // A shadow limiter decides locally where another would throw `OverloadedError`, so that a ban still holds.
    const overloaded = policy.settings.shadow && runtime.isOverloaded();
    const starting = overloaded ? undefined : runtime.beginCall(this.name);
    if (starting) return this.#decideAfter(starting, request, options);

    return new Promise((resolve, reject) => {
      const { store } = runtime;
      if (overloaded || !store || store.isDown(request.baseKey)) {
        const decision = this.#decideLocally(request, overloaded);
        return resolve(yieldIfDue()?.then(() => decision) ?? decision);
      }
      const { known, lateCharges } = this.#local;
      const { changesHeard } = known;
      void lateCharges?.payFor(request);
      const viaCache = this.#cache?.expect(request);
      const onResult = (result: TakeResult): void => {
        known.note(policy, request, result, changesHeard);
        if (result.crossings) emitCrossings(runtime.events, policy.name, request, result.crossings);
        resolve(present(policy, request, viaCache?.(result) ?? result, false, 'redis'));
      };
      const onError = (error: Error): void => {
        try {
          if (!(error instanceof RedisFailure)) throw error;
          resolve(this.#decideLocally(request, false, error));
        } catch (thrown) {
          reject(thrown);
        }
      };
      sendTake(store, request, runtime, onResult, onError);
    });
  }

  /** A patch may arrive during start-up, so the request is made again afterwards. */
  #decideAfter(starting: Promise<unknown>, request: TakeRequest, options: PeekOptions): Promise<Decision> {
    const { subject, peek, maxDelayMs } = request;
    return starting.then(() => {
      if (maxDelayMs === undefined) return this.#decide(this.#request(subject, options, peek), options);
      return this.#decide(this.#reservationRequest(subject, options), options);
    });
  }

  /** `failure` is given if the take was sent to Redis. Then it is charged later only if Redis cannot have run it. */
  #decideLocally(request: TakeRequest, overloaded: boolean, failure?: RedisFailure): Decision {
    const policy = this.#policy;
    const mode = overloaded ? 'overloaded' : policy.outageMode;
    const result = this.#local.take(policy, request, mode);
    const decision = present(policy, request, result, policy.isLocalDegraded, mode === 'local' ? 'local' : undefined);
    const receipt = receiptOf(decision) as Receipt;
    if (receipt.chargedIn === undefined || !policy.isLocalDegraded) return decision;
    const owe = (): void => {
      receipt.lateCharges = this.#local.lateCharges?.add(
        policy.name,
        request,
        result,
        receipt.costsOwed ?? request.costs,
      );
    };
    if (failure) failure.ifNotRun(owe);
    else owe();
    return decision;
  }

  #countLater(decided: Promise<Decision>, request: TakeRequest, trace: CallTrace | undefined): Promise<Decision> {
    return decided.then((decision) => this.#count(decision, request, trace));
  }

  /** Counts and traces the decision that a take ends with, and emits its refusal. */
  #count(decision: Decision, { subject, limits }: TakeRequest, trace: CallTrace | undefined): Decision {
    trace?.decided(decision.degraded, decision.reason === null ? undefined : denialOf(decision), decision.allowed);
    if (decision.degraded) this.#policy.count('degraded');
    if (limits !== undefined) this.#policy.count('withLimits');
    if (decision.reason === null) this.#policy.admit(subject);
    else this.#policy.refuse(subject, denialOf(decision), decision.allowed);
    return decision;
  }
}

/** The limiters of one client. They share one local limiter, so that its memory has one bound. */
export class Limiters {
  readonly #local: LocalLimiter;
  readonly #waitQueues: WaitQueues;
  /** Absent under `redis: 'memory'`, where every take is exact and needs no cache. */
  readonly #caches: TakeCaches | undefined;
  /** For each limiter with no plans: what starts to watch its assignments, if it is redeclared with some. */
  readonly #onFirstPlan = new Map<unknown, () => void>();

  constructor(private readonly runtime: Runtime) {
    const { messages, keys, registry, timers, store } = runtime;
    this.#local = new LocalLimiter(runtime);
    this.#waitQueues = new WaitQueues(timers);
    this.#caches = store && new TakeCaches({ runtime, store }, this.#local);
    // A ban must hold in an outage, and a cleared lockout must not, even where the subject has not called since.
    messages.on('control', ({ name, subject, control, at }) => {
      this.#local.known.hearControl(keys.of('limiter', name, subject), control, at);
    });
    messages.on('reset', ({ name, subject, member, from, at }) => {
      const policy = registry.find<LimiterPolicy>('limiter', name);
      if (policy && from !== runtime.id) this.#local.reset(policy, subject, member, at);
    });
    registry.on('declared', (policy) => {
      const watchPlans = this.#onFirstPlan.get(policy);
      if (!watchPlans || (policy as LimiterPolicy).settings.ruleSet.plans.size === 0) return;
      this.#onFirstPlan.delete(policy);
      watchPlans();
    });
  }

  declare(name: string, options: LimiterOptions): Limiter {
    const policy = new SharedPolicy(this.runtime, limiterKind, name, options);
    return this.runtime.registry.declare(policy, () => {
      this.#watchControls(policy);
      return new SharedLimiter(policy, this.#local, this.#waitQueues, this.#caches);
    });
  }

  /** Returns the tokens that were taken in advance, and charges what is owed. It never rejects. */
  async flush(): Promise<void> {
    await Promise.all([this.#caches?.flush(), this.#local.lateCharges?.payAll()]);
  }

  close(): Promise<void> {
    this.#waitQueues.close();
    this.#caches?.close();
    return this.flush();
  }

  /** Keeps a copy of every subject's ban and override, and of the first assignments, for use in an outage. */
  #watchControls(policy: LimiterPolicy): void {
    const { marks, store, keys } = this.runtime;
    const { known } = this.#local;
    const read = async (subject: string): Promise<void> => {
      const baseKey = policy.keyOf(subject);
      const { changesHeard } = known;
      const { after } = await script.control(store as Store, { name: policy.name, subject, baseKey });
      known.noteControl(baseKey, after, { changesHeard, at: 0 });
    };
    const controlled = (): string[] =>
      known.controlledKeys().flatMap((key) => keys.subjectOf(key, 'limiter', policy.name) ?? []);
    const load = (subjects: string[]): Promise<unknown> => Promise.all(subjects.map(read));
    marks?.watch(policy.id, 'subject', load, controlled);
    const watchPlans = (): void => marks?.watch(policy.id, 'plan', load);
    if (policy.settings.ruleSet.plans.size > 0) watchPlans();
    else this.#onFirstPlan.set(policy, watchPlans);
  }
}

const rejectInTurn = (error: unknown): Promise<never> =>
  yieldIfDue()?.then(() => Promise.reject(error)) ?? Promise.reject(error);

function checkTakeOptions(options: TakeOptions, fields: readonly string[]): void {
  checkKnownFields(options, fields);
  checkSignal(options.signal);
  if (options.maxWaitMs !== undefined) validate(MaxWait, options.maxWaitMs, 'maxWaitMs');
}

function checkReservable({ rules }: RuleSet): void {
  const other = rules.find(({ algorithm }) => algorithm !== 'token-bucket');
  if (other === undefined) return;
  throw new ConfigError('reserve', `needs every rule to be a token-bucket, and ${other.name} is a ${other.algorithm}`);
}
