// Calls a second: now, from the running totals, and over time, from the traffic that Redis keeps.
import type { Traffic } from '../../../admin/schemas.js';
import type { RecentCalls } from '../../../describe/status.js';

/** Replicas flush their counters once a second, so a rate over less time than this would jitter. */
const SMOOTHING_MS = 5000;
const MIN_SPACING_MS = 1000;

type Counters = Record<string, number>;

/** A policy's present rates, from the differences between readings of the fleet's running totals. */
export class RateMeter {
  /** `undefined` until there have been two readings. */
  latest: RecentCalls | undefined;
  #readings: { at: number; totals: Counters }[] = [];

  add(at: number, totals: Counters): void {
    const last = this.#readings.at(-1);
    if (last && Math.abs(at - last.at) < MIN_SPACING_MS) return;
    // Totals fall when Redis loses its data, and no difference across that, or across a clock's step, is a rate.
    if (last && (at < last.at || Object.entries(last.totals).some(([name, total]) => (totals[name] ?? 0) < total))) {
      this.#readings = [];
      this.latest = undefined;
    }
    while (at - (this.#readings[1]?.at ?? at) >= SMOOTHING_MS) this.#readings.shift();
    const [base] = this.#readings;
    this.#readings.push({ at, totals });
    if (!base) return;

    const seconds = (at - base.at) / 1000;
    const perSecond = Object.entries(totals).map(([name, total]) => [
      name,
      (total - (base.totals[name] ?? 0)) / seconds,
    ]);
    this.latest = { since: base.at, perSecond: Object.fromEntries(perSecond) };
  }

  rate(counter: string): number | undefined {
    return this.latest && (this.latest.perSecond[counter] ?? 0);
  }
}

/** A point of a chart. A figure that is missing is 0. */
export interface Point {
  at: number;
  values: Counters;
}

/** Calls a second in every step. The step in progress is left out until it is long enough to have a rate. */
export function ratesOf({ from, to, stepMs, steps }: Traffic): Point[] {
  const countsAt = new Map(steps.map(({ at, counts }) => [at, counts]));
  const points: Point[] = [];
  for (let at = from; at + SMOOTHING_MS <= to; at += stepMs) {
    const seconds = Math.min(stepMs, to - at) / 1000;
    const rates = Object.entries(countsAt.get(at) ?? {}).map(([counter, calls]) => [counter, calls / seconds]);
    points.push({ at, values: Object.fromEntries(rates) });
  }
  return points;
}
