import { RedisFailure } from '../redis/call.js';
import { isForeignValue } from '../redis/errors.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import type { FleetKeys } from './keys.js';
import type { Registration } from './registration.js';
import type { Registry } from './registry.js';

/** How long a policy stays listed after the last replica that declared it has gone. */
export const POLICY_TTL_MS = 24 * 3_600_000;
/** What the whole fleet puts in front of applications' own calls at once, and refreshes in a second. */
const FLEET_ROUND = 4096;
/** The bounds on one replica's part of that. */
const [MIN_ROUND, MAX_ROUND] = [32, 512];
/** Registered again each second, in turn, which renews TTLs and repairs lost keys. */
const POLICIES_RENEWED = 16;
/** After an outage the fleet rejoins one by one. Until all have had time to, a lower head count is not believed. */
const REJOIN_MS = 5000;

/** Keeps Redis's record of this replica's policies current: declarations and counts out, head counts back. */
export class Registrar {
  readonly #unregistered = new Set<Registration>();
  /** Registered, with counts to hand in or a head count to refresh. Served oldest first. */
  readonly #due = new Set<Registration>();
  #fleetSize = 1;
  /** Since the last tick. Any replica's declaration makes every policy due everywhere, however often that happens. */
  #refreshed = 0;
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

  shareWith(fleetSize: number): void {
    this.#fleetSize = this.#headCount(fleetSize, this.#fleetSize);
  }

  /** Called once a second, and before leaving. */
  tick(): void {
    const { registrations } = this.registry;
    this.#refreshed = 0;
    for (let i = 0; i < Math.min(POLICIES_RENEWED, registrations.length); i++) {
      this.#renewNext = (this.#renewNext + 1) % registrations.length;
      this.#due.add(registrations[this.#renewNext] as Registration);
    }
  }

  /** Registers everything new, and as much of what is due as this second allows, or all of it if `everything`. */
  async run(everything: boolean): Promise<void> {
    for (const registration of this.registry.registrations) if (registration.hasCounts) this.#due.add(registration);
    const size = Math.max(MIN_ROUND, Math.min(MAX_ROUND, Math.floor(FLEET_ROUND / this.#fleetSize)));
    while (this.#unregistered.size > 0) await this.#round(this.#unregistered, size);
    while (everything && this.#due.size > 0) await this.#round(this.#due, size);
    const allowed = Math.max(0, Math.min(this.#due.size, size - this.#refreshed));
    this.#refreshed += allowed;
    await this.#round(this.#due, allowed);
  }

  #headCount(reported: number, earlier: number): number {
    return Math.max(reported, performance.now() - this.#rejoinedAt < REJOIN_MS ? earlier : 1);
  }

  async #round(queue: Set<Registration>, size: number): Promise<void> {
    const round = [...queue].slice(0, size);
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
      registration.replicas = this.#headCount(declarers as number, registration.replicas);
    } catch (error) {
      // The store has warned of it, and it must not hold up the other policies.
      if (error instanceof RedisFailure && isForeignValue(error.message)) return;
      queue.add(registration);
      // Counts that may have arrived are dropped rather than risk counting them twice.
      if (!(error instanceof RedisFailure && error.mayHaveRun)) registration.restoreCounts(counts);
      throw error;
    }
  }
}
