// Does in memory what the limiter's scripts do in Redis: takes, settles, lockouts, thresholds and resets, in bounded memory.
import { LRUCache } from 'lru-cache';
import {
  type Correction,
  type Costs,
  costAt,
  type Lockout,
  NEVER,
  type RuleResult,
  type TakeRequest,
  type TakeResult,
  type TakeStatus,
} from '../request.js';
import { type ControlPart, lockKey, membersKey, type ResolvedRule, type RuleSet, warnedKey } from '../rules.js';
import type { Crossing } from '../threshold.js';
import { BucketMeter, reserve } from './bucket.js';
import { type Cell, LogMeter, type Meter, WindowMeter } from './meters.js';
import type { KnownUsage } from './usage-table.js';

/** In small objects: about 50 MB at worst. Past it, the subjects seen longest ago start afresh. */
const MAX_SIZE = 500_000;
/** A key, its place in the cache and a state are about as large as five log entries. */
const KEY_SIZE = 4;
/** An encoded subject and member may run to 12 KB. */
const CHARACTERS_PER_OBJECT = 64;

const METERS = { 'token-bucket': BucketMeter, 'fixed-window': WindowMeter, 'sliding-log': LogMeter };

/** Each method's `rules` are the request's rules with what operators have set on the subject. */
export class LocalUsage {
  readonly #cache = new LRUCache<string, object>({ maxSize: MAX_SIZE });
  #lastGeneration = 0;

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
      return resultOf(meter, rule, waits[index] as number);
    });
    return { status, at: now, rules: results, blockedMs, ...reserved };
  }

  /** An overrun is charged past the limit if need be, up to a debt of one capacity. */
  settle(
    request: TakeRequest,
    rules: readonly ResolvedRule[],
    corrections: readonly Correction[],
    now: number,
  ): TakeResult {
    const refunds: number[] = [];
    const results = rules.map((rule, index) => {
      const meter = this.#meter(request, rule, index, now, true);
      const usedBefore = meter.used;
      const correction = corrections[index] as Correction;
      const overrun = Math.min(correction.change, meter.roomForDebt?.() ?? 2 * rule.capacity - meter.used);
      if (correction.change < 0) meter.refund(-correction.change, correction);
      else if (overrun > 0) meter.charge(overrun);
      refunds.push(Math.max(0, usedBefore - meter.used));
      return resultOf(meter, rule, 0);
    });
    if (request.ruleSet.blockMs > 0) {
      const chargedAt = (corrections[0] as Correction).at;
      for (const cell of this.#lockoutCells(request)) refundLockout(cell, request.ruleSet, refunds, chargedAt, now);
    }
    return { status: 'allowed', at: now, rules: results, blockedMs: 0 };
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

  /** Replaces a rule's usage with what Redis last showed. */
  restore(request: TakeRequest, rule: ResolvedRule, index: number, known: KnownUsage): void {
    const key = this.#stateKey(request, rule, index);
    this.#cache.delete(key);
    if (known.used > 0) METERS[rule.algorithm].restore(this.#cell<never>(key), rule, known);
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

  /** Members' keys end in a generation. A reset of the subject begins a new one, and so forgets all members at once. */
  #memberName(baseKey: string, member: string): string {
    const cell = this.#cell<{ generation: number }>(membersKey(baseKey));
    const state = cell.state ?? { generation: ++this.#lastGeneration };
    cell.save(state);
    return `${member}:${state.generation}`;
  }

  #stateKey({ ruleSet, baseKey, member }: TakeRequest, rule: ResolvedRule, index: number): string {
    return ruleSet.stateKey(index, baseKey, rule.perMember ? this.#memberName(baseKey, member as string) : undefined);
  }

  #meter(request: TakeRequest, rule: ResolvedRule, index: number, now: number, keepsDebt = false): Meter {
    const key = this.#stateKey(request, rule, index);
    return new METERS[rule.algorithm](this.#cell<never>(key), rule, now, keepsDebt);
  }

  #lockoutCell({ baseKey }: TakeRequest, member: string | undefined): LockoutCell {
    return this.#cell(lockKey(baseKey, member && this.#memberName(baseKey, member)));
  }

  /** The subject's, and the member's if there is one. */
  #lockoutCells(request: TakeRequest): LockoutCell[] {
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
    const keySize = KEY_SIZE + Math.floor(key.length / CHARACTERS_PER_OBJECT);
    return {
      state: this.#cache.get(key) as State | undefined,
      save: (state, size = 1) => void this.#cache.set(key, state, { size: keySize + size }),
    };
  }
}

function resultOf(meter: Meter, rule: ResolvedRule, waitMs: number): RuleResult {
  const { used, chargeId } = meter;
  return { rule, used, waitMs, resetMs: meter.resetMs(), chargeId, detailMs: meter.detailMs?.() };
}

function statusOf(waits: readonly number[]): TakeStatus {
  if (waits.includes(NEVER)) return 'too-costly';
  return waits.some((waitMs) => waitMs !== 0) ? 'limited' : 'allowed';
}

// Lockouts, as in lua/limiter/lock.lua.

interface StoredLockout extends Lockout {
  /** By rule: the units that the take which started it lacked, less what has been refunded since. */
  readonly shortfalls?: readonly number[] | undefined;
}

type LockoutCell = Cell<StoredLockout>;

const lockoutMs = ({ blockMs, maxBlockMs }: RuleSet, count: number): number =>
  Math.min(blockMs * 2 ** (count - 1), maxBlockMs);

function lastLockout({ state }: LockoutCell, ruleSet: RuleSet, now: number): StoredLockout | undefined {
  const memoryMs = ruleSet.doublesLockouts ? ruleSet.maxBlockMs : 0;
  return state && state.count > 0 && now < state.until + memoryMs ? state : undefined;
}

/** The time left, or 0. A lockout that is far too long starts again: the clock stepped back, or its length was lowered. */
function lockedMs(cell: LockoutCell, ruleSet: RuleSet, peek: boolean, now: number): number {
  const lockout = lastLockout(cell, ruleSet, now);
  if (lockout === undefined) return 0;
  const fullMs = lockoutMs(ruleSet, lockout.count);
  if (lockout.until - now <= 2 * fullMs) return Math.max(lockout.until - now, 0);
  if (!peek) cell.save({ ...lockout, until: now + fullMs });
  return fullMs;
}

/** Starts the next lockout, and gives its length. */
function startLockout(cell: LockoutCell, ruleSet: RuleSet, shortfalls: number[], now: number): number {
  const count = (lastLockout(cell, ruleSet, now)?.count ?? 0) + 1;
  cell.save({ until: now + lockoutMs(ruleSet, count), count, shortfalls });
  return lockoutMs(ruleSet, count);
}

/** Takes back a lockout that would not have started without the refunded units. `refunds` is by rule. */
function refundLockout(
  cell: LockoutCell,
  ruleSet: RuleSet,
  refunds: readonly number[],
  chargedAt: number,
  now: number,
): void {
  const lockout = lastLockout(cell, ruleSet, now);
  if (lockout?.shortfalls === undefined || chargedAt > lockout.until - lockoutMs(ruleSet, lockout.count)) return;
  const shortfalls = lockout.shortfalls.map((units, index) => Math.max(0, units - (refunds[index] ?? 0)));
  if (shortfalls.some((units) => units > 0)) cell.save({ ...lockout, shortfalls });
  else cell.save({ until: Math.min(lockout.until, now), count: lockout.count - 1 });
}
