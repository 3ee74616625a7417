// Does in memory what the limiter's scripts do in Redis: takes, settles, lockouts, thresholds and resets, in bounded memory.
import { LRUCache } from 'lru-cache';
import {
  type Correction,
  type Costs,
  costAt,
  type Lockout,
  NEVER,
  type TakeRequest,
  type TakeResult,
  type TakeStatus,
} from '../request.js';
import type { ControlPart } from '../rules.js';
import { lockKey, membersKey, type ResolvedRule, type RuleSet, warnedKey } from '../rules.js';
import type { Crossing } from '../threshold.js';
import { BucketMeter, reserve } from './bucket.js';
import type { PastCharge } from './last-known.js';
import { lockedMs, refundLockout, type StoredLockout, startLockout } from './lockout.js';
import { type Cell, LogMeter, type Meter, WindowMeter } from './meters.js';

/** In small objects: about 50 MB at worst. Past it, the subjects seen longest ago start afresh. */
const MAX_WEIGHT = 500_000;
/** A key, its place in the cache and a state weigh about as much as five log entries. */
const KEY_WEIGHT = 4;
/** An encoded subject and member may run to 12 KB. */
const CHARACTERS_PER_WEIGHT = 64;

const METERS = { 'token-bucket': BucketMeter, 'fixed-window': WindowMeter, 'sliding-log': LogMeter };

/** Each method's `rules` are the request's rules with what operators have set on the subject. */
export class LocalUsage {
  readonly #cache = new LRUCache<string, object>({ maxSize: MAX_WEIGHT });
  #resets = 0;

  /** `weigh` gives the units that an admitted cost is counted as. */
  take(
    request: TakeRequest,
    rules: readonly ResolvedRule[],
    ban: ControlPart | undefined,
    now: number,
    weigh: (index: number, cost: number) => number,
  ): TakeResult {
    const meters = rules.map((rule, index) => this.#meter(request, rule, index, now));
    const waits = rules.map(({ capacity }, index) => {
      const meter = meters[index] as Meter;
      const cost = costAt(request.costs, index);
      if (cost > capacity) return NEVER;
      const excess = meter.used + cost - capacity;
      return excess > 0 ? meter.waitMs(excess) : 0;
    });

    let status = statusOf(waits);
    let blockedMs = 0;
    if (ban) {
      status = 'banned';
      blockedMs = ban.expiresAt === undefined ? NEVER : ban.expiresAt - now;
    } else if (request.ruleSet.blockMs > 0) {
      const cells = this.#lockoutCells(request);
      blockedMs = Math.max(...cells.map((cell) => lockedMs(cell, request.ruleSet, request.peek, now)));
      if (blockedMs > 0) status = 'locked';
    }

    const { maxDelayMs = 0 } = request;
    const mayReserve = status === 'limited' && maxDelayMs > 0;
    const reserved = mayReserve ? reserve(request, meters as BucketMeter[], waits) : undefined;
    if (reserved) status = 'allowed';

    if (status === 'limited' && request.ruleSet.blockMs > 0 && !request.peek) {
      blockedMs = this.#lockOut(request, rules, meters, waits, now);
    }

    const results = rules.map((rule, index) => {
      const meter = meters[index] as Meter;
      const cost = status === 'allowed' ? costAt(request.costs, index) : 0;
      if (!request.peek && (cost > 0 || meter.rebased)) meter.charge(weigh(index, cost));
      return {
        rule,
        used: meter.used,
        waitMs: waits[index] as number,
        resetMs: meter.resetMs(),
        chargeId: meter.chargeId,
        detailMs: meter.detailMs?.(),
      };
    });
    return { status, at: now, rules: results, blockedMs, ...reserved };
  }

  /** An overrun is charged past the limit if need be, up to a debt of one capacity. */
  settle(request: TakeRequest, rules: readonly ResolvedRule[], corrections: readonly Correction[], now: number): void {
    const refunds = rules.map((rule, index) => {
      const meter = this.#meter(request, rule, index, now, true);
      const usedBefore = meter.used;
      const correction = corrections[index] as Correction;
      const overrun = Math.min(correction.change, meter.roomForDebt?.() ?? 2 * rule.capacity - meter.used);
      if (correction.change < 0) meter.refund(-correction.change, correction);
      else if (overrun > 0) meter.charge(overrun);
      return Math.max(0, usedBefore - meter.used);
    });
    if (request.ruleSet.blockMs === 0) return;
    const chargedAt = (corrections[0] as Correction).at;
    for (const cell of this.#lockoutCells(request)) refundLockout(cell, request.ruleSet, refunds, chargedAt, now);
  }

  /** The thresholds to report after a charge of `costs`, as in lua/limiter/threshold.lua. */
  crossings(request: TakeRequest, { rules, at }: TakeResult, costs: Costs): Crossing[] {
    return rules.flatMap(({ rule, used, resetMs, detailMs }, index) => {
      const { name, limit, warnAt } = rule;
      if (warnAt === undefined || costAt(costs, index) <= 0 || used === 0 || used / limit < warnAt) return [];
      const cell = this.#cell<{ at: number; threshold: number }>(warnedKey(this.#stateKey(request, rule, index)));
      const windowEnd = rule.algorithm === 'sliding-log' ? at + 1 : at + resetMs;
      const windowStart = windowEnd - (rule.calendar ? (detailMs as number) : rule.windowMs);
      const threshold = warnAt * limit;
      if (cell.state && cell.state.at >= windowStart && threshold <= cell.state.threshold) return [];
      cell.save({ at, threshold });
      return [{ rule: name, used, limit }];
    });
  }

  /** Replaces a rule's usage with these charges, oldest first. */
  setUsage(request: TakeRequest, rule: ResolvedRule, index: number, charges: readonly PastCharge[]): void {
    this.#cache.delete(this.#stateKey(request, rule, index));
    for (const { at, cost, period } of charges) {
      const meter = this.#meter(request, rule, index, at);
      // Only reservations leave a bucket so far in debt, and their debt is not forgiven.
      if (meter instanceof BucketMeter && cost > 2 * rule.capacity) meter.reserve(0);
      if (meter instanceof WindowMeter && period) meter.setPeriod(...period);
      meter.charge(cost);
    }
  }

  forgetLockout(request: TakeRequest, member: string | undefined): void {
    this.#lockoutCell(request, member).save({ until: 0, count: 0 });
  }

  /** Goes on from a lockout that Redis showed, unless there has been a later one here. */
  adoptLockout(request: TakeRequest, member: string | undefined, { until, count }: Lockout): void {
    const cell = this.#lockoutCell(request, member);
    if (until > (cell.state?.until ?? 0)) cell.save({ until, count });
  }

  reset(ruleSet: RuleSet, baseKey: string, member: string | undefined): void {
    for (const key of ruleSet.usageKeys(baseKey, member && this.#memberName(baseKey, member))) this.#cache.delete(key);
    if (member === undefined) this.#cache.delete(membersKey(baseKey));
  }

  /** Members' keys end in a number. A reset of the subject changes that number, and so forgets all members at once. */
  #memberName(baseKey: string, member: string): string {
    const cell = this.#cell<{ round: number }>(membersKey(baseKey));
    const state = cell.state ?? { round: ++this.#resets };
    cell.save(state);
    return `${member}:${state.round}`;
  }

  #stateKey({ ruleSet, baseKey, member }: TakeRequest, rule: ResolvedRule, index: number): string {
    return ruleSet.stateKey(index, baseKey, rule.perMember ? this.#memberName(baseKey, member as string) : undefined);
  }

  #meter(request: TakeRequest, rule: ResolvedRule, index: number, now: number, settling = false): Meter {
    const key = this.#stateKey(request, rule, index);
    return new METERS[rule.algorithm](this.#cell<never>(key), rule, now, settling);
  }

  #lockoutCell({ baseKey }: TakeRequest, member: string | undefined): Cell<StoredLockout> {
    return this.#cell(lockKey(baseKey, member && this.#memberName(baseKey, member)));
  }

  /** The subject's, and the member's if there is one. */
  #lockoutCells(request: TakeRequest): Cell<StoredLockout>[] {
    return [...new Set([undefined, request.member])].map((member) => this.#lockoutCell(request, member));
  }

  /**
   * Starts the lockout that a refusal earns, and gives its length or 0. Only a rule whose wait is more than the caller
   * accepts counts, and a member that runs out of its own allowance does not lock the others out.
   */
  #lockOut(
    request: TakeRequest,
    rules: readonly ResolvedRule[],
    meters: Meter[],
    waits: number[],
    now: number,
  ): number {
    const { ruleSet, costs, member, maxWaitMs = 0 } = request;
    for (const ofMember of [false, true]) {
      const shortfalls = rules.map(({ perMember = false, capacity }, index) => {
        const counts = perMember === ofMember && (waits[index] as number) > maxWaitMs;
        return counts ? (meters[index] as Meter).used + costAt(costs, index) - capacity : 0;
      });
      if (shortfalls.every((units) => units === 0)) continue;
      return startLockout(this.#lockoutCell(request, ofMember ? member : undefined), ruleSet, shortfalls, now);
    }
    return 0;
  }

  #cell<State extends object>(key: string): Cell<State> {
    const keyWeight = KEY_WEIGHT + Math.floor(key.length / CHARACTERS_PER_WEIGHT);
    return {
      state: this.#cache.get(key) as State | undefined,
      save: (state, weight = 1) => void this.#cache.set(key, state, { size: keyWeight + weight }),
    };
  }
}

function statusOf(waits: readonly number[]): TakeStatus {
  if (waits.includes(NEVER)) return 'too-costly';
  return waits.some((waitMs) => waitMs !== 0) ? 'limited' : 'allowed';
}
