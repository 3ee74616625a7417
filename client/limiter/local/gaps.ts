// Slots that were given back from the middle of a bucket's queue. See lua/limiter/gaps.lua.

export interface Gap {
  lastId: number;
  priorId: number;
  start: number;
  ms: number;
}

const MAX_GAPS = 10_000;

export class Gaps {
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
