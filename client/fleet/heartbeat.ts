import { randomUUID } from 'node:crypto';
import { clearInterval, setInterval, setTimeout } from 'node:timers';
import type { Events } from '../core/events.js';
import { checkDurability } from '../redis/durability.js';
import { RedisClock } from '../redis/redis-clock.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import type { FleetKeys } from './keys.js';
import { POLICY_TTL_MS, Registrar } from './registrar.js';
import type { Registry } from './registry.js';

const BEAT_INTERVAL_MS = 1000;
/** A burst of changes elsewhere in the fleet costs this replica one extra beat, not one each. */
const GATHER_MS = 20;
export const REPLICA_TTL_MS = 10_000;

/** What a replica tells operators about itself. */
export interface Profile {
  label: string;
  startedAt: number;
  /** The patch revision it runs. */
  revision: number;
  policies: number;
  /** Ids of the policies whose patch does not fit its declaration. */
  ignoredPatches: string[];
}

export interface HeartbeatHost {
  readonly id: string;
  readonly label: string;
  readonly registry: Registry;
  readonly events: Events;
  readonly fleetKeys: FleetKeys;
  /** The patches are loaded, so decisions may start. */
  onConfigured(): void;
}

/** Keeps this replica in the fleet, and the fleet's patches in this replica. Messages only make it beat sooner. */
export class Heartbeat {
  /** Resolves once Redis knows the policies declared so far, or has failed to answer. */
  registered: Promise<unknown> = Promise.resolve();
  readonly #registrar: Registrar;
  readonly #timer: NodeJS.Timeout;
  /** The beat under way or last finished, and the one that will follow it. */
  #current: Promise<unknown> = Promise.resolve();
  #next: Promise<Error | undefined> | undefined;
  #gathering = false;
  #stopping = false;
  readonly #createdAt = performance.now();
  /** Never forgotten, unlike a connection's: bans and patches must lapse on time during an outage. */
  readonly #clock = new RedisClock();
  #dataId: string | undefined;
  #membership = -1;
  #revision = 0;
  #patchCount = 0;
  #patchesStale = true;

  constructor(
    private readonly store: Store,
    private readonly host: HeartbeatHost,
  ) {
    const { registry, events } = host;
    this.#registrar = new Registrar(store, host.fleetKeys, registry, host.id);
    registry.onDeclare = (registration) => {
      this.#registrar.add(registration);
      this.registered = this.beat();
    };
    store.on('up', () => {
      // After a failover the same revision number may stand for other patches.
      this.#patchesStale = true;
      this.registered = this.beat();
      for (const node of store.topology.primaries()) void checkDurability(node, events);
    });
    store.on('message', ({ type }) => (type === 'fleet' || type === 'config') && this.#beatSoon());
    this.#timer = setInterval(() => {
      this.#registrar.tick();
      void this.beat();
    }, BEAT_INTERVAL_MS).unref();
  }

  /** Redis's time at a reading of `performance.now()`, or this machine's until Redis has answered. */
  timeAt(localMs: number): number {
    return this.#clock.known ? this.#clock.at(localMs) : Math.floor(performance.timeOrigin + localMs);
  }

  /** Waits for a beat that starts after this call, and resolves to why it failed, if it did. */
  beat(): Promise<Error | undefined> {
    if (this.#stopping) return Promise.resolve(new Error('the client is closed'));
    this.#next ??= this.#current.then(() => {
      this.#next = undefined;
      const beat = this.#exchange().then(
        () => undefined,
        (error) => new Error(error?.message),
      );
      this.#current = beat;
      return beat;
    });
    return this.#next;
  }

  /** Hands in the last counts, and leaves the fleet. */
  async stop(): Promise<void> {
    this.#stopping = true;
    clearInterval(this.#timer);
    await (this.#next ?? this.#current);
    if (this.host.registry.registrations.length === 0) return;
    const { meta, replicas, profiles } = this.host.fleetKeys;
    this.#registrar.tick();
    await this.#registrar.run(true);
    await this.store.call(scripts.fleetLeave, [meta, replicas, profiles], 0, this.host.id);
  }

  #beatSoon(): void {
    if (this.#gathering) return;
    this.#gathering = true;
    setTimeout(() => {
      this.#gathering = false;
      void this.beat();
    }, GATHER_MS).unref();
  }

  async #exchange(): Promise<void> {
    this.host.registry.expirePatches();
    const revision = await this.#checkIn();
    if (this.#patchesStale || revision !== this.#revision) {
      const changed = revision !== this.#revision;
      await this.#loadPatches();
      this.#revision = revision;
      // So that operators see at once which revision this replica runs.
      if (changed) await this.#checkIn();
    }
    this.host.onConfigured();
    await this.#registrar.run(false);
  }

  /** Resolves to the fleet's patch revision. */
  async #checkIn(): Promise<number> {
    const { id, fleetKeys: keys, events } = this.host;
    const sentAt = performance.now();
    const [dataId, membership, revision, joined, patchCount, fleetSize, redisNow] = (await this.store.call(
      scripts.fleetBeat,
      [keys.meta, keys.replicas, keys.profiles, keys.names, keys.seen, keys.marks, keys.markExpiry, keys.patches],
      { replicaTtlMs: REPLICA_TTL_MS, policyTtlMs: POLICY_TTL_MS },
      { id, profile: this.#profile(), dataId: randomUUID() },
    )) as [string, number, number, number, number, number, number];
    this.#clock.observe(redisNow, sentAt, performance.now());

    const dataLost = this.#dataId !== undefined && dataId !== this.#dataId;
    if (dataLost) {
      events.warn('REDIS_DATA_LOST', 'Redis has lost its data: holds, patches, overrides, bans and usage are gone');
    }
    // Patches that were evicted or deleted leave the revision as it was.
    if (dataLost || patchCount !== this.#patchCount) this.#patchesStale = true;
    if (dataLost || joined === 1) this.#registrar.rejoin();
    else if (membership !== this.#membership) this.#registrar.recount();
    this.#registrar.shareWith(fleetSize);
    this.#dataId = dataId;
    this.#membership = membership;
    return revision;
  }

  #profile(): string | undefined {
    const { registrations } = this.host.registry;
    if (registrations.length === 0) return undefined;
    const profile: Profile = {
      label: this.host.label,
      startedAt: this.timeAt(this.#createdAt),
      revision: this.#revision,
      policies: registrations.length,
      ignoredPatches: registrations.filter(({ patchIgnored }) => patchIgnored).map(({ id }) => id),
    };
    return JSON.stringify(profile);
  }

  async #loadPatches(): Promise<void> {
    const patches = new Map<string, string>();
    let cursor = '0';
    do {
      const page = (await this.store.call(scripts.fleetReadPatches, [this.host.fleetKeys.patches], 0, cursor)).map(
        String,
      );
      cursor = page[0] as string;
      for (let i = 1; i < page.length; i += 2) patches.set(page[i] as string, page[i + 1] as string);
    } while (cursor !== '0');
    this.host.registry.setPatches(patches);
    this.#patchCount = patches.size;
    this.#patchesStale = false;
  }
}
