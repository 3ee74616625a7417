// Repeats a read, and brings it forward when an event calls for that.
import type { ApiError } from './api.js';

export const POLL_INTERVAL_MS = 2000;
const HIDDEN_INTERVAL_MS = 15_000;
/** However fast events arrive, they start no more than five runs a second. */
const WAKE_GAP_MS = 200;

/** May resolve to the least time to rest afterwards, in milliseconds. */
export type Task = () => Promise<unknown>;

/** Runs a task again and again, never twice at once, so that an old answer cannot replace a newer one. */
export class Poller {
  /** Why the last run failed, if it did. */
  error: ApiError | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #restsUntil = 0;
  #running = false;
  #woken = false;
  #stopped = false;

  constructor(
    private readonly task: Task,
    private readonly onSettled: () => void,
  ) {
    void this.#run();
  }

  /** Brings the next run forward. That run starts after this call. */
  wake(): void {
    this.#woken = true;
    if (!this.#running) this.#schedule(0);
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  #schedule(delayMs: number): void {
    clearTimeout(this.#timer);
    if (this.#stopped) return;
    this.#timer = setTimeout(() => void this.#run(), Math.max(delayMs, this.#restsUntil - performance.now()));
  }

  async #run(): Promise<void> {
    this.#running = true;
    this.#woken = false;
    let restMs: unknown;
    try {
      restMs = await this.task();
      this.error = undefined;
    } catch (error) {
      this.error = error as ApiError;
    }
    this.#running = false;
    this.#restsUntil = performance.now() + Math.max(WAKE_GAP_MS, typeof restMs === 'number' ? restMs : 0);
    const intervalMs = document.hidden ? HIDDEN_INTERVAL_MS : POLL_INTERVAL_MS;
    this.#schedule(this.#woken ? 0 : intervalMs);
    this.onSettled();
  }
}
