// Puts an upstream's policies in order. It knows no HTTP client. From the outside in:
//
//   total timeout → retry → hedge → is the circuit open? → bulkhead → limiter → breaker → an attempt and its timeout
//
// Nothing is kept here for a host: its policy is made for each call, over subjects whose memory is already bounded.

import type { QueueingCircuit } from '../../breaker/policy.js';
import { Context } from '../../core/context.js';
import { isRefusal, neverBegan, RateLimitedError, TimeoutError } from '../../core/errors.js';
import { retryAfterMsOf } from '../../core/failures.js';
import type { Guarded, Policy } from '../../core/policy.js';
import { discard } from '../../core/responses.js';
import { MAX_TIMER_MS } from '../../core/validate.js';
import type { Switchgear } from '../../gear.js';
import { denialOf, type Receipt, receiptOf } from '../../limiter/decision.js';
import type { Limiter } from '../../limiter/types.js';
import { hedgeAround } from '../../policies/hedge.js';
import { NO_POLICY, pipeline } from '../../policies/pipeline.js';
import { type RetryOptions, uncheckedRetry } from '../../policies/retry.js';
import { timeout } from '../../policies/timeout.js';
import type { UpstreamSettings } from './options.js';

/** The limiter's subject, unless each host is one. */
const ALL_HOSTS = 'all';

/**
 * Declares the policies under `name`. Gives the function that makes the policy for a call, from its host under
 * `perHost` and from nothing otherwise. The caller puts the attempt's own timeout inside that policy.
 */
export function compose(gear: Switchgear, name: string, settings: UpstreamSettings): (host?: string) => Policy {
  const { retry, hedgeAfterMs } = settings;
  const breaker = settings.breaker && gear.breaker(name, settings.breaker);
  const limiter = settings.limiter && gear.limiter(name, settings.limiter);
  const bulkhead = settings.bulkhead && gear.bulkhead(name, settings.bulkhead);
  const total = gear.pipeline(name, totalTimeout(settings));
  const ownBudget = budgetOf(gear, name);
  const budget = retry?.budget ? pipeline(retry.budget) : ownBudget;

  function queueFor(host: string | undefined): Policy | undefined {
    const permit = bulkhead && (host === undefined ? bulkhead : bulkhead.for(host));
    const token = limiter && charge(limiter, host ?? ALL_HOSTS);
    if (!permit || !token) return permit ?? token;
    // The token comes last, or calls that had queued with their tokens would leave together, above the rate. But an
    // adaptive cap would take the wait for a token as a sign of overload.
    return settings.bulkhead?.adaptive ? nest(token, permit) : nest(permit, token);
  }

  function policyFor(host: string | undefined): Policy {
    const circuit = breaker && ((host === undefined ? breaker : breaker.for(host)) as QueueingCircuit);
    const admission = admissionOf(circuit, queueFor(host));
    const hedged = hedgeAfterMs === undefined ? admission : hedgeAround(admission, hedgeAfterMs, budget);
    const retries = retry && uncheckedRetry({ ...retry, budget, retryIf: unlessOpen(circuit, retry) });
    return nest(nest(total, retries ? nest(retries, hedged) : hedged), ownBudget.earn);
  }

  const common = policyFor(undefined);
  return (host) => (host === undefined ? common : policyFor(host));
}

/** `pipeline`, without the checks that only other people's policies need. */
function nest(outer: Policy, inner: Policy): Policy {
  return { execute: (fn, options) => outer.execute((context) => inner.execute(fn, context), options) };
}

// The total timeout

/** Lets an attempt's own timeout, which has the same deadline, fire first. It aborts the request, and is counted. */
const LATE_MS = 5;

/** Also sets the time by which an attempt must have left its queues. */
function totalTimeout({ totalTimeoutMs, totalCoversBody, maxWaitMs }: UpstreamSettings): Policy {
  const withSignal = timeout(totalTimeoutMs);
  const timerMs = Math.min(Math.ceil(totalTimeoutMs) + LATE_MS, MAX_TIMER_MS);
  return {
    execute<T>(fn: Guarded<T>, outer: Context): Promise<T> {
      const now = performance.now();
      const deadline = Math.min(outer.deadline, now + totalTimeoutMs);
      const allowedMs = deadline - now;
      // An enclosing timeout may leave less than the total. Waiting then gets the same part of that.
      const startBy = now + (maxWaitMs * allowedMs) / totalTimeoutMs;
      if (totalCoversBody && outer.isAnswered) return withSignal.execute(fn, outer.with({ startBy }));

      // A signal is slow to make, and none is needed: waits and attempts all end at the deadline by themselves. The
      // timer answers a caller whom something else holds up, such as a silent Redis.
      return new Promise((resolve, reject) => {
        const work = Promise.resolve(fn(outer.with({ deadline, startBy })));
        const timer = setTimeout(() => {
          if (outer.isAnswered?.()) return;
          reject(new TimeoutError(Math.ceil(totalTimeoutMs)));
          work.then(discard, discard);
        }, timerMs);
        const end = (): void => {
          clearTimeout(timer);
          resolve(work);
        };
        work.then(end, end);
      });
    },
  };
}

// One attempt's way in

function admissionOf(circuit: QueueingCircuit | undefined, queue: Policy | undefined): Policy {
  if (!circuit || !queue) return circuit ?? queue ?? NO_POLICY;
  return { execute: (fn, context) => circuit.executeAfter(queue, fn, Context.from(context)) };
}

/** Waits for a token while the call's time allows, and gives it back if the attempt is not made after all. */
function charge(limiter: Limiter, subject: string): Policy {
  return {
    async execute<T>(fn: Guarded<T>, context: Context): Promise<T> {
      const maxWaitMs = Math.max(0, Math.floor(context.startBy - performance.now()));
      const decision = await limiter.take(subject, { maxWaitMs, signal: context.abortSignal });
      if (!decision.allowed) throw (receiptOf(decision) as Receipt).policy.errorFor(denialOf(decision));
      try {
        return await fn(context);
      } catch (error) {
        if (isRefusal(error) || neverBegan(error)) await limiter.settle(decision, 0);
        throw error;
      }
    },
  };
}

// Retries

/** A timer may fire a millisecond early, and the retry would then find the circuit not quite closed. */
const EARLY_TIMER_MS = 2;

/** Ends the retries if the circuit would refuse the next one, so that the caller gets the dependency's own answer. */
function unlessOpen(circuit: QueueingCircuit | undefined, { retryIf }: RetryOptions): RetryOptions['retryIf'] {
  if (!circuit) return retryIf;
  return async (failure, info) => {
    if (!(retryIf ? await retryIf(failure, info) : info.retryable)) return false;
    const openMs = await circuit.refusesForMs();
    if (openMs > retryAfterMsOf(failure)) return false;
    if (openMs > 0) await new Promise((resolve) => setTimeout(resolve, EARLY_TIMER_MS));
    return true;
  };
}

const BUDGET_FLOOR = 10;
const CALLS_PER_RETRY = 5;
const BUDGET_WINDOW_MS = 10_000;

/**
 * Grants a retry or a hedge for every five calls of this window and the last, and a floor besides. It counts in this
 * process: a ratio that holds on each replica holds for the fleet, with no round trip and with Redis down.
 */
class RetryBudget implements Policy {
  #startedAt = performance.now();
  /** Calls made, less `CALLS_PER_RETRY` for each retry. */
  #balance = 0;
  #lastBalance = 0;

  constructor(private readonly name: string) {}

  /** Goes just outside an attempt, so that a call that was refused earns nothing. */
  readonly earn: Policy = {
    execute: <T>(fn: Guarded<T>, context: Context): Promise<T> => {
      if (context.attempt === 1) this.#add(1);
      return Promise.resolve(fn(context));
    },
  };

  async execute<T>(fn: Guarded<T>, context: Context): Promise<T> {
    this.#moveWindow();
    const retriesLeft = BUDGET_FLOOR + (this.#lastBalance + this.#balance) / CALLS_PER_RETRY;
    if (retriesLeft < 1) throw new RateLimitedError(this.name);
    this.#add(-CALLS_PER_RETRY);
    return fn(context);
  }

  #add(amount: number): void {
    this.#moveWindow();
    this.#balance += amount;
  }

  #moveWindow(): void {
    const windows = Math.floor((performance.now() - this.#startedAt) / BUDGET_WINDOW_MS);
    if (windows < 1) return;
    this.#startedAt += windows * BUDGET_WINDOW_MS;
    this.#lastBalance = windows === 1 ? this.#balance : 0;
    this.#balance = 0;
  }
}

const budgets = new WeakMap<Switchgear, Map<string, RetryBudget>>();

/** One for each name, so that an application that calls `upstream` for every request gets no new floor each time. */
function budgetOf(gear: Switchgear, name: string): RetryBudget {
  const byName = budgets.get(gear) ?? new Map<string, RetryBudget>();
  const budget = byName.get(name) ?? new RetryBudget(name);
  budgets.set(gear, byName.set(name, budget));
  return budget;
}
