import { MAX_DURATION_MS } from '../../core/validate.js';
import type { Receipt } from '../outcome.js';
import type { PlannedRule } from '../plan.js';
import { type Cell, type Meter, newMark, steppedFarBack } from './meter.js';

const MAX_REFILL_MS = 2 * MAX_DURATION_MS;

interface Bucket {
  at: number;
  used: number;
  credit: number;
  windowMs: number;
  mark: number;
}

/** Quotient and remainder of (a * b + c) / d, for a sum that is not negative. */
function muldiv(a: number, b: number, c: number, d: number): [number, number] {
  const sum = BigInt(a) * BigInt(b) + BigInt(c);
  return [Number(sum / BigInt(d)), Number(sum % BigInt(d))];
}

export class BucketMeter implements Meter {
  used = 0;
  readonly mark: number = newMark();
  readonly rebased: boolean = false;
  readonly #at: number;
  readonly #credit: number = 0;

  constructor(
    private readonly cell: Cell<Bucket>,
    private readonly rule: PlannedRule,
    private readonly now: number,
    settling: boolean,
  ) {
    this.#at = now;
    const { state } = cell;
    if (state === undefined) return;
    const used = settling ? state.used : Math.min(state.used, 2 * rule.capacity);
    const [tokens, credit] = this.#refilledSince(state.at, state.windowMs === rule.windowMs ? state.credit : 0);
    if (tokens >= used) return;
    this.rebased = steppedFarBack(state.at, rule, now);
    this.#at = this.rebased ? now : Math.max(now, state.at);
    this.#credit = credit;
    this.used = used - tokens;
    this.mark = state.mark;
  }

  waitMs(tokens: number): number {
    const { windowMs, limit } = this.rule;
    const [ms] = muldiv(windowMs, tokens, limit - 1 - this.#credit, limit);
    return this.#at - this.now + Math.min(ms, MAX_REFILL_MS);
  }

  resetMs(): number {
    return this.used > 0 ? this.waitMs(this.used) : 0;
  }

  charge(cost: number): void {
    this.used += cost;
    const { used, mark, rule } = this;
    this.cell.save({ at: this.#at, used, credit: this.#credit, windowMs: rule.windowMs, mark });
  }

  refund(amount: number, receipt: Receipt): void {
    if (receipt.mark !== this.mark) return;
    const refunded = Math.min(amount, receipt.used - this.#refilledSince(receipt.at, 0)[0], this.used);
    if (refunded > 0) this.charge(-refunded);
  }

  #refilledSince(at: number, credit: number): [number, number] {
    return muldiv(Math.min(Math.max(0, this.now - at), MAX_REFILL_MS), this.rule.limit, credit, this.rule.windowMs);
  }
}
