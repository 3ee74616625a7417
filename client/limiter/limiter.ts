import { Context } from '../core/context.js';
import { ConfigError, OverloadedError, RateLimitedError, StoreUnavailableError } from '../core/errors.js';
import type { ExecuteOptions, Guarded, Policy } from '../core/policy.js';
import { Duration } from '../core/schema.js';
import { checkKnownFields, checkSignal, checkSubject, MAX_TIMER_MS, validate } from '../core/validate.js';
import type { Registration } from '../fleet/registration.js';
import { MAX_PENDING_CALLS, type Runtime, runtimeOf } from '../fleet/runtime.js';
import { RedisFailure } from '../redis/call.js';
import { type Ask, checkCosts, checkMember, costAt, makeAsk, planFor } from './ask.js';
import type { LocalLimits } from './local.js';
import type { LimiterCounter, LimiterSettings } from './options.js';
import type { Pacer } from './pacing.js';
import * as redis from './redis-store.js';
import { Referee } from './referee.js';
import { Take } from './take.js';
import { Ticketed } from './ticket.js';
import type { Cost, Decision, Limiter, PeekOptions, Subject, TakeOptions } from './types.js';

const PEEK_FIELDS = ['cost', 'limits', 'member'];
const POLICY_FIELDS = [...PEEK_FIELDS, 'maxWaitMs'];
const TAKE_FIELDS = [...POLICY_FIELDS, 'signal'];
const NO_OPTIONS: TakeOptions = {};
const MaxWait = Duration(0, MAX_TIMER_MS - 1);

export class SharedLimiter implements Limiter {
  readonly name: string;
  readonly #runtime: Runtime;
  readonly #registration: Registration<LimiterSettings, LimiterCounter>;
  readonly #local: LocalLimits;
  readonly #stemOf: (subject: string) => string;
  readonly #referee: Referee;
  readonly #pacer: Pacer;

  constructor(
    runtime: Runtime,
    registration: Registration<LimiterSettings, LimiterCounter>,
    local: LocalLimits,
    pacer: Pacer,
  ) {
    this.name = registration.name;
    this.#runtime = runtime;
    this.#registration = registration;
    this.#local = local;
    this.#pacer = pacer;
    this.#referee = new Referee(runtime, registration, local);
    this.#stemOf = runtime.keys.bySubject('limiter', this.name);
  }

  take(subject: Subject, options = NO_OPTIONS): Promise<Decision> {
    try {
      if (options !== NO_OPTIONS) checkTakeOptions(options, TAKE_FIELDS);
      const ask = this.#ask(subject, options, false);
      const { maxWaitMs, signal } = options;
      signal?.throwIfAborted();
      if (!maxWaitMs) return this.#decide(ask, options, true);
      if (this.#pacer.waiting >= MAX_PENDING_CALLS) throw new OverloadedError(this.name);
      const again = (): Promise<Decision> => this.#decide(this.#ask(subject, options, false), options, false);
      return this.#pacer.take(ask, again, maxWaitMs, signal).then((decision) => this.#referee.count(decision, ask));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async peek(subject: Subject, options: PeekOptions = NO_OPTIONS): Promise<Decision> {
    checkKnownFields(options, PEEK_FIELDS);
    return this.#decide(this.#ask(subject, options, true), options, false);
  }

  async reset(subject: Subject, options: { member?: Subject | undefined } = {}): Promise<void> {
    checkKnownFields(options, ['member']);
    const { plan } = this.#registration.settings;
    const [stem, member] = [this.#stemOf(checkSubject(subject)), checkMember(plan, options.member)];
    const { store } = this.#runtime;
    const starting = this.#runtime.admit(this.name);
    if (starting) await starting;
    const shared = store && (await succeeds(redis.reset(store, plan, stem, member)));
    this.#local.reset(plan, stem, member);
    if (shared === false && this.#referee.mode === 'deny') throw new StoreUnavailableError(this.name);
  }

  async settle(decision: Decision, actualCost: Cost): Promise<void> {
    const ticket = Ticketed.of(decision);
    if (ticket?.issuer !== this.#referee) {
      throw new ConfigError('decision', "must be the very object that this limiter's take returned");
    }
    const { outcome, heldBy } = ticket;
    // A patch made since the take holds for its correction too.
    const ask = { ...ticket.ask, plan: planFor(this.#registration.settings.plan, ticket.ask.limits) };
    const actual = checkCosts(ask.plan, actualCost, 'actualCost', ask.costs);
    ticket.heldBy = undefined;
    const receipts = outcome.rules.map(({ rule, used, resetMs, mark }, index) => {
      const change = costAt(actual, index) - costAt(ask.costs, index);
      return { change, at: outcome.at, used, resetMs, windowMs: rule.windowMs, mark };
    });
    if (heldBy === undefined || receipts.every(({ change }) => change === 0)) return;
    const { store } = this.#runtime;
    if (heldBy === 'redis' && store && (await succeeds(redis.settle(store, ask, receipts)))) return;
    // The twin finds no charge of Redis's to refund, but an overrun does count against this replica's share.
    this.#local.settle(ask, receipts, this.#registration, this.#runtime.now());
  }

  for(subject: Subject, options: Omit<TakeOptions, 'signal'> = NO_OPTIONS): Policy {
    checkTakeOptions(options, POLICY_FIELDS);
    this.#ask(subject, options, false);
    return {
      execute: async <T>(fn: Guarded<T>, executeOptions?: ExecuteOptions): Promise<T> => {
        const context = Context.of(fn, executeOptions);
        const maxWaitMs = options.maxWaitMs && Math.min(options.maxWaitMs, context.remainingMs());
        const decision = await this.take(subject, { ...options, maxWaitMs, signal: context.abortSignal });
        if (decision.allowed) return fn(context);
        if (decision.reason === 'store-unavailable') throw new StoreUnavailableError(this.name);
        throw new RateLimitedError(this.name, decision.retryAfterMs);
      },
    };
  }

  #ask(subject: Subject, options: PeekOptions, peek: boolean): Ask {
    const text = checkSubject(subject);
    return makeAsk(this.#registration.settings.plan, text, this.#stemOf(text), options, peek);
  }

  #decide(ask: Ask, options: PeekOptions, counted: boolean): Promise<Decision> {
    const starting = this.#runtime.admit(this.name);
    // A patch may arrive during start-up, so the question is put together again afterwards.
    if (starting) return starting.then(() => this.#decide(this.#ask(ask.subject, options, ask.peek), options, counted));

    return new Promise((resolve, reject) => {
      const { store } = this.#runtime;
      const take = new Take(ask, this.#referee, counted, resolve, reject);
      if (store === undefined || store.isDown(ask.stem)) take.withoutRedis();
      else store.submit(take);
    });
  }
}

function checkTakeOptions(options: TakeOptions, fields: readonly string[]): void {
  checkKnownFields(options, fields);
  checkSignal(options.signal);
  if (options.maxWaitMs !== undefined) validate(MaxWait, options.maxWaitMs, 'maxWaitMs');
}

/** Whether Redis answered. */
async function succeeds(call: Promise<void>): Promise<boolean> {
  try {
    await call;
    return true;
  } catch (error) {
    if (error instanceof RedisFailure) return false;
    throw error;
  }
}

/** Raises a warning on the client that a limiter belongs to. */
export function warnOf(limiter: Limiter, code: string, message: string): void {
  runtimeOf(limiter)?.events.warn(code, message);
}
