import { setImmediate, setTimeout } from 'node:timers';

interface Watched {
  /** When the wait for the next reply began, or `undefined` if none is awaited. */
  waitingSince(): number | undefined;
  onSilence(): void;
  /** Called about once a timeout while replies keep coming. */
  onTick(): void;
}

/** Notices that a node has been silent for `timeoutMs`, with one timer for all calls. */
export class Watchdog {
  #armed = false;
  /** The wait that has already been extended for a stall. */
  #excused: number | undefined;

  constructor(
    private readonly timeoutMs: number,
    private readonly watched: Watched,
  ) {}

  arm(delayMs = this.timeoutMs): void {
    if (this.#armed) return;
    this.#armed = true;
    const dueAt = performance.now() + delayMs;
    // Timers run before sockets are read. Judging from an immediate lets replies that have arrived count.
    setTimeout(() => setImmediate(() => this.#judge(dueAt)), Math.ceil(delayMs)).unref();
  }

  #judge(dueAt: number): void {
    this.#armed = false;
    const since = this.watched.waitingSince();
    if (since === undefined) return;
    const now = performance.now();
    if (now - since < this.timeoutMs) {
      // A wait may begin far ahead, and the next one, which shares this timer, at once.
      this.arm(Math.min(since - now, 0) + this.timeoutMs);
      this.watched.onTick();
    } else if (now - dueAt > this.timeoutMs / 4 && this.#excused !== since) {
      // This process was stalled, perhaps before its write left: Redis has not had its chance yet.
      this.#excused = since;
      this.arm(this.timeoutMs / 2);
    } else {
      this.watched.onSilence();
    }
  }
}
