// Takes with `maxWaitMs`, which wait for their turn in this replica. Waiting reserves nothing in Redis.
//
// A client may hold 100,000 of them. So each is one small object, and not a suspended `async` function, and only
// `MAX_ASKING` of them ask at once.
import { onAbort } from '../core/context.js';
import type { Timers } from '../core/timers.js';
import type { CallTrace } from '../fleet/channels.js';
import type { LimiterPolicy } from './options.js';
import { costAt, type TakeRequest } from './request.js';
import { ownerKey } from './rules.js';
import type { Decision, Subject, TakeOptions } from './types.js';

/** A call on its way to Redis holds more memory than a waiter does. */
const MAX_ASKING = 4096;

/** Makes one take or peek, without waiting. */
export type Ask = (subject: Subject, options: TakeOptions, peek: boolean) => Promise<Decision>;

/** A waiting take. Anything that might end its wait only wakes it. `#step` then works out what it does next. */
class Waiter {
  /** It is asking, or may ask without being first because there was room for it a moment ago. */
  hasTurn = false;
  /** When its last refusal ends, on the clock of `timers`. */
  askAt = 0;
  refusal: Decision | undefined;
  /** Set while it sleeps. */
  timer: NodeJS.Timeout | undefined;
  unwatch: (() => void) | undefined;

  constructor(
    readonly policy: LimiterPolicy,
    readonly ask: Ask,
    readonly request: TakeRequest,
    readonly options: TakeOptions,
    readonly trace: CallTrace | undefined,
    readonly queue: WaitQueue,
    readonly giveUpAt: number,
    readonly resolve: (outcome: Decision | Promise<never>) => void,
  ) {}
}

/** The waiting takes of one subject, or of one member of it, in order of arrival. */
class WaitQueue {
  readonly waiters = new Set<Waiter>();
  /** The limit is holding the queue up, and not just a round trip to Redis. */
  limited = false;

  get first(): Waiter | undefined {
    return this.waiters.values().next().value;
  }

  /** Turns a peek into the refusal of a take that has others before it, even if there is room for its own cost. */
  refuse(peeked: Decision, now: number): Decision {
    if (peeked.retryAfterMs === null) return peeked;
    const { first } = this;
    const aheadMs = first && !first.hasTurn ? Math.ceil(first.askAt - now) : 0;
    const retryAfterMs = Math.max(1, aheadMs, peeked.retryAfterMs);
    return Object.assign(peeked, { allowed: false, reason: peeked.reason ?? 'limit', retryAfterMs });
  }
}

/**
 * Waits out refusals, in order of arrival. Only the first in a queue asks, so that small takes cannot starve a large
 * one and a token does not cost a call for each waiter. One that passes wakes as many as it saw room for.
 */
export class WaitQueues {
  #waiting = 0;
  #asking = 0;
  readonly #queues = new Map<string, WaitQueue>();
  /** Waiters that are awake, oldest first from `#nextAwake` on, until there is room for them to ask. */
  #awake: Waiter[] = [];
  #nextAwake = 0;
  #closed = false;

  constructor(private readonly timers: Timers) {}

  get waiting(): number {
    return this.#waiting;
  }

  take(
    policy: LimiterPolicy,
    ask: Ask,
    request: TakeRequest,
    options: TakeOptions,
    trace: CallTrace | undefined,
  ): Promise<Decision> {
    // A member that has spent its own allowance must not hold the others up.
    const name = ownerKey(request.baseKey, request.member);
    const queue = this.#queues.get(name) ?? new WaitQueue();
    this.#queues.set(name, queue);
    this.#waiting++;
    return new Promise((resolve) => {
      const giveUpAt = this.timers.now() + (options.maxWaitMs ?? 0);
      const waiter = new Waiter(policy, ask, request, options, trace, queue, giveUpAt, resolve);
      queue.waiters.add(waiter);
      waiter.unwatch = options.signal && onAbort(options.signal, this.#wake.bind(this, waiter));
      if (this.#asking < MAX_ASKING) this.#step(waiter);
      else this.#awake.push(waiter);
    });
  }

  /** Ends every wait with its last refusal. */
  close(): void {
    this.#closed = true;
    for (const queue of this.#queues.values()) this.#wakeAll(queue);
  }

  /** Ends the wait, asks, or goes to sleep. */
  #step(waiter: Waiter): void {
    const { queue, refusal, giveUpAt } = waiter;
    const { signal } = waiter.options;
    const isFirst = queue.first === waiter;
    if (signal?.aborted) {
      this.#fail(waiter, signal.reason);
    } else if (this.#closed && refusal) {
      this.#end(waiter, refusal);
    } else if (this.#mayTake(waiter)) {
      waiter.hasTurn = true;
      void this.#ask(waiter, false);
    } else if (!isFirst && queue.limited && (refusal === undefined || this.timers.now() >= giveUpAt)) {
      // A peek spends nothing, and shows at once whether waiting is of any use.
      void this.#ask(waiter, true);
    } else {
      waiter.trace?.queued();
      const sleepMs = (isFirst ? waiter.askAt : giveUpAt) - this.timers.now();
      waiter.timer = this.timers.setTimeout(this.#wake.bind(this, waiter), Math.max(1, Math.ceil(sleepMs)));
    }
  }

  #mayTake(waiter: Waiter): boolean {
    // Nothing waits under `shadow`, which a patch can turn on at any time.
    if (waiter.hasTurn || this.#closed || waiter.policy.settings.shadow) return true;
    if (waiter.queue.first === waiter) return this.timers.now() >= waiter.askAt;
    return !waiter.queue.limited && this.timers.now() >= waiter.giveUpAt;
  }

  async #ask(waiter: Waiter, peek: boolean): Promise<void> {
    this.#asking++;
    try {
      const decision = await waiter.ask(waiter.request.subject, waiter.options, peek);
      if (peek) this.#onPeeked(waiter, decision);
      else this.#onTaken(waiter, decision);
    } catch (error) {
      this.#fail(waiter, error);
    }
    this.#asking--;
    this.#stepAwake();
  }

  #onTaken(waiter: Waiter, decision: Decision): void {
    const { queue } = waiter;
    waiter.askAt = nextTry(decision, this.timers.now());
    if (waiter.askAt > waiter.giveUpAt) {
      this.#end(waiter, decision);
      return;
    }
    waiter.hasTurn = false;
    waiter.refusal = decision;
    if (!queue.limited) {
      queue.limited = true;
      this.#wakeAll(queue);
    }
    this.#step(waiter);
  }

  #onPeeked(waiter: Waiter, peeked: Decision): void {
    if (!this.#mayTake(waiter)) {
      waiter.refusal = waiter.queue.refuse(peeked, this.timers.now());
      if (nextTry(waiter.refusal, this.timers.now()) > waiter.giveUpAt) {
        this.#end(waiter, waiter.refusal);
        return;
      }
    }
    this.#step(waiter);
  }

  #end(waiter: Waiter, decision: Decision): void {
    waiter.resolve(decision);
    this.#leave(waiter, decision.allowed ? decision : undefined);
  }

  #fail(waiter: Waiter, error: unknown): void {
    waiter.resolve(Promise.reject(error));
    this.#leave(waiter, undefined);
  }

  #leave(waiter: Waiter, passed: Decision | undefined): void {
    const { queue } = waiter;
    waiter.unwatch?.();
    this.#waiting--;
    queue.waiters.delete(waiter);
    if (queue.waiters.size > 0) this.#wakeNext(queue, passed);
    else this.#queues.delete(ownerKey(waiter.request.baseKey, waiter.request.member));
  }

  /** Wakes the first waiter, or as many as `passed` left room for. While some are asking, the last of them does this. */
  #wakeNext(queue: WaitQueue, passed: Decision | undefined): void {
    const spent: number[] = [];
    for (const waiter of queue.waiters) {
      if (waiter.hasTurn) return;
      waiter.hasTurn = waiter.request.ruleSet.rules.every(({ name }, index) => {
        spent[index] = (spent[index] ?? 0) + costAt(waiter.request.costs, index);
        return spent[index] <= (passed?.rules[name]?.remaining ?? -1);
      });
      this.#wake(waiter);
      if (!waiter.hasTurn) return;
    }
    queue.limited = false;
  }

  #wakeAll(queue: WaitQueue): void {
    for (const waiter of queue.waiters) this.#wake(waiter);
  }

  #wake(waiter: Waiter): void {
    if (waiter.timer === undefined) return;
    this.timers.clearTimeout(waiter.timer);
    waiter.timer = undefined;
    if (this.#awake.push(waiter) === 1) void Promise.resolve().then(() => this.#stepAwake());
  }

  #stepAwake(): void {
    while (this.#asking < MAX_ASKING && this.#nextAwake < this.#awake.length) {
      this.#step(this.#awake[this.#nextAwake++] as Waiter);
    }
    if (this.#nextAwake > this.#awake.length / 2) {
      this.#awake = this.#awake.slice(this.#nextAwake);
      this.#nextAwake = 0;
    }
  }
}

/** When to ask again: never, if the take has passed or cannot pass. */
function nextTry({ allowed, retryAfterMs }: Decision, now: number): number {
  return allowed || retryAfterMs === null ? Infinity : now + retryAfterMs;
}
