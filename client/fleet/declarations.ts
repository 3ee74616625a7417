// Keeps Redis told of the policies that this replica declares, and learns how many other replicas declare each.
// That number sets this replica's share of a policy while Redis is down.
import { performance } from '../core/timers.js';
import { RedisFailure } from '../redis/call.js';
import { isForeignValue } from '../redis/errors.js';
import { PacedQueue } from './paced-queue.js';
import type { Registration } from './registry.js';
import {
  countReplicas,
  type FleetLink,
  type FleetStatus,
  type ReplicaCount,
  registerPolicy,
  SMALL_FLEET,
} from './script.js';

/** Idle policies are registered again in turn, this many at a time. That renews their TTLs and repairs lost keys. */
const POLICIES_RENEWED = 16;
/** A small fleet renews each second. At this slower pace, 10,000 policies take 10 hours, and their keys live for 24. */
const LARGE_FLEET_RENEWAL_SECONDS = 60;
/** After an outage, replicas rejoin one by one. For this long, a lower count of them is not believed. */
const REJOIN_MS = 5000;

export class Declarations {
  /** How many replicas are live, whatever they declare. */
  fleetSize = 1;

  /** Policies whose declaration or counters are to be sent. */
  readonly #toRegister = new PacedQueue<Registration>((page) => Promise.all(page.map((each) => this.#register(each))));
  /** Policies whose replicas are to be counted. */
  readonly #toCount = new PacedQueue<Registration>((page) => this.#count(page));
  /** Starts at random, so that replicas which started together do not renew together. */
  #seconds = Math.floor(Math.random() * LARGE_FLEET_RENEWAL_SECONDS);
  #lastRenewed = 0;
  /** The fleet's membership counter when the policies were last queued for counting. */
  #membership: number | undefined;
  #rejoinedAt = -Infinity;

  /** `registrations` is the registry's own list, which changes as policies are declared. */
  constructor(
    private readonly link: FleetLink,
    private readonly registrations: readonly Registration[],
  ) {}

  /** Takes a policy that has just been declared, redeclared or withdrawn. */
  add(registration: Registration): void {
    this.#toRegister.addUrgent(registration);
    this.#toCount.addUrgent(registration);
  }

  /** Redis may have forgotten this replica and its declarations, and other replicas too. */
  rejoin(): void {
    for (const registration of this.registrations) this.#toRegister.addUrgent(registration);
    this.#rejoinedAt = performance.now();
    this.#membership = undefined;
  }

  /** Takes the answer to a heartbeat. Replicas are counted again only if the fleet has changed. */
  observe({ membership, fleetSize }: FleetStatus): void {
    this.fleetSize = this.#believedCount(fleetSize, this.fleetSize);
    if (membership === this.#membership) return;
    this.#membership = membership;
    for (const registration of this.registrations) this.#toCount.add(registration);
  }

  startSecond(): void {
    this.#toRegister.startSecond();
    this.#toCount.startSecond();
    this.#seconds++;
    if (this.fleetSize <= SMALL_FLEET || this.#seconds % LARGE_FLEET_RENEWAL_SECONDS === 0) this.#renewSome();
  }

  /** Registers and counts every new policy, and as many of the others as this second allows. */
  async sync(): Promise<void> {
    for (const registration of this.registrations) {
      if (registration.hasCounts) this.#toRegister.add(registration);
    }
    await this.#toRegister.run(this.fleetSize);
    await this.#toCount.run(this.fleetSize);
  }

  /** Sends all the counters that are left, however many there are. */
  flush(): Promise<void> {
    for (const registration of this.registrations) {
      if (registration.hasCounts) this.#toRegister.addUrgent(registration);
    }
    return this.#toRegister.run(this.fleetSize);
  }

  /** Counting also removes the declarations of replicas that have gone. A replica does so before it leaves. */
  countAll(): Promise<void> {
    for (const registration of this.registrations) this.#toCount.addUrgent(registration);
    return this.#toCount.run(this.fleetSize);
  }

  #renewSome(): void {
    const { registrations } = this;
    for (let i = 0; i < Math.min(POLICIES_RENEWED, registrations.length); i++) {
      this.#lastRenewed = (this.#lastRenewed + 1) % registrations.length;
      this.#toRegister.add(registrations[this.#lastRenewed] as Registration);
    }
  }

  async #register(registration: Registration): Promise<void> {
    const counts = registration.drainCounts();
    try {
      const { id, isWithdrawn, declaration } = registration;
      await registerPolicy(this.link, id, isWithdrawn ? undefined : declaration, counts);
    } catch (error) {
      // Something else wrote to this policy's key. The store has warned of it, and the other policies must go on.
      if (error instanceof RedisFailure && isForeignValue(error.message)) return;
      // Counts that may have reached Redis are dropped, so that they are never added twice.
      const mayHaveArrived = error instanceof RedisFailure && error.mayHaveRun;
      if (!mayHaveArrived) registration.restoreCounts(counts);
      throw error;
    }
  }

  async #count(page: Registration[]): Promise<void> {
    const policies = page.map(({ id }) => id);
    const counts = await countReplicas(this.link, policies);
    for (const [index, registration] of page.entries()) {
      if (registration.isWithdrawn) continue;
      const { replicas, exact } = counts[index] as ReplicaCount;
      // So large a fall may mean that Redis has lost the policy's declarations, this replica's among them.
      if (replicas < registration.replicas / 2) this.#toRegister.addUrgent(registration);
      registration.replicas = this.#believedCount(replicas, registration.replicas);
      const wasDoubted = registration.replicas > Math.max(replicas, 1);
      if (!exact || wasDoubted) this.#toCount.add(registration);
    }
  }

  #believedCount(reported: number, earlier: number): number {
    const isRejoining = performance.now() - this.#rejoinedAt < REJOIN_MS;
    return Math.max(reported, isRejoining ? earlier : 1);
  }
}
