// What a replica holds for one busy subject of a cached limiter: blocks of tokens, and Redis's last refusal.
import { clearTimeout, detached, performance, setTimeout } from '../../core/timers.js';
import type { LimiterPolicy } from '../options.js';
import type { Costs, TakeRequest, TakeResult } from '../request.js';
import { Block, type BlockSync } from './block.js';
import { blockCosts, Demand } from './block-size.js';
import { CachedRefusal, type Instant, instant, MAX_AGE_MS, TimedReply } from './reply.js';

/** A block that is not half spent by this age is renewed all the same, before it expires. */
const RENEW_AGE_MS = 0.75 * MAX_AGE_MS;

/** It serves the subject's takes that have the same `member`, `plan` and `limits`. */
export class CacheEntry {
  readonly #demand: Demand;
  /** Oldest first, each with the timer that returns it. */
  readonly #blocks = new Map<Block, NodeJS.Timeout>();
  /** The newest block, until it has been renewed. */
  #toRenew: Block | undefined;
  #refusal: CachedRefusal | undefined;
  /** A take that was sent before this does not replace the refusal: it may be older than a refund. */
  #refusalChangedMs = 0;
  /** Says how much of the limit remains. */
  #lastReply: TimedReply | undefined;
  #isTakingBlock = false;
  #closed = false;

  /** `siblings` are the entries of the same subject, this one included. */
  constructor(
    private readonly policy: LimiterPolicy,
    private readonly sync: BlockSync,
    private readonly siblings: { readonly size: number },
  ) {
    this.#demand = new Demand(policy.settings.ruleSet.rules.length, performance.now());
  }

  /** `undefined` if Redis has to be asked. No take waits for a block, so none waits for Redis twice. */
  answer(request: TakeRequest, now: Instant): TakeResult | undefined {
    const { costs, peek } = request;
    if (peek) return this.#peek(costs, now) ?? this.#refusal?.repeat(costs, true, now);
    this.#demand.add(costs, now.monotonicMs);
    const allowed = this.#spend(costs, now);
    if (allowed) {
      if (this.#isRenewalDue(now)) this.#takeBlock(request, now);
      return allowed;
    }
    const refused = this.#refusal?.repeat(costs, false, now);
    if (!refused) this.#takeBlock(request, now);
    return refused;
  }

  /** Takes Redis's answer to a take, and gives the caller's. */
  onResult(request: TakeRequest, result: TakeResult, sentAt: Instant): TakeResult {
    if (this.#closed) return result;
    const reply = this.#noteReply(result, sentAt);
    if (result.status === 'allowed') return result;
    // The tokens that Redis lacked may be in a block that arrived meanwhile.
    const allowed = this.#spend(request.costs, reply.receivedAt);
    if (allowed) return allowed;
    if (sentAt.monotonicMs >= this.#refusalChangedMs) this.#setRefusal(new CachedRefusal(request.costs, reply));
    return result;
  }

  forgetRefusal(): void {
    this.#setRefusal(undefined);
  }

  isIdle(nowMs: number): boolean {
    return this.#blocks.size === 0 && !this.#isTakingBlock && this.#demand.isIdle(nowMs);
  }

  /** Returns every unspent token, those of a block that is still on its way too. */
  close(): void {
    this.#closed = true;
    this.#releaseAll();
  }

  /** Timers may be late, so expiry is checked here. A block too small for the take goes back, to join Redis's tokens. */
  #spend(costs: Costs, now: Instant): TakeResult | undefined {
    if (this.#blocks.size === 0) return undefined;
    for (const block of this.#blocks.keys()) {
      if (block.covers(costs, now)) return block.spend(costs, now);
      this.#release(block);
    }
    return undefined;
  }

  #peek(costs: Costs, now: Instant): TakeResult | undefined {
    return [...this.#blocks.keys()].find((block) => block.covers(costs, now))?.spend(0, now);
  }

  #setRefusal(refusal: CachedRefusal | undefined): void {
    this.#refusal = refusal;
    this.#refusalChangedMs = performance.now();
  }

  #isRenewalDue(now: Instant): boolean {
    const block = this.#toRenew;
    if (block === undefined) return false;
    return block.isHalfSpent || now.monotonicMs - block.reply.sentAt.monotonicMs >= RENEW_AGE_MS;
  }

  #takeBlock(take: TakeRequest, now: Instant): void {
    this.#toRenew = undefined;
    const costs = this.#isTakingBlock ? undefined : this.#nextBlock(take.costs, now);
    if (costs === undefined) return;
    this.#isTakingBlock = true;
    const request = { ...take, costs };
    this.sync.take(this.policy, request, (result) => {
      this.#isTakingBlock = false;
      this.#lastReply = undefined;
      const reply = result && this.#noteReply(result, now);
      if (reply?.result.status === 'allowed') this.#hold(new Block(request, reply));
    });
  }

  #nextBlock(costs: Costs, now: Instant): Costs | undefined {
    const last = this.#lastReply;
    if (!last || !this.#demand.isHot(now.monotonicMs) || last.maxAgeMs(now) === Infinity) return undefined;
    const outlooks = last.result.rules.map(({ rule: { algorithm, capacity, perMember }, used, resetMs }, index) => {
      let held = 0;
      for (const { unspent } of this.#blocks.keys()) held += unspent[index] as number;
      return {
        capacity,
        remaining: capacity - used,
        endsInMs: algorithm === 'fixed-window' ? resetMs - last.maxAgeMs(now) : Infinity,
        held,
        seen: this.#demand.seen(index),
        expected: this.#demand.expected(index, now.monotonicMs),
        replicas: this.policy.replicas,
        siblings: perMember ? 1 : this.siblings.size,
      };
    });
    return blockCosts(outlooks, this.#demand.takes, costs);
  }

  #noteReply(result: TakeResult, sentAt: Instant): TimedReply {
    const receivedAt = instant(sentAt.injectedMs === undefined ? undefined : result.at);
    const reply = new TimedReply(result, sentAt, receivedAt);
    this.#lastReply = result.status === 'banned' ? undefined : reply;
    if (result.status === 'banned') this.#releaseAll();
    return reply;
  }

  #hold(block: Block): void {
    const { sentAt, receivedAt } = block.reply;
    if (this.#closed || block.isExpired(receivedAt)) {
      this.#refund(block);
      return;
    }
    this.#toRenew = block;
    const leftMs = sentAt.monotonicMs + MAX_AGE_MS - receivedAt.monotonicMs;
    detached(() => this.#blocks.set(block, setTimeout(() => this.#release(block), leftMs).unref()));
  }

  #release(block: Block): void {
    clearTimeout(this.#blocks.get(block));
    this.#blocks.delete(block);
    if (block.isSpent) this.sync.discard(block);
    else this.#refund(block);
  }

  /** A take of the same turn may reach Redis before the refund, so its refusal is forgotten too. */
  #refund(block: Block): void {
    this.forgetRefusal();
    void this.sync.refund(this.policy, block).then(() => this.forgetRefusal());
  }

  #releaseAll(): void {
    for (const block of this.#blocks.keys()) this.#release(block);
  }
}
