// Blocks: tokens that Redis has charged in advance, as one take, and that this replica spends from memory.
// What is left of a block goes back to Redis as a refund.
import type { Connected } from '../../fleet/runtime.js';
import { RedisFailure } from '../../redis/call.js';
import type { LocalLimiter } from '../local.js';
import type { LimiterPolicy } from '../options.js';
import { type Correction, type Costs, costAt, type RuleResult, type TakeRequest, type TakeResult } from '../request.js';
import * as script from '../script.js';
import { sendTake } from '../take-call.js';
import { emitCrossings } from '../threshold.js';
import type { Instant, TimedReply } from './reply.js';

/** Unspent tokens are back in Redis within this time. */
const RETURN_MS = 250;

export class Block {
  /** By rule. */
  readonly unspent: number[];
  /** The time from the charge until the first of its windows ends. */
  readonly #spendableMs: number;

  constructor(
    readonly request: TakeRequest,
    readonly reply: TimedReply,
  ) {
    const { rules } = reply.result;
    this.unspent = rules.map((_, index) => costAt(request.costs, index));
    const windows = rules.filter(({ rule, used }) => rule.algorithm === 'fixed-window' && used > 0);
    this.#spendableMs = Math.min(...windows.map(({ resetMs }) => resetMs));
  }

  isExpired(now: Instant): boolean {
    return this.reply.maxAgeMs(now) >= this.#spendableMs;
  }

  covers(costs: Costs, now: Instant): boolean {
    const { unspent } = this;
    for (let i = 0; i < unspent.length; i++) if (costAt(costs, i) > (unspent[i] as number)) return false;
    return !this.isExpired(now);
  }

  get isSpent(): boolean {
    return this.unspent.every((tokens) => tokens === 0);
  }

  get isHalfSpent(): boolean {
    const { unspent, request } = this;
    for (let i = 0; i < unspent.length; i++) if (2 * (unspent[i] as number) < costAt(request.costs, i)) return true;
    return false;
  }

  /**
   * Answers as if the block's takes had reached Redis one by one, at the time of its charge. So each has its own
   * `used`, and `settle` refunds no more for it than for a strict take.
   */
  spend(costs: Costs, now: Instant): TakeResult {
    const { at, rules: charged } = this.reply.result;
    const ageMs = this.reply.minAgeMs(now);
    const rules = charged.map(({ rule, used, resetMs, chargeId, detailMs }, i): RuleResult => {
      const unspent = (this.unspent[i] as number) - costAt(costs, i);
      this.unspent[i] = unspent;
      const refillMs = rule.algorithm === 'token-bucket' && unspent > 0 ? (unspent * rule.windowMs) / rule.limit : 0;
      const leftMs = Math.max(0, resetMs - Math.floor(refillMs) - ageMs);
      return { rule, used: used - unspent, resetMs: leftMs, chargeId, detailMs, waitMs: 0 };
    });
    return { status: 'allowed', at, rules, blockedMs: 0 };
  }

  /** The settle that returns what is unspent. */
  corrections(): Correction[] {
    const { at, rules } = this.reply.result;
    return rules.map(({ rule: { windowMs }, used, resetMs, chargeId }, index) => {
      return { change: -(this.unspent[index] as number), at, used, resetMs, windowMs, chargeId, replacedId: undefined };
    });
  }
}

/** Takes and returns the blocks of one client, in the background. A call whose reply is lost may lose its block. */
export class BlockSync {
  /** By a rule's key in Redis: the tokens in blocks, each counted whole from its take until its refund is answered. */
  readonly #outstanding = new Map<string, number>();
  readonly #takes = new Set<Promise<void>>();
  readonly #refunds = new Set<Promise<void>>();

  constructor(
    private readonly client: Connected,
    private readonly local: LocalLimiter,
  ) {}

  /** `onResult` gets nothing if Redis gave no answer. It runs before the callbacks of takes that were sent later. */
  take(policy: LimiterPolicy, request: TakeRequest, onResult: (result: TakeResult | undefined) => void): void {
    const { known, lateCharges } = this.local;
    const { changesHeard } = known;
    void lateCharges?.payFor(request);
    this.#countOutstanding(request, 1);
    const finish = (result: TakeResult | undefined): void => {
      if (result?.status !== 'allowed') this.#countOutstanding(request, -1);
      onResult(result);
    };
    const answered = new Promise<void>((resolve, reject) => {
      const onReply = (result: TakeResult): void => {
        known.note(policy, request, result, changesHeard);
        finish(result);
        emitCrossings(this.client.runtime.events, policy.name, request, result.crossings);
        resolve();
      };
      sendTake(this.client.store, request, this.client.runtime, onReply, reject);
    }).catch(() => finish(undefined));
    void track(this.#takes, answered);
  }

  /** For a block that has nothing left to return. */
  discard(block: Block): void {
    this.#countOutstanding(block.request, -1);
  }

  /** Never rejects. */
  refund(policy: LimiterPolicy, block: Block): Promise<void> {
    const { request, reply } = block;
    const { known, lateCharges } = this.local;
    const corrections = block.corrections();
    const refunded = script
      .settle(this.client.store, request, corrections, reply.result.at)
      .then(() => known.noteSettled(policy, request, corrections))
      .finally(() => this.#countOutstanding(request, -1))
      .catch((error) => {
        if (error instanceof RedisFailure) error.ifNotRun(() => lateCharges?.refundLater(request, corrections));
      });
    return track(this.#refunds, refunded);
  }

  /** Waits for the blocks that are on their way, and then for the refunds, theirs included. Never rejects. */
  async drain(): Promise<void> {
    await Promise.all(this.#takes);
    await Promise.all(this.#refunds);
  }

  /** The tokens in this replica's blocks that Redis counts against a take, by rule. */
  outstandingFor({ ruleSet, baseKey, member }: TakeRequest): number[] | undefined {
    if (this.#outstanding.size === 0) return undefined;
    return ruleSet.stateKeys(baseKey, member).map((key) => this.#outstanding.get(key) ?? 0);
  }

  #countOutstanding({ ruleSet, baseKey, member, costs }: TakeRequest, sign: 1 | -1): void {
    for (const [index, key] of ruleSet.stateKeys(baseKey, member).entries()) {
      const tokens = (this.#outstanding.get(key) ?? 0) + sign * costAt(costs, index);
      if (tokens === 0) this.#outstanding.delete(key);
      else this.#outstanding.set(key, tokens);
    }
  }
}

function track(pending: Set<Promise<void>>, call: Promise<void>): Promise<void> {
  pending.add(call);
  return call.then(() => void pending.delete(call));
}

/** Redis counts outstanding tokens as spent. A take that lacks only those may pass as soon as they are back. */
export function shortenWaits(result: TakeResult, { costs }: TakeRequest, outstanding: number[]): TakeResult {
  if (result.status !== 'limited') return result;
  const rules = result.rules.map((ofRule, index) => {
    const mayFit = ofRule.used - (outstanding[index] as number) + costAt(costs, index) <= ofRule.rule.capacity;
    return mayFit && ofRule.waitMs > RETURN_MS ? { ...ofRule, waitMs: RETURN_MS } : ofRule;
  });
  return { ...result, rules };
}
