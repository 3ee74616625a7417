// Where last-known.ts keeps usage. Every take that Redis answers writes here, so this is a hash table of numbers with a
// fixed size. A Map of objects would cost a take a fifth of its CPU, in cache misses and garbage collection.
import { randomInt } from 'node:crypto';

/** One rule's usage for one subject or member, as of Redis's last reply. */
export interface KnownUsage {
  /** When Redis decided the call. */
  at: number;
  used: number;
  resetMs: number;
  /** How long until any of it comes back: for a bucket, until its last reserved slot. For a quota, its period's length. */
  firstReturnMs: number;
  /** What this replica and the whole fleet have spent of late: over the last one to two limits' worth. */
  own: number;
  fleet: number;
  /** How many changes by operators this replica had heard of when it made the call. */
  changesHeard: number;
  /** The local meter has not been set from it yet. */
  isNew: boolean;
  /** The part of a unit that has been rounded off the local meter's charges. */
  remainder: number;
}

/** 10 MB in all. A key can be in one of four rows, and a new key takes the place of the oldest of them. */
const ROWS = 2 ** 17;
const CHOICES = 4;
/** The key, and the fields of `KnownUsage`. */
const FIELDS = 10;
const SEEDS = [randomInt(2 ** 32), randomInt(2 ** 32)] as const;

/** A 53-bit hash, which stands for its parts: the table keeps no text. */
export function usageKey(limiter: string, subject: string, member: string | undefined, usageName: string): number {
  let low = SEEDS[0];
  let high = SEEDS[1];
  for (let part = 0; part < 4; part++) {
    const text = part === 0 ? limiter : part === 1 ? subject : part === 2 ? usageName : (member ?? '');
    // The length comes last, so that the parts cannot run together.
    for (let index = 0; index <= text.length; index++) {
      const code = index < text.length ? text.charCodeAt(index) : ~text.length;
      low = Math.imul(low ^ code, 0x9e3779b1);
      high = Math.imul(high ^ code, 0x85ebca6b);
      low ^= low >>> 15;
      high ^= high >>> 13;
    }
  }
  return (high >>> 11) * 2 ** 32 + (low >>> 0);
}

export class UsageTable {
  readonly #cells = new Float64Array(ROWS * FIELDS);

  /** Gives a copy. */
  get(key: number): KnownUsage | undefined {
    const cells = this.#cells;
    const row = this.#rowFor(key);
    if (cells[row] !== key) return undefined;
    return {
      at: cells[row + 1] as number,
      used: cells[row + 2] as number,
      resetMs: cells[row + 3] as number,
      firstReturnMs: cells[row + 4] as number,
      own: cells[row + 5] as number,
      fleet: cells[row + 6] as number,
      changesHeard: cells[row + 7] as number,
      isNew: cells[row + 8] === 1,
      remainder: cells[row + 9] as number,
    };
  }

  set(key: number, usage: KnownUsage): void {
    const cells = this.#cells;
    const row = this.#rowFor(key);
    cells[row] = key;
    cells[row + 1] = usage.at;
    cells[row + 2] = usage.used;
    cells[row + 3] = usage.resetMs;
    cells[row + 4] = usage.firstReturnMs;
    cells[row + 5] = usage.own;
    cells[row + 6] = usage.fleet;
    cells[row + 7] = usage.changesHeard;
    cells[row + 8] = usage.isNew ? 1 : 0;
    cells[row + 9] = usage.remainder;
  }

  delete(key: number): void {
    const row = this.#rowFor(key);
    if (this.#cells[row] === key) this.#cells.fill(0, row, row + FIELDS);
  }

  /** The first cell of the row that has the key, or else of the row that it would take. */
  #rowFor(key: number): number {
    const cells = this.#cells;
    const first = (key & (ROWS - CHOICES)) * FIELDS;
    let oldest = first;
    for (let row = first; row < first + CHOICES * FIELDS; row += FIELDS) {
      if (cells[row] === key) return row;
      if ((cells[row + 1] as number) < (cells[oldest + 1] as number)) oldest = row;
    }
    return oldest;
  }
}
