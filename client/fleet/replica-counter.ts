import { performance } from '../core/timers.js';
import { PolicyQueue } from './policy-queue.js';
import type { Registrar } from './registrar.js';
import type { Registration, Registry } from './registry.js';
import type { FleetScripts, FleetStatus, ReplicaCount } from './script.js';

/** After an outage the fleet rejoins one by one. Until all have had time to, a lower count is not believed. */
const REJOIN_MS = 5000;

/** Learns how many replicas declare each policy, which sets this replica's share of it while Redis is down. */
export class ReplicaCounter {
  readonly #queue = new PolicyQueue((page) => this.#count(page));
  #fleetSize = 1;
  #membership = -1;
  #rejoinedAt = -Infinity;

  constructor(
    private readonly scripts: FleetScripts,
    private readonly registry: Registry,
    private readonly registrar: Registrar,
  ) {}

  get fleetSize(): number {
    return this.#fleetSize;
  }

  /** The policy has no count yet. */
  add(registration: Registration): void {
    this.#queue.addUrgent(registration);
  }

  /** Redis had forgotten this replica, and may have forgotten others. */
  rejoined(): void {
    this.#rejoinedAt = performance.now();
    this.#membership = -1;
  }

  /** Nothing is counted while the fleet stays as it is. */
  observe({ membership, fleetSize }: FleetStatus): void {
    this.#fleetSize = this.#believed(fleetSize, this.#fleetSize);
    if (membership === this.#membership) return;
    this.#membership = membership;
    for (const registration of this.registry.registrations) this.#queue.add(registration);
  }

  startSecond(): void {
    this.#queue.startSecond();
  }

  run(): Promise<void> {
    return this.#queue.run(this.#fleetSize);
  }

  /** Counting removes the declarations of replicas that have gone, so the last to leave is the last known. */
  countAll(): Promise<void> {
    for (const registration of this.registry.registrations) this.add(registration);
    return this.run();
  }

  async #count(page: Registration[]): Promise<void> {
    const counts = await this.scripts.countReplicas(page.map(({ id }) => id));
    for (const [index, registration] of page.entries()) {
      const { replicas, exact } = counts[index] as ReplicaCount;
      // So large a fall may mean that Redis has lost the policy's declarations, this replica's among them.
      if (replicas < registration.replicas / 2) this.registrar.add(registration);
      registration.setReplicas(this.#believed(replicas, registration.replicas));
      if (!exact || registration.replicas > Math.max(replicas, 1)) this.#queue.add(registration);
    }
  }

  #believed(reported: number, earlier: number): number {
    return Math.max(reported, performance.now() - this.#rejoinedAt < REJOIN_MS ? earlier : 1);
  }
}
