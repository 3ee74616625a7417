import { RedisFailure } from '../redis/call.js';
import { isForeignValue } from '../redis/errors.js';
import { PolicyQueue } from './policy-queue.js';
import type { Registration, Registry } from './registry.js';
import { type FleetScripts, SMALL_FLEET } from './script.js';

/** Idle policies are registered again in turn, this many at a time, which renews TTLs and repairs lost keys. */
const POLICIES_RENEWED = 16;
/** A small fleet renews each second. At this pace, 10,000 policies take 10 hours, and their keys live for 24. */
const LARGE_FLEET_RENEWAL_SECONDS = 60;

/** Sends this replica's declarations and counts to Redis. */
export class Registrar {
  readonly #queue = new PolicyQueue((page) => Promise.all(page.map((registration) => this.#register(registration))));
  /** Starts at random, so that replicas which started together do not renew together. */
  #seconds = Math.floor(Math.random() * LARGE_FLEET_RENEWAL_SECONDS);
  #lastRenewed = 0;

  constructor(
    private readonly scripts: FleetScripts,
    private readonly registry: Registry,
  ) {}

  /** Redis does not have this declaration, or may not. */
  add(registration: Registration): void {
    this.#queue.addUrgent(registration);
  }

  startSecond(fleetSize: number): void {
    this.#queue.startSecond();
    if (++this.#seconds % LARGE_FLEET_RENEWAL_SECONDS !== 0 && fleetSize > SMALL_FLEET) return;
    const { registrations } = this.registry;
    for (let i = 0; i < Math.min(POLICIES_RENEWED, registrations.length); i++) {
      this.#lastRenewed = (this.#lastRenewed + 1) % registrations.length;
      this.#queue.add(registrations[this.#lastRenewed] as Registration);
    }
  }

  /** Sends every new declaration, and as many counts and renewals as this second allows. */
  run(fleetSize: number): Promise<void> {
    for (const registration of this.registry.registrations) if (registration.hasCounts) this.#queue.add(registration);
    return this.#queue.run(fleetSize);
  }

  /** Sends every count that is left. */
  flush(fleetSize: number): Promise<void> {
    for (const registration of this.registry.registrations) if (registration.hasCounts) this.add(registration);
    return this.#queue.run(fleetSize);
  }

  async #register(registration: Registration): Promise<void> {
    const counts = registration.drainCounts();
    try {
      await this.scripts.register(registration.id, registration.declaration, counts);
    } catch (error) {
      // The store has warned of it, and it must not hold up the other policies.
      if (error instanceof RedisFailure && isForeignValue(error.message)) return;
      // Counts that may have arrived are dropped rather than risk counting them twice.
      if (!(error instanceof RedisFailure && error.mayHaveRun)) registration.restoreCounts(counts);
      throw error;
    }
  }
}
