const HISTORY_MS = 5 * 60_000;
/** Replicas flush their counters once a second, so a rate over less time than this would jitter. */
const SMOOTHING_MS = 5000;
const MIN_SPACING_MS = 1000;

type Counters = Record<string, number>;

/** Calls a second by counter, averaged from `since` to `at`. */
export interface Rates {
  since: number;
  at: number;
  perSecond: Counters;
  /** Figures that are not totals, such as a cap, as they stood at `at`. */
  levels: Counters;
}

/** One policy's recent traffic, from the differences between readings of the fleet's running totals. */
export class Traffic {
  /** Oldest first. */
  rates: Rates[] = [];
  #readings: { at: number; totals: Counters }[] = [];

  add(at: number, totals: Counters, levels: Counters = {}): void {
    const last = this.#readings.at(-1);
    if (last && Math.abs(at - last.at) < MIN_SPACING_MS) return;
    // Totals fall when Redis loses its data, and no difference across that, or across a clock's step, is a rate.
    if (last && (at < last.at || Object.entries(last.totals).some(([name, total]) => (totals[name] ?? 0) < total))) {
      this.#readings = [];
      this.rates = [];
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
    this.rates.push({ since: base.at, at, perSecond: Object.fromEntries(perSecond), levels });
    while (at - (this.rates[0]?.at ?? at) > HISTORY_MS) this.rates.shift();
  }

  get latest(): Rates | undefined {
    return this.rates.at(-1);
  }

  /** The latest rate of these counters together; `undefined` until there have been two readings. */
  rate(...counters: string[]): number | undefined {
    return this.latest && sumOf(this.latest, counters);
  }
}

export function sumOf({ perSecond }: Rates, counters: readonly string[]): number {
  return counters.reduce((sum, name) => sum + (perSecond[name] ?? 0), 0);
}
