/** A node's clock, as far as its replies reveal it. Estimates err early, which only makes deadlines stricter. */
export class RedisClock {
  #offsetMs: number | undefined;

  /** A script read `redisNow` at some moment between two readings of `performance.now()`. */
  observe(redisNow: number, sentAt: number, receivedAt: number): void {
    const lowest = redisNow - receivedAt;
    const highest = redisNow + 1 - sentAt;
    // A reply read late says little, so the estimate stands unless this reply rules it out.
    if (this.#offsetMs === undefined || this.#offsetMs < lowest || this.#offsetMs > highest) this.#offsetMs = lowest;
  }

  get known(): boolean {
    return this.#offsetMs !== undefined;
  }

  /** Redis's time at a reading of `performance.now()`. Before any reply it is 0, a deadline that has passed. */
  at(localMs: number): number {
    return this.#offsetMs === undefined ? 0 : Math.floor(localMs + this.#offsetMs);
  }

  /** The next connection may lead to another machine. */
  forget(): void {
    this.#offsetMs = undefined;
  }
}
