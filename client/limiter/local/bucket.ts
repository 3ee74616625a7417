// A token bucket in memory, with its reservations. It mirrors token-bucket.lua, reserve.lua and gaps.lua in lua/limiter.
import { type Correction, costAt, type TakeRequest, type TakeResult } from '../request.js';
import { MAX_REFILL_MS, muldiv, type ResolvedRule, refillMs } from '../rules.js';
import { type Cell, type Meter, newChargeId, steppedFarBack } from './meters.js';
import type { KnownUsage } from './usage-table.js';

/** The most that a bucket in Redis can store. */
const MAX_USED = 2 ** 32 - 1;
/** A charge id below this marks a bucket whose debt was reserved. Such debt is never forgiven. */
const RESERVED_IDS_BELOW = -(2 ** 48);
/** Past this many, a bucket forgets its gaps. */
const MAX_GAPS = 10_000;

interface Bucket {
  /** When it was last refilled. */
  at: number;
  used: number;
  /** The part of the next token that has flowed back, in 1/`windowMs` tokens. */
  credit: number;
  chargeId: number;
  /** The rule's numbers when this was written. */
  limit: number;
  windowMs: number;
  capacity: number;
  gaps: Gaps | undefined;
}

const isReserved = (chargeId: number): boolean => chargeId < RESERVED_IDS_BELOW;

export class BucketMeter implements Meter {
  used = 0;
  chargeId: number = newChargeId();
  readonly rebased: boolean = false;
  readonly #at: number;
  #credit = 0;
  #gaps: Gaps | undefined;

  constructor(
    private readonly cell: Cell<Bucket>,
    private readonly rule: ResolvedRule,
    private readonly now: number,
    keepsDebt: boolean,
  ) {
    this.#at = now;
    if (cell.state === undefined) return;
    const state = atPaceOf(rule, cell.state);
    const hasReservedDebt = isReserved(state.chargeId) && rule.limit > 0;
    const used = keepsDebt || hasReservedDebt ? state.used : Math.min(state.used, 2 * rule.capacity);
    const [tokens, credit] = this.#refilledSince(state.at, state.windowMs === rule.windowMs ? state.credit : 0);
    if (tokens >= used) return;
    this.rebased = steppedFarBack(state.at, rule, now);
    this.#at = this.rebased ? now : Math.max(now, state.at);
    this.#credit = credit;
    this.used = used - tokens;
    this.chargeId = state.chargeId;
    this.#gaps = state.gaps;
  }

  static restore(cell: Cell<Bucket>, rule: ResolvedRule, known: KnownUsage): void {
    const tokenMs = rule.windowMs / Math.max(rule.limit, 1);
    let { used } = known;
    let refilledMs = Math.min(Math.max(used * tokenMs - known.resetMs, 0), tokenMs);
    if (known.firstReturnMs > 0 && rule.limit > 0) {
      // Whatever the limits are now, the bucket is empty at the last slot that was reserved.
      const tokens = Math.ceil(known.firstReturnMs / tokenMs);
      used = rule.capacity + tokens;
      refilledMs = tokens * tokenMs - known.firstReturnMs;
    }
    const meter = new BucketMeter(cell, rule, known.at - Math.floor(refilledMs), false);
    // Only reservations leave a bucket so far in debt, and their debt is not forgiven.
    if (used > 2 * rule.capacity) meter.reserve(0);
    meter.charge(used);
  }

  waitMs(tokens: number): number {
    return this.#at - this.now + refillMs(this.rule, tokens, this.#credit);
  }

  resetMs(): number {
    return this.used > 0 ? this.waitMs(this.used) : 0;
  }

  charge(cost: number): void {
    this.used += cost;
    const { used, chargeId } = this;
    const { limit, windowMs, capacity } = this.rule;
    const state = { at: this.#at, used, credit: this.#credit, windowMs, chargeId, limit, capacity, gaps: this.#gaps };
    this.cell.save(state, this.#size());
  }

  refund(amount: number, correction: Correction): void {
    if (correction.refundMs !== undefined && isReserved(this.chargeId)) {
      this.#refundReserved(correction, correction.refundMs);
      return;
    }
    if (correction.chargeId !== this.chargeId) return;
    const refunded = Math.min(amount, correction.used - this.#refilledSince(correction.at, 0)[0], this.used);
    if (refunded > 0) this.charge(-refunded);
  }

  roomForDebt(): number {
    const { capacity } = this.rule;
    const room = 2 * capacity - this.used;
    return isReserved(this.chargeId) ? Math.max(room, Math.min(capacity, MAX_USED - this.used)) : room;
  }

  canReserve(cost: number, delayMs: number): boolean {
    return this.#usageBeforeSlot(delayMs)[0] + cost <= MAX_USED;
  }

  /** Prepares the bucket to be charged for a slot `delayMs` from now. Gives its padding: see `TakeResult`. */
  reserve(delayMs: number): number {
    const [used, credit] = this.#usageBeforeSlot(delayMs);
    const padding = (used - this.used) * this.rule.windowMs - (credit - this.#credit);
    this.used = used;
    this.#credit = credit;
    this.chargeId = RESERVED_IDS_BELOW + newChargeId();
    return padding;
  }

  /** The last slot in the queue is refunded at once. An earlier one becomes a gap, until all after it are given back. */
  #refundReserved({ at, resetMs, chargeId, replacedId = chargeId }: Correction, refundMs: number): void {
    if (at + resetMs <= this.now) return;
    const gap = { lastId: chargeId, priorId: replacedId, start: at + resetMs - refundMs, ms: refundMs };
    this.#gaps ??= new Gaps();
    this.#gaps.join(gap, this.now);
    if (gap.lastId !== this.chargeId) {
      this.#gaps.add(gap);
      this.cell.save({ ...(this.cell.state as Bucket), gaps: this.#gaps }, this.#size());
      return;
    }
    const { limit, windowMs } = this.rule;
    const credit = this.#credit + Math.round((gap.ms - Math.max(0, this.now - gap.start)) * limit);
    this.chargeId = gap.priorId;
    this.#credit = credit % windowMs;
    this.charge(-Math.min(Math.round((credit - this.#credit) / windowMs), this.used));
  }

  #size(): number {
    return this.#gaps ? 5 + 2 * this.#gaps.size : 1;
  }

  /** The bucket must not fill up before the slot, so it is charged for the time until then. */
  #usageBeforeSlot(delayMs: number): [used: number, credit: number] {
    if (this.resetMs() >= delayMs) return [this.used, this.#credit];
    const { limit, windowMs } = this.rule;
    const [tokens, part] = muldiv(this.now + delayMs - this.#at, limit, 0, windowMs);
    return part === 0 ? [tokens, 0] : [tokens + 1, windowMs - part];
  }

  #refilledSince(at: number, credit: number): [tokens: number, credit: number] {
    return muldiv(Math.min(Math.max(0, this.now - at), MAX_REFILL_MS), this.rule.limit, credit, this.rule.windowMs);
  }
}

/** Reserved slots keep their times when the limits change: the bucket is still empty at the last of them. */
function atPaceOf(rule: ResolvedRule, state: Bucket): Bucket {
  const { limit, windowMs, capacity } = rule;
  const changed = state.limit !== limit || state.capacity !== capacity || state.windowMs !== windowMs;
  const hasSlots = isReserved(state.chargeId) && state.used > state.capacity;
  if (!changed || !hasSlots || limit === 0 || state.limit === 0) return state;
  const lastSlotMs = refillMs(state, state.used - state.capacity, state.credit);
  const [tokens, rest] = muldiv(lastSlotMs, limit, windowMs - 1, windowMs);
  return { ...state, used: Math.min(capacity + tokens, MAX_USED), credit: windowMs - 1 - rest, windowMs };
}

/** Prepares every bucket to be charged for the first slot that suits them all. `undefined` if the slot is too far off. */
export function reserve(
  request: TakeRequest,
  buckets: BucketMeter[],
  waits: number[],
): Pick<TakeResult, 'replacedIds' | 'paddings'> | undefined {
  const { costs, maxDelayMs = 0 } = request;
  const delayMs = Math.max(...waits);
  const fits = (bucket: BucketMeter, index: number): boolean =>
    costAt(costs, index) === 0 || bucket.canReserve(costAt(costs, index), delayMs);
  if (delayMs > maxDelayMs || !buckets.every(fits)) return undefined;
  const replacedIds = buckets.map(({ chargeId }) => chargeId);
  const paddings = buckets.map((bucket, index) => (costAt(costs, index) > 0 ? bucket.reserve(delayMs) : 0));
  return { replacedIds, paddings };
}

/** Neighbouring slots that were given back from the middle of a bucket's queue. */
interface Gap {
  /** The charge ids of its last slot, and of the slot before its first. */
  lastId: number;
  priorId: number;
  start: number;
  ms: number;
}

class Gaps {
  readonly #byLastId = new Map<number, Gap>();
  readonly #byPriorId = new Map<number, Gap>();

  get size(): number {
    return this.#byLastId.size;
  }

  /** Removes the gaps on either side of `gap`, and makes them part of it. */
  join(gap: Gap, now: number): void {
    const before = this.#absorb(gap, this.#byLastId.get(gap.priorId), now);
    const after = this.#absorb(gap, this.#byPriorId.get(gap.lastId), now);
    gap.priorId = before?.priorId ?? gap.priorId;
    gap.lastId = after?.lastId ?? gap.lastId;
  }

  add(gap: Gap): void {
    if (this.size >= MAX_GAPS) {
      this.#byLastId.clear();
      this.#byPriorId.clear();
    }
    this.#byLastId.set(gap.lastId, gap);
    this.#byPriorId.set(gap.priorId, gap);
  }

  #absorb(gap: Gap, other: Gap | undefined, now: number): Gap | undefined {
    if (other === undefined) return undefined;
    this.#byLastId.delete(other.lastId);
    this.#byPriorId.delete(other.priorId);
    if (other.start + other.ms <= now) return undefined;
    gap.start = Math.min(gap.start, other.start);
    gap.ms += other.ms;
    return other;
  }
}
