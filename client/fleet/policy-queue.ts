// Paces the background calls that a replica makes for its policies, so that they do not hold up applications' calls.

/** How many policies the whole fleet serves from such queues at once, and in one second. */
const FLEET_PAGE_SIZE = 4096;
/** The bounds on one replica's part of that. */
const MIN_PAGE_SIZE = 32;
const MAX_PAGE_SIZE = 512;

/** Policies that wait for a call to Redis. They are served a page at a time. */
export class PolicyQueue<Policy> {
  readonly #urgent = new Set<Policy>();
  /** Served oldest first, and at most a page in a second. */
  readonly #routine = new Set<Policy>();
  #servedThisSecond = 0;

  /** If `serve` throws, its page is served again later. */
  constructor(private readonly serve: (page: Policy[]) => Promise<unknown>) {}

  addUrgent(policy: Policy): void {
    this.#urgent.add(policy);
  }

  add(policy: Policy): void {
    this.#routine.add(policy);
  }

  startSecond(): void {
    this.#servedThisSecond = 0;
  }

  /** Serves every urgent policy, and as many of the others as this second still allows. */
  async run(fleetSize: number): Promise<void> {
    const pageSize = Math.max(MIN_PAGE_SIZE, Math.min(MAX_PAGE_SIZE, Math.floor(FLEET_PAGE_SIZE / fleetSize)));
    while (this.#urgent.size > 0) await this.#servePage(this.#urgent, pageSize);
    const allowed = Math.min(this.#routine.size, pageSize - this.#servedThisSecond);
    if (allowed <= 0) return;
    this.#servedThisSecond += allowed;
    await this.#servePage(this.#routine, allowed);
  }

  async #servePage(queue: Set<Policy>, size: number): Promise<void> {
    const page = [...queue].slice(0, size);
    for (const policy of page) {
      this.#urgent.delete(policy);
      this.#routine.delete(policy);
    }
    try {
      await this.serve(page);
    } catch (error) {
      for (const policy of page) queue.add(policy);
      throw error;
    }
  }
}
