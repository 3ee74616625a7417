// A node's clock, as far as its replies reveal it. Estimates err early, which only makes deadlines stricter.

export class RedisClock {
  /** The least and the most that Redis's time can be ahead of `performance.now()`. They cross while nothing is known. */
  #lowestMs = Infinity;
  #highestMs = -Infinity;

  /** A script read `redisNow` at some moment between two readings of `performance.now()`. */
  observe(redisNow: number, sentAt: number, receivedAt: number): void {
    const lowest = redisNow - receivedAt;
    const highest = redisNow + 1 - sentAt;
    // A reply read late says little, so the bounds stand unless this reply rules them out.
    const agrees = lowest <= this.#highestMs && highest >= this.#lowestMs;
    this.#lowestMs = agrees ? Math.max(lowest, this.#lowestMs) : lowest;
    this.#highestMs = agrees ? Math.min(highest, this.#highestMs) : highest;
  }

  get known(): boolean {
    return this.#lowestMs !== Infinity;
  }

  /** How early an estimate may be. */
  get doubtMs(): number {
    return this.known ? this.#highestMs - this.#lowestMs : 0;
  }

  /** Redis's time at a reading of `performance.now()`. Before any reply it is 0, a deadline that has passed. */
  at(localMs: number): number {
    return this.known ? Math.floor(localMs + this.#lowestMs) : 0;
  }

  /** The next connection may lead to another machine. */
  forget(): void {
    this.#lowestMs = Infinity;
    this.#highestMs = -Infinity;
  }
}
