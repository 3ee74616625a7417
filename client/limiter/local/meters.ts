// The algorithms, in memory. Each meter does the same arithmetic as its Lua module in lua/limiter, and
// test/limiter/model.test.ts compares the two. The token bucket, which has reservations too, is in bucket.ts.
import { boundsAround, type Calendar } from '../calendar.js';
import type { Correction } from '../request.js';
import type { ResolvedRule } from '../rules.js';
import type { KnownUsage } from './usage-table.js';

/** As in lua/limiter/sliding-log.lua: a refund is dropped if it would rewrite more entries than this. */
const MAX_REWRITE = 1000;
/** A reply does not show a log's entries, so its usage is taken to be spread evenly over this many. */
const RESTORED_ENTRIES = 16;

/**
 * One rule's usage for one subject, as of one moment. A meter is made for one call, from the state in a cell.
 * Each class also has `restore`, which fills an empty cell with the usage that Redis last showed.
 */
export interface Meter {
  readonly used: number;
  /** Lets a refund find the charge. */
  readonly chargeId: number;
  /** The clock has stepped far back, and the state must be written again. */
  readonly rebased: boolean;
  /** The time until `excess` units have come back. */
  waitMs(excess: number): number;
  /** The time until all of them have. */
  resetMs(): number;
  /** See `RuleResult`. */
  detailMs?(): number | undefined;
  /** How much an overrun may add, if not up to twice the capacity. */
  roomForDebt?(): number;
  charge(cost: number): void;
  refund(amount: number, correction: Correction): void;
}

/** Where a meter keeps its state between calls. `size` is a rough count of its small objects. */
export interface Cell<State> {
  readonly state: State | undefined;
  save(state: State, size?: number): void;
}

let lastChargeId = 0;

/** Negative, so that it never matches the id of a charge made in Redis. */
export const newChargeId = (): number => --lastChargeId;

export const steppedFarBack = (stamp: number, rule: ResolvedRule, now: number): boolean => stamp > now + rule.windowMs;

/** When a known window began, or a known log had its newest entry. */
const countedFrom = ({ at, resetMs }: KnownUsage, rule: ResolvedRule): number =>
  Math.min(at + resetMs - rule.windowMs, at);

interface Window {
  start: number;
  end: number;
  used: number;
  chargeId: number;
}

/** A fixed window, or a period of a calendar quota. */
export class WindowMeter implements Meter {
  used = 0;
  chargeId: number = newChargeId();
  rebased = false;
  #start = 0;
  #end = 0;

  constructor(
    private readonly cell: Cell<Window>,
    private readonly rule: ResolvedRule,
    private readonly now: number,
  ) {
    if (rule.calendar) this.#openPeriod(rule.calendar, cell.state);
    else this.#openWindow(cell.state);
  }

  static restore(cell: Cell<Window>, rule: ResolvedRule, known: KnownUsage): void {
    const meter = new WindowMeter(cell, rule, rule.calendar ? known.at : countedFrom(known, rule));
    // After a change of zone or anchor day, a quota's period is not the calendar's.
    const end = known.at + known.resetMs;
    if (rule.calendar) meter.#setPeriod(end - known.firstReturnMs, end);
    meter.charge(known.used);
  }

  waitMs(): number {
    return this.#end - this.now;
  }

  resetMs(): number {
    return this.used > 0 ? this.waitMs() : 0;
  }

  detailMs(): number | undefined {
    return this.rule.calendar && this.#end - this.#start;
  }

  charge(cost: number): void {
    this.used += cost;
    this.cell.save({ start: this.#start, end: this.#end, used: this.used, chargeId: this.chargeId });
  }

  refund(amount: number, correction: Correction): void {
    if (correction.chargeId === this.chargeId) this.charge(-Math.min(amount, this.used));
  }

  #setPeriod(start: number, end: number): void {
    this.#start = start;
    this.#end = end;
  }

  /** A stored window ends by the rule's present `windowMs`. */
  #openWindow(stored: Window | undefined): void {
    const { rule, now } = this;
    const start = rule.aligned ? now - (now % rule.windowMs) : now;
    this.#setPeriod(start, start + rule.windowMs);
    if (stored && now < stored.start + rule.windowMs) this.#resume(stored, stored.start + rule.windowMs);
  }

  /** A stored period keeps its end, even if the zone or the anchor day has changed. */
  #openPeriod(calendar: Calendar, stored: Window | undefined): void {
    const [, start, end, nextEnd] = boundsAround(calendar, this.now);
    this.#setPeriod(start, end);
    if (stored === undefined) return;
    if (this.now < stored.end) this.#resume(stored, stored.end);
    // After such a change, a remainder of under half a period joins the next period.
    else if (end - stored.end < this.rule.windowMs / 2) this.#setPeriod(stored.end, nextEnd);
  }

  /** If the clock has stepped back by more than a window, the usage moves to the present one. */
  #resume({ start, used, chargeId }: Window, end: number): void {
    this.rebased = start > this.now + (end - start);
    if (!this.rebased) this.#setPeriod(start, end);
    this.used = used;
    this.chargeId = chargeId;
  }
}

interface LogEntry {
  at: number;
  /** The running total of costs, this one included. */
  total: number;
  cost: number;
  chargeId: number;
}

interface Log {
  entries: LogEntry[];
}

/** The index of the first entry that passes, in a list where all later ones do too. */
function search(entries: readonly LogEntry[], passes: (entry: LogEntry) => boolean): number {
  let low = 0;
  let high = entries.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(entries[middle] as LogEntry)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** A sliding log: one entry for each take. */
export class LogMeter implements Meter {
  used = 0;
  readonly chargeId: number = newChargeId();
  readonly rebased: boolean = false;
  readonly #entries: LogEntry[] = [];
  /** The oldest entry that still counts, and the running total before it. */
  readonly #first: number = 0;
  readonly #base: number = 0;
  readonly #firstAt: number | undefined;

  constructor(
    private readonly cell: Cell<Log>,
    private readonly rule: ResolvedRule,
    private readonly now: number,
  ) {
    const entries = cell.state?.entries ?? [];
    const newest = entries.at(-1);
    if (newest === undefined || newest.at <= now - rule.windowMs) return;
    this.rebased = steppedFarBack(newest.at, rule, now);
    const cutoff = (this.rebased ? newest.at : now) - rule.windowMs;
    const first = search(entries, ({ at }) => at > cutoff);
    const { at, total, cost } = entries[first] as LogEntry;
    this.#firstAt = this.rebased ? now : at;
    this.used = newest.total - total + cost;
    if (this.rebased) {
      this.#entries = [{ at: now, total: this.used, cost: this.used, chargeId: newChargeId() }];
    } else {
      this.#entries = entries;
      this.#first = first;
      this.#base = total - cost;
    }
  }

  static restore(cell: Cell<Log>, rule: ResolvedRule, known: KnownUsage): void {
    const count = Math.min(known.used, RESTORED_ENTRIES);
    const spanMs = Math.max(0, known.resetMs - known.firstReturnMs);
    const totalOf = (entries: number): number => Math.floor((known.used * entries) / count);
    const entries = Array.from({ length: count }, (_, index) => ({
      at: countedFrom(known, rule) - Math.floor((spanMs * (count - 1 - index)) / Math.max(1, count - 1)),
      total: totalOf(index + 1),
      cost: totalOf(index + 1) - totalOf(index),
      chargeId: newChargeId(),
    }));
    cell.save({ entries }, count);
  }

  waitMs(excess: number): number {
    return this.#leftMs(this.#entries[search(this.#entries, ({ total }) => total - this.#base >= excess)]);
  }

  resetMs(): number {
    return this.#leftMs(this.#entries.at(-1));
  }

  detailMs(): number {
    return this.used > 0 ? (this.#firstAt ?? this.now) + this.rule.windowMs - this.now : 0;
  }

  charge(cost: number): void {
    const entries = this.#entries;
    this.used += cost;
    const at = Math.max(this.now, entries.at(-1)?.at ?? 0);
    if (cost > 0) entries.push({ at, total: this.#base + this.used, cost, chargeId: this.chargeId });
    entries.splice(0, this.#first);
    this.cell.save({ entries }, entries.length);
  }

  refund(amount: number, correction: Correction): void {
    const entries = this.#entries;
    const index = entries.findLastIndex(({ chargeId }) => chargeId === correction.chargeId);
    if (index < this.#first) return;
    const entry = entries[index] as LogEntry;
    if (entries.length - search(entries, ({ at }) => at >= entry.at) > MAX_REWRITE) return;
    const refunded = Math.min(amount, entry.cost);
    this.used -= refunded;
    entry.cost -= refunded;
    for (const later of entries.slice(index)) later.total -= refunded;
    if (entry.cost === 0) entries.splice(index, 1);
  }

  #leftMs(entry: LogEntry | undefined): number {
    return entry ? entry.at + this.rule.windowMs - this.now : 0;
  }
}
