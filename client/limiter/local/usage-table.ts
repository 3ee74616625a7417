// Every healthy take writes here, so this is a hash table of numbers with a fixed size. A Map of objects would cost a
// take a fifth of its CPU, in cache misses and garbage collection.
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
const [ROWS, CHOICES] = [2 ** 17, 4];
const FIELDS = 8;
const SEEDS = [randomInt(2 ** 32), randomInt(2 ** 32)] as const;

/** A 53-bit hash, which stands for its parts: the table keeps no text. */
export function usageKey(limiter: string, subject: string, member: string | undefined, ruleIndex: number): number {
  let low = SEEDS[0] + ruleIndex;
  let high = SEEDS[1] + ruleIndex;
  for (let part = 0; part < 3; part++) {
    const text = part === 0 ? limiter : part === 1 ? subject : (member ?? '');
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
  /** Each row's key and `at`, apart from its other fields so that a search reads one cache line. */
  readonly #heads = new Float64Array(2 * ROWS);
  readonly #fields = new Float64Array(FIELDS * ROWS);

  /** Gives a copy. */
  get(key: number): KnownUsage | undefined {
    const row = this.#rowFor(key);
    if (this.#heads[2 * row] !== key) return undefined;
    const fields = this.#fields;
    const first = FIELDS * row;
    return {
      at: this.#heads[2 * row + 1] as number,
      used: fields[first] as number,
      resetMs: fields[first + 1] as number,
      firstReturnMs: fields[first + 2] as number,
      own: fields[first + 3] as number,
      fleet: fields[first + 4] as number,
      changesHeard: fields[first + 5] as number,
      isNew: fields[first + 6] === 1,
      remainder: fields[first + 7] as number,
    };
  }

  set(key: number, usage: KnownUsage): void {
    const row = this.#rowFor(key);
    this.#heads[2 * row] = key;
    this.#heads[2 * row + 1] = usage.at;
    const fields = this.#fields;
    const first = FIELDS * row;
    fields[first] = usage.used;
    fields[first + 1] = usage.resetMs;
    fields[first + 2] = usage.firstReturnMs;
    fields[first + 3] = usage.own;
    fields[first + 4] = usage.fleet;
    fields[first + 5] = usage.changesHeard;
    fields[first + 6] = usage.isNew ? 1 : 0;
    fields[first + 7] = usage.remainder;
  }

  delete(key: number): void {
    const row = this.#rowFor(key);
    if (this.#heads[2 * row] === key) this.#heads.fill(0, 2 * row, 2 * row + 2);
  }

  /** The row that has the key, or else the one that it would take. */
  #rowFor(key: number): number {
    const heads = this.#heads;
    const first = key & (ROWS - CHOICES);
    let oldest = first;
    for (let row = first; row < first + CHOICES; row++) {
      if (heads[2 * row] === key) return row;
      if ((heads[2 * row + 1] as number) < (heads[2 * oldest + 1] as number)) oldest = row;
    }
    return oldest;
  }
}
