import type { Correction } from '../request.js';
import type { ResolvedRule } from '../rules.js';
import { MAX_REFILL_MS, muldiv, refillMs } from '../rules.js';
import { Gaps } from './gaps.js';
import { type Cell, type Meter, newChargeId, steppedFarBack } from './meter.js';

/** As in lua/limiter/charge-id.lua: the most that a bucket stores, and the range of ids that marks reserved debt. */
const MAX_USED = 2 ** 32 - 1;
const RESERVED_IDS_BELOW = -(2 ** 48);

interface Bucket {
  at: number;
  used: number;
  credit: number;
  windowMs: number;
  chargeId: number;
  limit: number;
  capacity: number;
  gaps: Gaps | undefined;
}

/** Slots that were given keep their times under new limits: the bucket is still empty at the last of them. */
function atPaceOf(rule: ResolvedRule, state: Bucket): Bucket {
  const { limit, windowMs, capacity } = rule;
  const changed = state.limit !== limit || state.capacity !== capacity || state.windowMs !== windowMs;
  const hasSlots = state.chargeId < RESERVED_IDS_BELOW && state.used > state.capacity;
  if (!changed || !hasSlots || limit === 0 || state.limit === 0) return state;
  const lastSlotMs = refillMs(state, state.used - state.capacity, state.credit);
  const [tokens, rest] = muldiv(lastSlotMs, limit, windowMs - 1, windowMs);
  return { ...state, used: Math.min(capacity + tokens, MAX_USED), credit: windowMs - 1 - rest, windowMs };
}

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
    settling: boolean,
  ) {
    this.#at = now;
    if (cell.state === undefined) return;
    const state = atPaceOf(rule, cell.state);
    const keepsDebt = settling || (state.chargeId < RESERVED_IDS_BELOW && rule.limit > 0);
    const used = keepsDebt ? state.used : Math.min(state.used, 2 * rule.capacity);
    const [tokens, credit] = this.#refilledSince(state.at, state.windowMs === rule.windowMs ? state.credit : 0);
    if (tokens >= used) return;
    this.rebased = steppedFarBack(state.at, rule, now);
    this.#at = this.rebased ? now : Math.max(now, state.at);
    this.#credit = credit;
    this.used = used - tokens;
    this.chargeId = state.chargeId;
    this.#gaps = state.gaps;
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
    this.cell.save(state, this.#weight());
  }

  refund(amount: number, correction: Correction): void {
    if (correction.refundMs !== undefined && this.chargeId < RESERVED_IDS_BELOW) {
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
    return this.chargeId < RESERVED_IDS_BELOW ? Math.max(room, Math.min(capacity, MAX_USED - this.used)) : room;
  }

  canReserve(cost: number, delayMs: number): boolean {
    return this.#usageBeforeSlot(delayMs)[0] + cost <= MAX_USED;
  }

  /** Prepares the bucket to be charged for a slot `delayMs` from now, and gives its padding. See lua/limiter/reserve.lua. */
  reserve(delayMs: number): number {
    const [used, credit] = this.#usageBeforeSlot(delayMs);
    const padding = (used - this.used) * this.rule.windowMs - (credit - this.#credit);
    [this.used, this.#credit] = [used, credit];
    this.chargeId = RESERVED_IDS_BELOW + newChargeId();
    return padding;
  }

  /** See lua/limiter/gaps.lua. */
  #refundReserved({ at, resetMs, chargeId, replacedId = chargeId }: Correction, refundMs: number): void {
    if (at + resetMs <= this.now) return;
    const gap = { lastId: chargeId, priorId: replacedId, start: at + resetMs - refundMs, ms: refundMs };
    this.#gaps ??= new Gaps();
    this.#gaps.join(gap, this.now);
    if (gap.lastId !== this.chargeId) {
      this.#gaps.add(gap);
      this.cell.save({ ...(this.cell.state as Bucket), gaps: this.#gaps }, this.#weight());
      return;
    }
    const { limit, windowMs } = this.rule;
    const credit = this.#credit + Math.round((gap.ms - Math.max(0, this.now - gap.start)) * limit);
    this.chargeId = gap.priorId;
    this.#credit = credit % windowMs;
    this.charge(-Math.min(Math.round((credit - this.#credit) / windowMs), this.used));
  }

  #weight(): number {
    return this.#gaps ? 5 + 2 * this.#gaps.size : 1;
  }

  #usageBeforeSlot(delayMs: number): [used: number, credit: number] {
    if (this.resetMs() >= delayMs) return [this.used, this.#credit];
    const { limit, windowMs } = this.rule;
    const [tokens, part] = muldiv(this.now + delayMs - this.#at, limit, 0, windowMs);
    return part === 0 ? [tokens, 0] : [tokens + 1, windowMs - part];
  }

  #refilledSince(at: number, credit: number): [number, number] {
    return muldiv(Math.min(Math.max(0, this.now - at), MAX_REFILL_MS), this.rule.limit, credit, this.rule.windowMs);
  }
}
