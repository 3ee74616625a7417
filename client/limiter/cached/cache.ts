import { yieldIfDue } from '../../core/timers.js';
import type { LimiterPolicy } from '../options.js';
import type { TakeRequest, TakeResult } from '../request.js';
import { Entry } from './entry.js';
import { shortenWaits } from './outstanding.js';
import { instant } from './reply.js';
import type { BlockSync } from './sync.js';

/** What the caches of one client share. */
export interface CacheHost {
  readonly sync: BlockSync;
  /** Counts a take that has no entry, and says whether such takes are frequent enough to deserve one. */
  isFrequent(key: string): boolean;
  /** Asks for room for one more entry. */
  addEntry(): boolean;
  removeEntry(): void;
}

const variantOf = ({ member = '', limits, ruleSet }: TakeRequest): string =>
  limits === undefined ? member : `${member} ${ruleSet.spec}`;

/** Answers one cached limiter's takes from memory, where it can. */
export class TakeCache {
  /** By subject, and then by member and limits. */
  readonly #subjects = new Map<string, Map<string, Entry>>();
  /** Goes up whenever a refusal that is on its way may have become untrue. */
  #changes = 0;
  /** Saves `deliver` from reading the clock again. */
  #answeredAtMs = 0;

  constructor(
    private readonly policy: LimiterPolicy,
    private readonly host: CacheHost,
  ) {}

  /** `undefined` if the call has to be decided as a strict one is. */
  answer(request: TakeRequest): TakeResult | undefined {
    const { runtime } = this.policy;
    if (runtime.store?.isDown(request.baseKey)) return undefined;
    const entry = this.#find(request) ?? this.#addIfFrequent(request);
    if (entry === undefined) return undefined;
    const now = instant(runtime.clock?.());
    const result = entry.answer(request, now);
    if (result) this.#answeredAtMs = now.monotonicMs;
    return result;
  }

  /** Hands the caller a decision made from `answer`. */
  deliver<T>(decision: T): Promise<T> {
    return yieldIfDue(this.#answeredAtMs)?.then(() => decision) ?? Promise.resolve(decision);
  }

  /** Call it as a call goes to Redis. What it returns takes Redis's answer, and gives the caller's. */
  expect(request: TakeRequest): ((result: TakeResult) => TakeResult) | undefined {
    if (request.peek || request.maxDelayMs !== undefined) return undefined;
    const found = this.#find(request);
    const changes = this.#changes;
    const sentAt = instant(this.policy.runtime.clock?.());
    const outstanding = this.host.sync.outstanding.against(request);
    return (replied) => {
      const result = outstanding ? shortenWaits(replied, request, outstanding) : replied;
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
    const isIdle = (entry: Entry): boolean => entry.isIdle(nowMs);
    for (const subject of this.#subjects.keys()) this.#remove(subject, isIdle);
  }

  #find(request: TakeRequest): Entry | undefined {
    return this.#subjects.get(request.subject)?.get(variantOf(request));
  }

  #addIfFrequent(request: TakeRequest): Entry | undefined {
    return !request.peek && this.host.isFrequent(request.baseKey + variantOf(request)) ? this.#add(request) : undefined;
  }

  #add(request: TakeRequest): Entry | undefined {
    if (!this.host.addEntry()) return undefined;
    const siblings = this.#subjects.get(request.subject) ?? new Map<string, Entry>();
    const entry = new Entry(this.policy, this.host.sync, siblings);
    this.#subjects.set(request.subject, siblings.set(variantOf(request), entry));
    return entry;
  }

  #remove(subject: string, matches: (entry: Entry) => boolean): void {
    const siblings = this.#subjects.get(subject);
    if (siblings === undefined) return;
    for (const [variant, entry] of siblings) {
      if (!matches(entry)) continue;
      siblings.delete(variant);
      this.host.removeEntry();
      entry.close();
    }
    if (siblings.size === 0) this.#subjects.delete(subject);
  }
}
