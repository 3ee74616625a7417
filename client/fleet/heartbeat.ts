// Once a second, a replica tells Redis that it is live, and brings itself up to date with the fleet. One beat:
//
//   1. sends the heartbeat, whose answer says what has changed, and whether Redis has lost data
//   2. reads the operators' patches, if they have changed
//   3. sends declarations and counters, and counts replicas (declarations.ts)
//   4. sends the reports that operators see
//
// In an idle fleet only the first step calls Redis. Messages are never relied on: they only make a beat come sooner.
import type { Events } from '../core/events.js';
import { clearInterval, performance, setInterval, setTimeout } from '../core/timers.js';
import { RedisClock } from '../redis/redis-clock.js';
import { Declarations } from './declarations.js';
import type { Marks } from './marks.js';
import type { Messages } from './messages.js';
import type { Registry } from './registry.js';
import {
  type DataVersion,
  type FleetLink,
  type FleetStatus,
  leaveFleet,
  type Profile,
  REPLICA_TTL_MS,
  readPatches,
  readPatchRevision,
  SMALL_FLEET,
  sendHeartbeat,
} from './script.js';
import type { StartUp } from './start-up.js';

const BEAT_INTERVAL_MS = 1000;
/** A message brings a beat after this delay, so that a burst of messages costs one extra beat. */
const MESSAGE_DELAY_MS = 20;

/** Sends Redis something for operators to see, after each beat. Decisions never depend on it. */
export interface Reporter {
  startSecond(fleetSize: number): void;
  report(fleetSize: number): Promise<unknown>;
  /** The last report, before the replica leaves. */
  flush(fleetSize: number): Promise<unknown>;
}

/** The parts of a client that a beat reads or updates. */
interface Replica {
  readonly label: string;
  readonly registry: Registry;
  readonly events: Events;
  readonly messages: Messages;
  readonly marks: Marks;
  readonly startUp: StartUp;
}

export class Heartbeat {
  /** Resolves once Redis knows the policies declared so far, or has failed to answer. */
  registered: Promise<unknown> = Promise.resolve();

  readonly #declarations: Declarations;
  readonly #reporters: Reporter[] = [];
  readonly #timer: NodeJS.Timeout;
  readonly #createdAt = performance.now();
  /** Kept through an outage, unlike a connection's clock, because bans and patches must still lapse on time. */
  readonly #clock = new RedisClock();

  /** The beat under way or last finished, and the one that will follow it. Beats never overlap. */
  #current: Promise<unknown> = Promise.resolve();
  #next: Promise<Error | undefined> | undefined;
  #isBeatScheduled = false;
  #isStopping = false;

  /** The newest state of Redis's data that this replica has seen. */
  #seen: DataVersion | undefined;
  /** When the last heartbeat that Redis answered was sent. */
  #lastBeatAt = this.#createdAt;
  /** Counts the changes to this replica's declarations. */
  #declarationChanges = 0;
  /** That count when the manifest in Redis was made. */
  #manifestChanges = 0;
  /** The patches that this replica runs. */
  #patches = { revision: 0, count: 0 };
  /** After a failover or a loss of data, the same revision may stand for other patches. */
  #mustReadPatches = true;

  constructor(
    private readonly link: FleetLink,
    private readonly replica: Replica,
  ) {
    const { registry, messages } = replica;
    this.#declarations = new Declarations(link, registry.registrations);
    registry.on('declared', (registration) => {
      this.#declarationChanges++;
      this.#declarations.add(registration);
      this.registered = this.beat();
    });
    link.store.on('up', () => {
      this.#mustReadPatches = true;
      this.registered = this.beat();
    });
    messages.on('config', () => this.#beatSoon());
    messages.on('fleet', () => {
      // A large fleet waits for its next beat. Otherwise each join would cost Redis a call from every replica.
      if (this.#declarations.fleetSize <= SMALL_FLEET) this.#beatSoon();
    });
    this.#timer = setInterval(() => this.#startSecond(), BEAT_INTERVAL_MS).unref();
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
    if (this.#isStopping) return Promise.resolve(new Error('the client is closed'));
    this.#next ??= this.#current.then(() => {
      this.#next = undefined;
      const beat = this.#runBeat().then(
        () => undefined,
        (error) => new Error(error?.message),
      );
      this.#current = beat;
      return beat;
    });
    return this.#next;
  }

  /** Beats at once if a patch has changed. Asking costs Redis less than a beat does. */
  async checkPatches(): Promise<void> {
    const revision = await readPatchRevision(this.link).catch(() => this.#patches.revision);
    if (revision !== this.#patches.revision) await this.beat();
  }

  /** Sends the counters and reports that would otherwise wait for the next beat. It never rejects. */
  async flush(): Promise<void> {
    await Promise.allSettled([this.#current, this.#sendReports(), this.#declarations.flush()]);
  }

  /** Sends the last counters and reports, and leaves the fleet. */
  async stop(): Promise<void> {
    this.#isStopping = true;
    clearInterval(this.#timer);
    await (this.#next ?? this.#current);
    if (!this.replica.registry.isReplica) return;
    await this.#declarations.flush();
    await Promise.allSettled(this.#reporters.map((reporter) => reporter.flush(this.#declarations.fleetSize)));
    await this.#declarations.countAll();
    await leaveFleet(this.link);
  }

  #startSecond(): void {
    this.#declarations.startSecond();
    for (const reporter of this.#reporters) reporter.startSecond(this.#declarations.fleetSize);
    void this.beat();
  }

  #beatSoon(): void {
    if (this.#isBeatScheduled) return;
    this.#isBeatScheduled = true;
    setTimeout(() => {
      this.#isBeatScheduled = false;
      void this.beat();
    }, MESSAGE_DELAY_MS).unref();
  }

  async #runBeat(): Promise<void> {
    this.replica.registry.expirePatches();
    const reportedRevision = this.#patches.revision;
    await this.#updatePatches(await this.#sendHeartbeat());
    // A second heartbeat shows operators at once which revision this replica now runs.
    if (this.#patches.revision !== reportedRevision) await this.#sendHeartbeat();
    this.replica.startUp.end();
    await this.#declarations.sync();
    await this.#sendReports();
  }

  async #sendHeartbeat(): Promise<FleetStatus> {
    const { registrations } = this.replica.registry;
    const changes = this.#declarationChanges;
    const manifest = changes === this.#manifestChanges ? undefined : registrations.map(({ id }) => id);
    const sentAt = performance.now();
    const status = await sendHeartbeat(this.link, this.#profile(), manifest, this.#seen);
    this.#clock.observe(status.redisNow, sentAt, performance.now());

    const isDataLost = this.#checkForLoss(status);
    this.replica.marks.observe(status.changes);
    // After so long a silence, an earlier heartbeat may have rejoined the fleet and lost its reply.
    const mayHaveLapsed = performance.now() - this.#lastBeatAt >= REPLICA_TTL_MS;
    this.#lastBeatAt = sentAt;
    if (isDataLost || status.joined || mayHaveLapsed) {
      this.#declarations.rejoin();
      this.#manifestChanges = 0;
    }
    if (manifest) this.#manifestChanges = changes;
    this.#declarations.observe(status);
    return status;
  }

  /** A client that declares nothing has no profile, and does not count as a replica. */
  #profile(): Profile | undefined {
    const { registrations, isReplica, configProblem } = this.replica.registry;
    if (!isReplica) return undefined;
    return {
      label: this.replica.label,
      startedAt: this.timeAt(this.#createdAt),
      revision: this.#patches.revision,
      policies: registrations.length,
      ignoredPatches: registrations.filter(({ patchIgnored }) => patchIgnored).map(({ id }) => id),
      configProblem,
    };
  }

  /** Returns whether Redis has lost data since the last heartbeat. If so, what operators have set is read again. */
  #checkForLoss({ dataId, changes }: DataVersion): boolean {
    this.#seen ??= { dataId, changes };
    if (dataId === this.#seen.dataId) {
      this.noteChanges(changes);
      return false;
    }
    this.#seen = { dataId, changes };
    this.replica.events.warn(
      'REDIS_DATA_LOST',
      'Redis has lost its data, or the latest of it: holds, patches, overrides, bans and usage may be gone',
    );
    this.#mustReadPatches = true;
    this.replica.marks.invalidate();
    return true;
  }

  async #updatePatches({ revision, patchCount }: FleetStatus): Promise<void> {
    // Patches that were evicted or deleted leave the revision as it was, so their number is compared too.
    const areUnchanged = revision === this.#patches.revision && patchCount === this.#patches.count;
    if (areUnchanged && !this.#mustReadPatches) return;
    const patches = await readPatches(this.link);
    this.replica.registry.setPatches(patches);
    this.#patches = { revision, count: patches.size };
    this.#mustReadPatches = false;
  }

  /** A report that fails must not fail the beat. The store has warned of it. */
  #sendReports(): Promise<unknown> {
    return Promise.allSettled(this.#reporters.map((reporter) => reporter.report(this.#declarations.fleetSize)));
  }
}
