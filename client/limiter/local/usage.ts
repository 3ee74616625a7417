// Does in memory what the limiter's scripts do in Redis: takes, settles, lockouts and resets, within a bound on memory.
import { LRUCache } from 'lru-cache';
import { type Correction, costAt, NEVER, type TakeRequest, type TakeResult, type TakeStatus } from '../request.js';
import type { ControlPart } from '../rules.js';
import { lockKey, membersKey, type ResolvedRule, type RuleSet } from '../rules.js';
import { BucketMeter, reserve } from './bucket.js';
import type { PastCharge } from './last-known.js';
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
      blockedMs = Math.max(this.#lockedMs(request, undefined, now), this.#lockedMs(request, request.member, now));
      if (blockedMs > 0) status = 'locked';
    }

    const { maxDelayMs = 0, maxWaitMs = 0 } = request;
    const mayReserve = status === 'limited' && maxDelayMs > 0;
    const reserved = mayReserve ? reserve(request, meters as BucketMeter[], waits) : undefined;
    if (reserved) status = 'allowed';

    if (status === 'limited' && request.ruleSet.blockMs > 0 && !request.peek) {
      const refusing = rules.filter((_, index) => (waits[index] as number) > maxWaitMs);
      const sharedRuleRefused = refusing.some(({ perMember }) => !perMember);
      if (refusing.length > 0) blockedMs = this.#lock(request, sharedRuleRefused ? undefined : request.member, now);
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
    for (const [index, rule] of rules.entries()) {
      const meter = this.#meter(request, rule, index, now, true);
      const correction = corrections[index] as Correction;
      const overrun = Math.min(correction.change, meter.roomForDebt?.() ?? 2 * rule.capacity - meter.used);
      if (correction.change < 0) meter.refund(-correction.change, correction);
      else if (overrun > 0) meter.charge(overrun);
    }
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

  setLock(request: TakeRequest, member: string | undefined, until: number): void {
    this.#lockCell(request, member).save({ until });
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

  #lockCell({ baseKey }: TakeRequest, member: string | undefined): Cell<{ until: number }> {
    return this.#cell(lockKey(baseKey, member && this.#memberName(baseKey, member)));
  }

  #lock(request: TakeRequest, member: string | undefined, now: number): number {
    this.#lockCell(request, member).save({ until: now + request.ruleSet.blockMs });
    return request.ruleSet.blockMs;
  }

  /** A lockout that ends too far off, because the clock stepped back or `blockMs` was lowered, starts again from now. */
  #lockedMs(request: TakeRequest, member: string | undefined, now: number): number {
    const leftMs = (this.#lockCell(request, member).state?.until ?? now) - now;
    if (leftMs <= 2 * request.ruleSet.blockMs) return Math.max(leftMs, 0);
    return request.peek ? request.ruleSet.blockMs : this.#lock(request, member, now);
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
