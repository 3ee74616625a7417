// `consistency: 'cached'`: answers the takes of busy subjects from memory.
//
// A busy subject has an entry (cached/entry.ts). The entry takes blocks of tokens from Redis in advance and spends
// them here, and it repeats Redis's last refusal. This file finds a take's entry, bounds the number of entries, and
// drops an entry when an operator's change makes it untrue.
import { clearInterval, detached, performance, setInterval, yieldIfDue } from '../core/timers.js';
import type { Connected } from '../fleet/runtime.js';
import { BlockSync, shortenWaits } from './cached/block.js';
import { CacheEntry } from './cached/entry.js';
import { instant, MAX_AGE_MS, recentInstant } from './cached/reply.js';
import type { LocalLimiter } from './local.js';
import type { LimiterPolicy } from './options.js';
import type { TakeRequest, TakeResult } from './request.js';

/** Over all limiters. Idle entries soon make room, and until then a new subject's takes are strict. */
const MAX_ENTRIES = 10_000;
/** An entry costs more than a strict take does, so a subject gets one only with this many takes between two ticks. */
const FREQUENT_TAKES = 4;

/** The room for entries, which the caches of one client share. */
class EntryBudget {
  /** The takes since the last tick that had no entry. */
  readonly recentTakes = new Map<string, number>();
  entries = 0;
  closed = false;

  get hasRoom(): boolean {
    return !this.closed && this.entries < MAX_ENTRIES;
  }

  /** Counts a take that has no entry, and says whether such takes are frequent enough to deserve one. */
  isFrequent(key: string): boolean {
    if (this.recentTakes.size >= MAX_ENTRIES) this.recentTakes.clear();
    const takes = (this.recentTakes.get(key) ?? 0) + 1;
    this.recentTakes.set(key, takes);
    return takes >= FREQUENT_TAKES;
  }
}

/** A subject has one entry for each member, plan and set of `limits` that it is called with. */
function variantOf({ member = '', ruleSet }: TakeRequest): string {
  const note = ruleSet.rules[0]?.note;
  if (note === undefined) return member;
  return member === '' ? note : `${member} ${note}`;
}

/** It stands apart, since a function that holds a closure allocates its context on every call. */
const resolveAfter = <T>(wait: Promise<void>, value: T): Promise<T> => wait.then(() => value);

/** The cache of one limiter. */
export class TakeCache {
  /** By subject, and then by variant. */
  readonly #subjects = new Map<string, Map<string, CacheEntry>>();
  /** Goes up whenever a refusal that is on its way may have become untrue. */
  #changes = 0;
  /** Saves `deliver` from reading the clock again. */
  #answeredAtMs = 0;

  constructor(
    private readonly policy: LimiterPolicy,
    private readonly sync: BlockSync,
    private readonly budget: EntryBudget,
  ) {}

  /** Answers from memory. `undefined` if the call has to be decided like that of a strict limiter. */
  answer(request: TakeRequest): TakeResult | undefined {
    const { runtime } = this.policy;
    if (runtime.store?.isDown(request.baseKey)) return undefined;
    const entry = this.#find(request) ?? this.#addIfFrequent(request);
    if (entry === undefined) return undefined;
    const now = recentInstant(runtime.clock?.());
    const result = entry.answer(request, now);
    if (result) this.#answeredAtMs = now.monotonicMs;
    return result;
  }

  /** Hands the caller a decision made from `answer`, and lets the event loop turn if that is due. */
  deliver<T>(decision: T): Promise<T> {
    const turnEnded = yieldIfDue(this.#answeredAtMs);
    return turnEnded ? resolveAfter(turnEnded, decision) : Promise.resolve(decision);
  }

  /** Call this just before a take goes to Redis. Pass Redis's answer through the function that it returns. */
  expect(request: TakeRequest): ((result: TakeResult) => TakeResult) | undefined {
    if (request.peek || request.maxDelayMs !== undefined) return undefined;
    const found = this.#find(request);
    const changes = this.#changes;
    const sentAt = instant(this.policy.runtime.clock?.());
    const outstanding = this.sync.outstandingFor(request);
    return (replied) => {
      const result = outstanding ? shortenWaits(replied, request, outstanding) : replied;
      // One refusal earns a subject an entry, unless a change since the take was sent may have made it untrue.
      const isNewRefusal = !found && result.status !== 'allowed' && changes === this.#changes;
      const entry = isNewRefusal ? (this.#find(request) ?? this.#add(request)) : found;
      return entry?.onResult(request, result, sentAt) ?? result;
    };
  }

  /** A refund may have made room. */
  forgetRefusals(subject: string): void {
    this.#changes++;
    for (const entry of this.#subjects.get(subject)?.values() ?? []) entry.forgetRefusal();
  }

  /** Returns a subject's tokens and forgets its refusals. Replies that are on their way will not be kept either. */
  invalidate(subject: string): void {
    this.#changes++;
    this.#remove(subject, () => true);
  }

  invalidateAll(): void {
    this.#changes++;
    for (const subject of this.#subjects.keys()) this.invalidate(subject);
  }

  removeIdle(nowMs: number): void {
    const isIdle = (entry: CacheEntry): boolean => entry.isIdle(nowMs);
    for (const subject of this.#subjects.keys()) this.#remove(subject, isIdle);
  }

  #find(request: TakeRequest): CacheEntry | undefined {
    return this.#subjects.get(request.subject)?.get(variantOf(request));
  }

  #addIfFrequent(request: TakeRequest): CacheEntry | undefined {
    if (request.peek || !this.budget.isFrequent(`${request.baseKey} ${variantOf(request)}`)) return undefined;
    return this.#add(request);
  }

  #add(request: TakeRequest): CacheEntry | undefined {
    if (!this.budget.hasRoom) return undefined;
    this.budget.entries++;
    const siblings = this.#subjects.get(request.subject) ?? new Map<string, CacheEntry>();
    const entry = new CacheEntry(this.policy, this.sync, siblings);
    siblings.set(variantOf(request), entry);
    this.#subjects.set(request.subject, siblings);
    return entry;
  }

  #remove(subject: string, matches: (entry: CacheEntry) => boolean): void {
    const siblings = this.#subjects.get(subject);
    if (siblings === undefined) return;
    for (const [variant, entry] of siblings) {
      if (!matches(entry)) continue;
      siblings.delete(variant);
      this.budget.entries--;
      entry.close();
    }
    if (siblings.size === 0) this.#subjects.delete(subject);
  }
}

/** The caches of one client's cached limiters. */
export class TakeCaches {
  /** By the limiter's name. */
  readonly #caches = new Map<string, TakeCache>();
  readonly #budget = new EntryBudget();
  readonly #sync: BlockSync;
  /** Starts with the first cached limiter. */
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly client: Connected,
    local: LocalLimiter,
  ) {
    const { runtime } = client;
    this.#sync = new BlockSync(client, local);
    runtime.messages.on('control', ({ name, subject }) => this.#caches.get(name)?.invalidate(subject));
    runtime.messages.on('reset', ({ name, subject, from }) => {
      if (from !== runtime.id) this.#caches.get(name)?.invalidate(subject);
    });
    runtime.registry.on('patched', ({ kind, name }) => {
      if (kind.name === 'limiter') this.#caches.get(name)?.invalidateAll();
    });
  }

  create(policy: LimiterPolicy): TakeCache {
    const cache = new TakeCache(policy, this.#sync, this.#budget);
    this.#caches.set(policy.name, cache);
    if (!this.#budget.closed) this.#timer ??= detached(() => setInterval(() => this.#tick(), MAX_AGE_MS).unref());
    return cache;
  }

  /** Returns all unspent tokens to Redis. Never rejects. */
  flush(): Promise<void> {
    for (const cache of this.#caches.values()) cache.invalidateAll();
    return this.#sync.drain();
  }

  /** From now on, nothing is taken in advance. */
  close(): void {
    this.#budget.closed = true;
    clearInterval(this.#timer);
  }

  #tick(): void {
    // A patch whose message is lost would otherwise wait for the heartbeat.
    void this.client.runtime.heartbeat?.checkPatches();
    this.#budget.recentTakes.clear();
    const nowMs = performance.now();
    for (const cache of this.#caches.values()) cache.removeIdle(nowMs);
  }
}
