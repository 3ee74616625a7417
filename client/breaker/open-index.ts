// Each breaker has an index of its subjects whose circuits are not closed. On Cluster a subject's record is in another
// slot, so the index is written after the transition, by anyone who learns of it. Only the record is the truth.

import { clearTimeout, performance, setTimeout } from '../core/timers.js';
import type { Connected } from '../fleet/runtime.js';
import { RedisFailure } from '../redis/call.js';
import { isForeignValue } from '../redis/errors.js';
import { isPaused } from './record.js';
import * as script from './script.js';

/** A round is repeated only if another transition came in between, and that one is indexed in its turn. */
const MAX_ROUNDS = 5;
/** Past this, a subject is left to other clients, or to its next call. */
const MAX_QUEUED = 100_000;
const PAGE_SIZE = 256;
/** Long enough for a transition's reply and its message to arrive, so that the two cause only one write. */
const GATHER_MS = 10;
const RETRY_MS = 500;
/** No page starts later than this in one drain, so a backlog cannot hold up `flush` or `close`. */
const DRAIN_MS = 500;

/**
 * Makes a subject's entry agree with its record. After changing the index it reads the record again, so that when
 * writers race, whichever writes last leaves the entry true.
 */
export async function reindex({ runtime, store }: Connected, name: string, subject: string): Promise<void> {
  const key = runtime.keys.of('breaker', name, subject);
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const forMs = openForMs(await script.read(store, key));
    if (!(await script.writeIndex({ runtime, store }, name, subject, forMs))) return;
  }
}

/** How long a circuit stays open or half-open if it gets no calls: -1 for ever, and `undefined` if it is closed. */
function openForMs({ record, now, ttlMs }: script.StoredCircuit): number | undefined {
  if (record === undefined || record.state === 'closed') return undefined;
  if (!isPaused(record)) return ttlMs;
  const leftMs = Math.ceil((record.openUntil ?? now) - now);
  return leftMs > 0 ? leftMs : undefined;
}

/** Reindexes subjects in the background, a page at a time, so that no call waits for it. */
export class IndexQueue {
  /** By the subject's key. */
  readonly #queued = new Map<string, { name: string; subject: string }>();
  #draining: Promise<boolean> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #closing = false;

  constructor(private readonly client: Connected) {}

  add(name: string, subject: string): void {
    if (this.#closing || this.#queued.size >= MAX_QUEUED) return;
    this.#queued.set(this.client.runtime.keys.of('breaker', name, subject), { name, subject });
    this.#drainIn(GATHER_MS);
  }

  /** Drains the queue once, and waits for the drains that are under way too. Gives whether time ran out. */
  flush(): Promise<boolean> {
    this.#draining = Promise.all([this.#draining, this.#drain()]).then(([, ranOut]) => ranOut);
    return this.#draining;
  }

  /** What is left is indexed by other clients, or at its next call. */
  async close(): Promise<void> {
    this.#closing = true;
    clearTimeout(this.#timer);
    await this.#draining;
    await this.flush();
  }

  #drainIn(delayMs: number): void {
    if (this.#closing) return;
    this.#timer ??= setTimeout(async () => {
      const ranOut = await this.flush();
      this.#timer = undefined;
      if (this.#queued.size > 0) this.#drainIn(ranOut ? GATHER_MS : RETRY_MS);
    }, delayMs).unref();
  }

  /** Tries each queued subject once, and gives whether time ran out first. One that fails stays queued. */
  async #drain(): Promise<boolean> {
    const { runtime, store } = this.client;
    if (store.isDown(runtime.fleetKeys.meta)) return false;
    const endsAt = performance.now() + DRAIN_MS;
    const due = [...this.#queued].filter(([key]) => !store.isDown(key));
    for (let start = 0; start < due.length; start += PAGE_SIZE) {
      const page = due.slice(start, start + PAGE_SIZE).map(([key, { name, subject }]) => {
        // Another drain may have taken it.
        if (!this.#queued.delete(key)) return undefined;
        return reindex(this.client, name, subject).catch((error) => {
          // A key that something else wrote would fail for ever.
          if (error instanceof RedisFailure && !isForeignValue(error.message)) this.add(name, subject);
        });
      });
      await Promise.all(page);
      if (performance.now() >= endsAt) return true;
    }
    return false;
  }
}
