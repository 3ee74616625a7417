// Holds the batches of a Cluster slot whose keys are split between two nodes. They wait here, and not in a node's
// backlog, so that other slots are not held up. One at a time is tried, and the rest follow once it is answered.
import { clearInterval, performance, setInterval } from '../core/timers.js';
import { type Batch, SLOTS } from './batch.js';
import { RedisFailure } from './call.js';
import type { Health } from './health.js';

const RETRY_MS = 10;
const MAX_WAIT_MS = 2000;
const STILL_MOVING = `its Cluster slot has been moving for ${MAX_WAIT_MS} ms`;

/** The batches of one script that wait for one slot. */
interface Held {
  batches: Batch[];
  /** The one that has been sent, to learn whether the slot is ready. */
  trial: Batch | undefined;
  refusedAt: number;
}

export class MovingSlots {
  #calls = 0;
  readonly #held = new Map<number, Held>();
  /** When each batch's wait began. Its `since` starts again when it is sent, as this wait is no node's fault. */
  readonly #waitingSince = new WeakMap<Batch, number>();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly health: Health,
    private readonly send: (batches: Batch[]) => void,
  ) {}

  get calls(): number {
    return this.#calls;
  }

  /** Takes a batch that Redis has refused for now. */
  hold(batch: Batch): void {
    const group = groupOf(batch);
    const held = this.#held.get(group) ?? { batches: [], trial: undefined, refusedAt: 0 };
    this.#held.set(group, held);
    held.refusedAt = performance.now();
    this.#add(held, batch);
    this.#timer ??= setInterval(() => this.#retry(), RETRY_MS);
  }

  /** Takes a new batch, if others like it are being held. */
  holdBehind(batch: Batch): boolean {
    const held = this.#held.size > 0 ? this.#held.get(groupOf(batch)) : undefined;
    if (held) this.#add(held, batch);
    return held !== undefined;
  }

  close(failure: RedisFailure): void {
    clearInterval(this.#timer);
    const batches = [...this.#held.values()].flatMap((held) => this.#take(held, Infinity));
    this.#held.clear();
    for (const batch of batches) batch.reject(failure);
  }

  #add(held: Held, batch: Batch): void {
    if (!this.#waitingSince.has(batch)) this.#waitingSince.set(batch, batch.since);
    this.#calls += batch.calls.length;
    if (batch === held.trial) {
      held.trial = undefined;
      held.batches.unshift(batch);
    } else {
      held.batches.push(batch);
    }
  }

  #take(held: Held, count: number): Batch[] {
    const batches = held.batches.splice(0, count);
    for (const batch of batches) {
      this.#calls -= batch.calls.length;
      batch.since = performance.now();
    }
    return batches;
  }

  #retry(): void {
    const cutoff = performance.now() - MAX_WAIT_MS;
    for (const [group, held] of [...this.#held]) {
      const isStale = held.refusedAt < cutoff && held.batches.length === 0;
      if (held.trial?.answered || isStale) {
        this.#held.delete(group);
        this.send(this.#take(held, Infinity));
        continue;
      }
      this.#expire(held, cutoff);
      if (held.trial !== undefined || held.batches.length === 0) continue;
      held.trial = held.batches[0];
      this.send(this.#take(held, 1));
    }
    if (this.#held.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #expire(held: Held, cutoff: number): void {
    const isExpired = (batch: Batch): boolean => (this.#waitingSince.get(batch) as number) < cutoff;
    const expired = held.batches.filter(isExpired);
    if (expired.length === 0) return;
    held.batches = held.batches.filter((batch) => !isExpired(batch));
    for (const batch of expired) this.#calls -= batch.calls.length;
    this.health.reportCallError(STILL_MOVING);
    const failure = new RedisFailure(STILL_MOVING, false);
    for (const batch of expired) batch.reject(failure);
  }
}

/** Batches of one script and slot must stay in order. */
const groupOf = ({ script, slot }: Batch): number => script.id * SLOTS + slot;
