import { MAX_TIMER_MS } from '../core/validate.js';

/** One timer for many deadlines. It is only ever moved earlier, so it may ring with nothing due. */
export class Alarm {
  #timer: NodeJS.Timeout | undefined;
  #dueAt = Infinity;

  constructor(private readonly onRing: () => void) {}

  /** `dueAt` is on the `performance.now()` clock. */
  set(dueAt: number, keepsProcessAlive: boolean): void {
    if (dueAt < this.#dueAt) {
      this.clear();
      this.#dueAt = dueAt;
      const delayMs = Math.min(Math.max(1, Math.ceil(dueAt - performance.now())), MAX_TIMER_MS);
      this.#timer = setTimeout(() => {
        this.clear();
        this.onRing();
      }, delayMs);
    }
    if (keepsProcessAlive) this.#timer?.ref();
    else this.#timer?.unref();
  }

  clear(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#dueAt = Infinity;
  }
}
