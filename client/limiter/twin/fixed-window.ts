import type { Receipt } from '../outcome.js';
import type { PlannedRule } from '../plan.js';
import { type Cell, type Meter, newMark, steppedFarBack } from './meter.js';

interface Window {
  start: number;
  used: number;
  mark: number;
}

export class WindowMeter implements Meter {
  used = 0;
  readonly mark: number = newMark();
  readonly rebased: boolean = false;
  readonly #start: number;

  constructor(
    private readonly cell: Cell<Window>,
    private readonly rule: PlannedRule,
    private readonly now: number,
  ) {
    this.#start = rule.aligned ? now - (now % rule.windowMs) : now;
    const { state } = cell;
    if (state === undefined || now >= state.start + rule.windowMs) return;
    this.rebased = steppedFarBack(state.start, rule, now);
    if (!this.rebased) this.#start = state.start;
    this.used = state.used;
    this.mark = state.mark;
  }

  waitMs(): number {
    return this.#start + this.rule.windowMs - this.now;
  }

  resetMs(): number {
    return this.used > 0 ? this.waitMs() : 0;
  }

  charge(cost: number): void {
    this.used += cost;
    this.cell.save({ start: this.#start, used: this.used, mark: this.mark });
  }

  refund(amount: number, receipt: Receipt): void {
    if (receipt.mark === this.mark) this.charge(-Math.min(amount, this.used));
  }
}
