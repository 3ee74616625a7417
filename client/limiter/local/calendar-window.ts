import { boundsAround, type Calendar } from '../calendar.js';
import type { Correction } from '../request.js';
import type { ResolvedRule } from '../rules.js';
import { type Cell, type Meter, newChargeId } from './meter.js';

interface CalendarWindow {
  start: number;
  end: number;
  used: number;
  chargeId: number;
}

export class CalendarMeter implements Meter {
  used = 0;
  readonly chargeId: number = newChargeId();
  readonly rebased: boolean = false;
  #start: number;
  #end: number;

  constructor(
    private readonly cell: Cell<CalendarWindow>,
    rule: ResolvedRule,
    private readonly now: number,
  ) {
    const [, start, end, nextEnd] = boundsAround(rule.calendar as Calendar, now);
    [this.#start, this.#end] = [start, end];
    const { state } = cell;
    if (state === undefined) return;
    if (now >= state.end) {
      // After a change of zone or anchor day, a remainder under half a period joins the next one.
      if (end - state.end < rule.windowMs / 2) [this.#start, this.#end] = [state.end, nextEnd];
      return;
    }
    this.rebased = state.start > now + (state.end - state.start);
    if (!this.rebased) [this.#start, this.#end] = [state.start, state.end];
    this.used = state.used;
    this.chargeId = state.chargeId;
  }

  setPeriod(period: [start: number, end: number]): void {
    [this.#start, this.#end] = period;
  }

  waitMs(): number {
    return this.#end - this.now;
  }

  resetMs(): number {
    return this.used > 0 ? this.waitMs() : 0;
  }

  detailMs(): number {
    return this.#end - this.#start;
  }

  charge(cost: number): void {
    this.used += cost;
    this.cell.save({ start: this.#start, end: this.#end, used: this.used, chargeId: this.chargeId });
  }

  refund(amount: number, correction: Correction): void {
    if (correction.chargeId === this.chargeId) this.charge(-Math.min(amount, this.used));
  }
}
