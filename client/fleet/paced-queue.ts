// Paces the background calls that a replica makes, so that they do not hold up applications' calls.

/** How many items the whole fleet serves from such queues at once, and in one second. */
const FLEET_PAGE_SIZE = 4096;
/** The bounds on one replica's part of that. */
const MIN_PAGE_SIZE = 32;
const MAX_PAGE_SIZE = 512;

/** Items that wait for a call to Redis, such as policies with counters. They are served a page at a time. */
export class PacedQueue<Item> {
  readonly #urgent = new Set<Item>();
  /** Served oldest first, and at most a page in a second. */
  readonly #routine = new Set<Item>();
  #servedThisSecond = 0;

  /** If `serve` throws, its page is served again later. */
  constructor(private readonly serve: (page: Item[]) => Promise<unknown>) {}

  addUrgent(item: Item): void {
    this.#urgent.add(item);
  }

  add(item: Item): void {
    this.#routine.add(item);
  }

  startSecond(): void {
    this.#servedThisSecond = 0;
  }

  /** Serves every urgent item, and as many of the others as this second still allows. */
  async run(fleetSize: number): Promise<void> {
    const pageSize = Math.max(MIN_PAGE_SIZE, Math.min(MAX_PAGE_SIZE, Math.floor(FLEET_PAGE_SIZE / fleetSize)));
    while (this.#urgent.size > 0) await this.#servePage(this.#urgent, pageSize);
    const allowed = Math.min(this.#routine.size, pageSize - this.#servedThisSecond);
    if (allowed <= 0) return;
    this.#servedThisSecond += allowed;
    await this.#servePage(this.#routine, allowed);
  }

  async #servePage(queue: Set<Item>, size: number): Promise<void> {
    const page = [...queue].slice(0, size);
    for (const item of page) {
      this.#urgent.delete(item);
      this.#routine.delete(item);
    }
    try {
      await this.serve(page);
    } catch (error) {
      for (const item of page) queue.add(item);
      throw error;
    }
  }
}
