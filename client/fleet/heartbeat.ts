import type { Events } from '../core/events.js';
import { clearInterval, performance, setInterval, setTimeout } from '../core/timers.js';
import { RedisClock } from '../redis/redis-clock.js';
import type { Store } from '../redis/store.js';
import type { FleetKeys } from './keys.js';
import type { Marks } from './marks.js';
import type { Messages } from './messages.js';
import { PatchLoader } from './patch-loader.js';
import { Registrar } from './registrar.js';
import type { Registry } from './registry.js';
import { ReplicaCounter } from './replica-counter.js';
import {
  type DataVersion,
  FleetScripts,
  type FleetStatus,
  type Profile,
  REPLICA_TTL_MS,
  SMALL_FLEET,
} from './script.js';

const BEAT_INTERVAL_MS = 1000;
/** A burst of changes elsewhere in the fleet costs this replica one extra beat, not one each. */
const GATHER_MS = 20;

/** Sends Redis something for operators to see, after each beat. Decisions never depend on it. */
export interface Reporter {
  startSecond(fleetSize: number): void;
  report(fleetSize: number): Promise<unknown>;
  /** The last report, before the replica leaves. */
  flush(fleetSize: number): Promise<unknown>;
}

export interface HeartbeatHost {
  readonly id: string;
  readonly label: string;
  readonly registry: Registry;
  readonly events: Events;
  readonly messages: Messages;
  readonly fleetKeys: FleetKeys;
  readonly marks: Marks | undefined;
  /** The patches are loaded, so decisions may start. */
  onConfigured(): void;
}

/**
 * Tells Redis each second that this replica is live, and then has its patches, declarations and replica counts brought
 * up to date. In an idle fleet those need nothing, so a beat is one script call. Messages only make it beat sooner.
 */
export class Heartbeat {
  /** Resolves once Redis knows the policies declared so far, or has failed to answer. */
  registered: Promise<unknown> = Promise.resolve();
  readonly #scripts: FleetScripts;
  readonly #patches: PatchLoader;
  readonly #registrar: Registrar;
  readonly #replicas: ReplicaCounter;
  readonly #reporters: Reporter[] = [];
  readonly #timer: NodeJS.Timeout;
  /** The beat under way or last finished, and the one that will follow it. */
  #current: Promise<unknown> = Promise.resolve();
  #next: Promise<Error | undefined> | undefined;
  #gathering = false;
  #stopping = false;
  readonly #createdAt = performance.now();
  /** Never forgotten, unlike a connection's: bans and patches must lapse on time during an outage. */
  readonly #clock = new RedisClock();
  #seen: DataVersion | undefined;
  /** How many of this replica's policies its manifest in Redis names. */
  #policiesInManifest = 0;
  /** When the last beat that Redis answered was sent. */
  #lastBeatAt = this.#createdAt;

  constructor(
    store: Store,
    private readonly host: HeartbeatHost,
  ) {
    const { registry, messages } = host;
    this.#scripts = new FleetScripts(store, host.fleetKeys, host.id);
    this.#patches = new PatchLoader(this.#scripts, registry);
    this.#registrar = new Registrar(this.#scripts, registry);
    this.#replicas = new ReplicaCounter(this.#scripts, registry, this.#registrar);
    registry.on('declared', (registration) => {
      this.#registrar.add(registration);
      this.#replicas.add(registration);
      this.registered = this.beat();
    });
    store.on('up', () => {
      this.#patches.invalidate();
      this.registered = this.beat();
    });
    messages.on('config', () => this.#beatSoon());
    // A large fleet waits for its next beat, or each join would cost Redis a call from every replica.
    messages.on('fleet', () => this.#replicas.fleetSize <= SMALL_FLEET && this.#beatSoon());
    this.#timer = setInterval(() => {
      this.#registrar.startSecond(this.#replicas.fleetSize);
      this.#replicas.startSecond();
      for (const reporter of this.#reporters) reporter.startSecond(this.#replicas.fleetSize);
      void this.beat();
    }, BEAT_INTERVAL_MS).unref();
  }

  addReporter(reporter: Reporter): void {
    this.#reporters.push(reporter);
  }

  /** Redis has counted this many changes by operators. If it later has fewer, it has lost some. */
  noteChanges(changes: number): void {
    if (this.#seen && changes > this.#seen.changes) this.#seen = { ...this.#seen, changes };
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
      const beat = this.#synchronize().then(
        () => undefined,
        (error) => new Error(error?.message),
      );
      this.#current = beat;
      return beat;
    });
    return this.#next;
  }

  /** Sends the counts and reports that would otherwise wait for the next beat. It never rejects. */
  async flush(): Promise<void> {
    const { fleetSize } = this.#replicas;
    const reports = this.#reporters.map((reporter) => reporter.report(fleetSize));
    await Promise.allSettled([this.#current, this.#registrar.flush(fleetSize), ...reports]);
  }

  /** Beats at once if a patch has changed. Asking costs Redis less than a beat does. */
  async checkPatches(): Promise<void> {
    const revision = await this.#scripts.readPatchRevision().catch(() => this.#patches.revision);
    if (revision !== this.#patches.revision) await this.beat();
  }

  /** Hands in the last counts, and leaves the fleet. */
  async stop(): Promise<void> {
    this.#stopping = true;
    clearInterval(this.#timer);
    await (this.#next ?? this.#current);
    if (this.host.registry.registrations.length === 0) return;
    await this.#registrar.flush(this.#replicas.fleetSize);
    await Promise.allSettled(this.#reporters.map((reporter) => reporter.flush(this.#replicas.fleetSize)));
    await this.#replicas.countAll();
    await this.#scripts.leave();
  }

  #beatSoon(): void {
    if (this.#gathering) return;
    this.#gathering = true;
    setTimeout(() => {
      this.#gathering = false;
      void this.beat();
    }, GATHER_MS).unref();
  }

  async #synchronize(): Promise<void> {
    this.host.registry.expirePatches();
    const reportedRevision = this.#patches.revision;
    await this.#patches.update(await this.#sendBeat());
    // So that operators see at once which revision this replica runs.
    if (this.#patches.revision !== reportedRevision) await this.#sendBeat();
    this.host.onConfigured();
    await this.#registrar.run(this.#replicas.fleetSize);
    await this.#replicas.run();
    // A report that fails must not fail the beat. The store has warned of it.
    await Promise.allSettled(this.#reporters.map((reporter) => reporter.report(this.#replicas.fleetSize)));
  }

  async #sendBeat(): Promise<FleetStatus> {
    const sentAt = performance.now();
    const { registrations } = this.host.registry;
    const policies = registrations.length === this.#policiesInManifest ? undefined : registrations.map(({ id }) => id);
    const status = await this.#scripts.beat(this.#profile(), policies, this.#seen);
    this.#clock.observe(status.redisNow, sentAt, performance.now());

    const { dataId, changes } = status;
    const dataLost = this.#seen !== undefined && dataId !== this.#seen.dataId;
    if (dataLost || !this.#seen) this.#seen = { dataId, changes };
    else this.noteChanges(changes);
    if (dataLost) {
      const message =
        'Redis has lost its data, or the latest of it: holds, patches, overrides, bans and usage may be gone';
      this.host.events.warn('REDIS_DATA_LOST', message);
      this.#patches.invalidate();
      this.host.marks?.invalidate();
    }
    this.host.marks?.observe(changes);
    // After so long a silence, an earlier beat may have rejoined the fleet and lost its reply.
    const mayHaveLapsed = performance.now() - this.#lastBeatAt >= REPLICA_TTL_MS;
    this.#lastBeatAt = sentAt;
    if (dataLost || status.joined || mayHaveLapsed) this.#rejoin();
    if (policies) this.#policiesInManifest = policies.length;
    this.#replicas.observe(status);
    return status;
  }

  /** Redis had forgotten this replica, or may have, and its declarations with it. */
  #rejoin(): void {
    for (const registration of this.host.registry.registrations) this.#registrar.add(registration);
    this.#replicas.rejoined();
    this.#policiesInManifest = 0;
  }

  #profile(): Profile | undefined {
    const { registrations } = this.host.registry;
    if (registrations.length === 0) return undefined;
    return {
      label: this.host.label,
      startedAt: this.timeAt(this.#createdAt),
      revision: this.#patches.revision,
      policies: registrations.length,
      ignoredPatches: registrations.filter(({ patchIgnored }) => patchIgnored).map(({ id }) => id),
    };
  }
}
