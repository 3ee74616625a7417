// Counts calls by subject in bounded memory, by lossy counting: when the summary is full, its lighter half is forgotten.
// So a new subject costs one insertion, and a heavy one is never forgotten. No count is ever too high.

/** A count is too low by at most the calls counted divided by this. */
const PRECISION = 4096;
const MAX_ENTRIES = 2 * PRECISION;

export interface SubjectCount {
  readonly subject: string;
  /** The calls since the subject entered the summary. */
  count: number;
  /** The most calls that it may have made before that. */
  missed: number;
}

export class HeavyHitters {
  #entries = new Map<string, SubjectCount>();
  /** The subjects with one call since the last halving. Most are never seen again, and so cost no entry. */
  #seenOnce = new Set<string>();
  #calls = 0;
  /** The most calls that a subject outside the summary may have made. */
  #missed = 0;

  get size(): number {
    return this.#entries.size + this.#seenOnce.size;
  }

  /** Returns by how much `size` has changed. */
  add(subject: string): number {
    this.#calls++;
    const entry = this.#entries.get(subject);
    if (entry !== undefined) {
      entry.count++;
      return 0;
    }
    const { size } = this.#seenOnce;
    if (this.#seenOnce.add(subject).size > size) {
      // Forgetting PRECISION subjects costs the others one call of precision. A larger set is far slower to allocate.
      const isFull = this.#seenOnce.size >= PRECISION || this.size >= MAX_ENTRIES;
      return isFull ? 1 - this.halve() : 1;
    }
    // This is the subject's second call.
    this.#seenOnce.delete(subject);
    this.#entries.set(subject, { subject, count: 2, missed: this.#missed });
    return 0;
  }

  /** Forgets at least half of the subjects, the lightest. Returns how many. */
  halve(): number {
    const { size } = this;
    const entries = [...this.#entries.values()];
    // No subject is lighter than those seen once.
    const middle = Math.floor((size - 1) / 2) - this.#seenOnce.size;
    const weights = new Float64Array(entries.map(({ count, missed }) => count + missed));
    const median = middle < 0 ? this.#missed + 1 : (weights.sort()[middle] as number);
    this.#missed = median;
    this.#keep(entries.filter(({ count, missed }) => count + missed > median));
    return size - this.size;
  }

  /** Removes and returns the heaviest subjects. If they do not all fit, those too light to matter stay behind. */
  takeHeaviest(most: number): SubjectCount[] {
    const heaviest = this.#heaviest(most, this.size > most ? this.#calls / PRECISION : 0);
    for (const { subject } of heaviest) {
      this.#entries.delete(subject);
      this.#seenOnce.delete(subject);
    }
    return heaviest;
  }

  /** Starts counting afresh, from the counts of the heaviest subjects. */
  restart(most: number): void {
    const heaviest = this.#heaviest(most, 0);
    this.#keep(heaviest.map((entry) => ({ ...entry, missed: 0 })));
    this.#calls = 0;
    this.#missed = 0;
  }

  #heaviest(most: number, minCount: number): SubjectCount[] {
    const entries = [...this.#entries.values()].filter(({ count }) => count >= minCount);
    entries.sort((a, b) => b.count - a.count);
    for (const subject of minCount <= 1 ? this.#seenOnce : []) {
      if (entries.length >= most) break;
      entries.push({ subject, count: 1, missed: this.#missed });
    }
    return entries.slice(0, most);
  }

  #keep(entries: readonly SubjectCount[]): void {
    this.#entries = new Map();
    this.#seenOnce = new Set();
    for (const entry of entries) this.#entries.set(entry.subject, entry);
  }
}
