import { LRUCache } from 'lru-cache';
import { performance } from '../core/timers.js';
import type { Runtime } from '../fleet/runtime.js';
import { SharedPolicy } from '../fleet/shared-policy.js';
import { AdaptiveCap } from './adaptive/adaptive-cap.js';
import { BulkheadHandle } from './bulkhead.js';
import { BusyReporter } from './busy-reports.js';
import type { Occupancy } from './local.js';
import { type BulkheadPolicy, bulkheadKind } from './options.js';
import { Semaphore, type SemaphoreHost } from './semaphore.js';
import type { Bulkhead, BulkheadOptions } from './types.js';

/** Past this many, a subject's local cap starts afresh. Redis's is not affected. */
const MAX_ADAPTIVE_CAPS = 20_000;
/** Past this many, an outage finds the replica knowing nothing of the subject that it used longest ago. */
const MAX_OCCUPANCIES = 10_000;

/** A long key counts as several. */
const sizeCalculation = (_: unknown, key: string): number => 1 + (key.length >> 8);

/** The bulkheads of one client, and their semaphores. */
export class Bulkheads implements SemaphoreHost {
  /**
   * By key. Only those with calls in them, or releases to deliver, so idle subjects cost nothing. Not a `Map`: under
   * this much turnover its discarded tables keep every entry alive until a full garbage collection.
   */
  #semaphores: Record<string, Semaphore> = Object.create(null);
  readonly #adaptiveCaps = new LRUCache<string, AdaptiveCap>({
    maxSize: MAX_ADAPTIVE_CAPS,
    sizeCalculation,
  });
  /** Of forgotten semaphores in which other replicas held permits. */
  readonly #occupancies = new LRUCache<string, Occupancy>({ maxSize: MAX_OCCUPANCIES, sizeCalculation });
  readonly polling = new Set<Semaphore>();
  #downAt = -Infinity;
  #pending = 0;
  #serial = 0;
  #closed = false;

  constructor(private readonly runtime: Runtime) {
    const refreshAll = (): void => {
      for (const semaphore of Object.values(this.#semaphores)) semaphore.refresh();
    };
    runtime.store?.on('down', () => {
      this.#downAt = performance.now();
    });
    runtime.store?.on('up', refreshAll).on('down', refreshAll).on('subscribed', refreshAll);
    runtime.messages.on('permits', ({ key, ids }) => this.#semaphores[key]?.wake(ids));
    runtime.registry.on('patched', (policy) => {
      for (const semaphore of Object.values(this.#semaphores)) if (semaphore.policy === policy) semaphore.refresh();
    });
    const { store, heartbeat } = runtime;
    if (store) heartbeat?.addReporter(new BusyReporter({ runtime, store }, () => Object.values(this.#semaphores)));
  }

  /** Callers with no answer yet, beyond those that the store counts. */
  get pending(): number {
    return this.#pending;
  }

  get downAt(): number {
    return this.#downAt;
  }

  declare(name: string, options: BulkheadOptions): Bulkhead {
    const policy = new SharedPolicy(this.runtime, bulkheadKind, name, options);
    return this.runtime.registry.declare(policy, () => new BulkheadHandle(this, policy));
  }

  semaphoreOf(policy: BulkheadPolicy, subject: string | undefined, key: string): Semaphore {
    const store = this.#closed ? undefined : this.runtime.store;
    this.#semaphores[key] ??= new Semaphore(this, policy, subject, key, store, this.#occupancies.peek(key));
    return this.#semaphores[key];
  }

  adaptiveCapOf(policy: BulkheadPolicy, key: string): AdaptiveCap {
    const cap = this.#adaptiveCaps.get(key) ?? new AdaptiveCap(policy);
    this.#adaptiveCaps.set(key, cap);
    return cap;
  }

  newPermitId(): string {
    return `${this.runtime.id}-${++this.#serial}`;
  }

  addPending(change: number): void {
    this.#pending += change;
  }

  onIdle(semaphore: Semaphore): void {
    const { key, occupancy } = semaphore;
    if (this.#semaphores[key] !== semaphore) return;
    delete this.#semaphores[key];
    if (occupancy) this.#occupancies.set(key, occupancy);
    else this.#occupancies.delete(key);
  }

  /** Resolves once Redis has the releases so far, or has failed to answer. */
  async flush(): Promise<void> {
    await Promise.all(Object.values(this.#semaphores).map((semaphore) => semaphore.flush()));
  }

  /** Refuses the waiters and releases every permit. Later calls are decided as if Redis were down. */
  async close(): Promise<void> {
    const semaphores = Object.values(this.#semaphores);
    this.#closed = true;
    this.#semaphores = Object.create(null);
    await Promise.all(semaphores.map((semaphore) => semaphore.close()));
  }
}
