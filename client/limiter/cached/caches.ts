import { clearInterval, detached, performance, setInterval } from '../../core/timers.js';
import type { Connected } from '../../fleet/runtime.js';
import type { LocalLimiter } from '../local.js';
import type { LimiterPolicy } from '../options.js';
import { type CacheHost, TakeCache } from './cache.js';
import { MAX_AGE_MS } from './reply.js';
import { BlockSync } from './sync.js';

/** Over all limiters. Idle entries soon make room, and until then a new subject's takes are strict. */
const MAX_ENTRIES = 10_000;
/** An entry costs more than a strict take does, so a subject gets one only with this many takes between two ticks. */
const FREQUENT_TAKES = 4;

/** The caches of one client's cached limiters. It bounds their memory, and tells them of operators' changes. */
export class TakeCaches implements CacheHost {
  readonly sync: BlockSync;
  /** By the limiter's name. */
  readonly #caches = new Map<string, TakeCache>();
  /** The takes since the last tick that had no entry. */
  readonly #recentTakes = new Map<string, number>();
  #entries = 0;
  /** Starts with the first cached limiter. */
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(
    private readonly client: Connected,
    local: LocalLimiter,
  ) {
    const { runtime, store } = client;
    this.sync = new BlockSync(runtime, store, local);
    runtime.messages.on('control', ({ name, subject }) => this.#caches.get(name)?.invalidate(subject));
    runtime.messages.on('reset', ({ name, subject, from }) => {
      if (from !== runtime.id) this.#caches.get(name)?.invalidate(subject);
    });
    runtime.registry.on('patched', ({ kind, name }) => {
      if (kind.name === 'limiter') this.#caches.get(name)?.invalidateAll();
    });
  }

  create(policy: LimiterPolicy): TakeCache {
    const cache = new TakeCache(policy, this);
    this.#caches.set(policy.name, cache);
    if (!this.#closed) this.#timer ??= detached(() => setInterval(() => this.#tick(), MAX_AGE_MS).unref());
    return cache;
  }

  isFrequent(key: string): boolean {
    if (this.#recentTakes.size >= MAX_ENTRIES) this.#recentTakes.clear();
    const takes = (this.#recentTakes.get(key) ?? 0) + 1;
    this.#recentTakes.set(key, takes);
    return takes >= FREQUENT_TAKES;
  }

  addEntry(): boolean {
    if (this.#closed || this.#entries >= MAX_ENTRIES) return false;
    this.#entries++;
    return true;
  }

  removeEntry(): void {
    this.#entries--;
  }

  flush(): Promise<void> {
    for (const cache of this.#caches.values()) cache.invalidateAll();
    return this.sync.drain();
  }

  /** From now on, nothing is taken in advance. */
  close(): void {
    this.#closed = true;
    clearInterval(this.#timer);
  }

  #tick(): void {
    // A patch whose message is lost would otherwise wait for the heartbeat.
    void this.client.runtime.heartbeat?.checkPatches();
    this.#recentTakes.clear();
    const nowMs = performance.now();
    for (const cache of this.#caches.values()) cache.removeIdle(nowMs);
  }
}
