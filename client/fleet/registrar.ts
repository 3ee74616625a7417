import { RedisFailure } from '../redis/call.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import type { FleetKeys } from './keys.js';
import type { Registration } from './registration.js';
import type { Registry } from './registry.js';

/** How long a policy stays listed after the last replica that declared it has gone. */
export const POLICY_TTL_MS = 24 * 3_600_000;
/** Bounds what one heartbeat puts in front of the application's own calls. */
const POLICIES_PER_ROUND = 512;
/** Registered again on each heartbeat, in turn, which renews TTLs and repairs lost keys. */
const POLICIES_RENEWED = 16;
/** After an outage the fleet rejoins one by one. Until all have had time to, a lower head count is not believed. */
const REJOIN_MS = 5000;

/** Keeps Redis's record of this replica's policies current: declarations and counts out, head counts back. */
export class Registrar {
  readonly #unregistered = new Set<Registration>();
  /** Registered, with counts to hand in or a head count to refresh. Served oldest first. */
  readonly #due = new Set<Registration>();
  #renewNext = 0;
  #rejoinedAt = -Infinity;

  constructor(
    private readonly store: Store,
    private readonly keys: FleetKeys,
    private readonly registry: Registry,
    private readonly replicaId: string,
  ) {}

  add(registration: Registration): void {
    this.#unregistered.add(registration);
  }

  /** Redis has forgotten this replica, and its declarations with it. */
  rejoin(): void {
    this.#rejoinedAt = performance.now();
    for (const registration of this.registry.registrations) this.#unregistered.add(registration);
  }

  recount(): void {
    for (const registration of this.registry.registrations) this.#due.add(registration);
  }

  /** Registers everything new, and one round of what is due, or all of it if `everything`. */
  async run(everything: boolean): Promise<void> {
    const { registrations } = this.registry;
    for (const registration of registrations) if (registration.hasCounts) this.#due.add(registration);
    for (let i = 0; i < Math.min(POLICIES_RENEWED, registrations.length); i++) {
      this.#renewNext = (this.#renewNext + 1) % registrations.length;
      this.#due.add(registrations[this.#renewNext] as Registration);
    }
    while (this.#unregistered.size > 0) await this.#round(this.#unregistered);
    do await this.#round(this.#due);
    while (everything && this.#due.size > 0);
  }

  async #round(queue: Set<Registration>): Promise<void> {
    const round = [...queue].slice(0, POLICIES_PER_ROUND);
    await Promise.all(round.map((registration) => this.#register(registration, queue)));
  }

  async #register(registration: Registration, queue: Set<Registration>): Promise<void> {
    const { keys } = this;
    const { id: policy, declaration } = registration;
    this.#unregistered.delete(registration);
    this.#due.delete(registration);
    const counts = registration.drainCounts();
    try {
      const [declarers] = await this.store.call(
        scripts.fleetRegister,
        [keys.meta, keys.replicas, keys.names, keys.seen, keys.declarations(policy), keys.counters(policy)],
        { id: this.replicaId, policyTtlMs: POLICY_TTL_MS },
        { policy, declaration, counts },
      );
      const floor = performance.now() - this.#rejoinedAt < REJOIN_MS ? registration.replicas : 1;
      registration.replicas = Math.max(declarers as number, floor);
    } catch (error) {
      queue.add(registration);
      // Counts that may have arrived are dropped rather than risk counting them twice.
      if (!(error instanceof RedisFailure && error.mayHaveRun)) registration.restoreCounts(counts);
      throw error;
    }
  }
}
