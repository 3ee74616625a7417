// This replica's end of each circuit. A `Circuit` picks who answers a call: the cached view, Redis, or the local state
// machine. `Circuits` keeps a client's circuits in bounded memory.

import { LRUCache } from 'lru-cache';
import type { Runtime } from '../fleet/runtime.js';
import type { AllSubjects } from './all-subjects.js';
import { answerOf, type CircuitAnswer, isAdmission, uncountedAdmission } from './answer.js';
import { CachedCircuit } from './cached.js';
import { CircuitEvents, StateChangeEmitter } from './events.js';
import { LocalCircuit } from './local.js';
import type { BreakerPolicy } from './options.js';
import {
  type CircuitChange,
  type CircuitRecord,
  type Hold,
  heldView,
  type OutcomeRun,
  resolveHold,
  statusOf,
  underAllSubjects,
} from './record.js';
import * as script from './script.js';
import { type CircuitState, CircuitSync, SyncScheduler } from './sync.js';
import type { BreakerStatus } from './types.js';

/** About 20,000 subjects of ordinary length, across all of a client's breakers. */
const MAX_BYTES = 24_000_000;
const BYTES_PER_CIRCUIT = 1000;
/** The number of retained circuits at which they are first checked for holds and probes that have run out. */
const FIRST_SWEEP = 1000;

export class Circuit implements CircuitState {
  readonly cached: CachedCircuit;
  readonly local: LocalCircuit;
  readonly events: CircuitEvents;
  readonly allSubjects: AllSubjects | undefined;
  /** Absent under `redis: 'memory'`. */
  readonly #sync: CircuitSync | undefined;

  constructor(
    private readonly circuits: Circuits,
    readonly policy: BreakerPolicy,
    readonly subject: string | undefined,
    readonly key: string,
  ) {
    const { scheduler, emitter, allSubjects } = circuits;
    this.cached = new CachedCircuit(policy.runtime.clock);
    this.events = new CircuitEvents(emitter, policy, subject);
    this.local = new LocalCircuit(policy, this.cached, this.events);
    this.allSubjects = subject === undefined ? undefined : allSubjects.get(policy.name);
    this.#sync = scheduler && new CircuitSync(scheduler, this, () => circuits.retainIfNeeded(this));
  }

  /** Gives nothing if the call has to `ask`. `localNow` is `performance.now()`. */
  answerAtOnce(localNow: number): CircuitAnswer | undefined {
    return this.#sync ? this.#sync.cachedAnswer(localNow) : this.local.decide();
  }

  ask(): CircuitAnswer | Promise<CircuitAnswer> {
    if (this.circuits.scheduler?.closing) return this.local.decide();
    const sync = this.#syncIfUp();
    const reading = this.allSubjects?.refresh();
    const answer = sync ? sync.ask() : this.local.decide();
    return reading ? Promise.all([answer, reading]).then(([answered]) => answered) : answer;
  }

  /** What becomes of a subject's answer under its breaker's hold. */
  answerUnderHold(hold: Hold, answer: CircuitAnswer): CircuitAnswer {
    const now = this.policy.runtime.now();
    if (!this.#obeys(hold, now)) return answer;
    this.giveBack(answer);
    if (hold.type === 'trip') return answerOf(heldView(hold, now), now, answer.degraded);
    if (isAdmission(answer)) return uncountedAdmission(answer.degraded);
    return answer.code === 'CIRCUIT_OPEN' ? uncountedAdmission(this.#syncIfUp() === undefined) : answer;
  }

  /**
   * Counts a refused call toward the outage that caused it. Under its breaker's hold, that is the breaker's.
   * An outage that began while Redis was down is this replica's alone, and is not logged.
   */
  countRefusal(isShadowed: boolean): void {
    const { circuits, policy } = this;
    const hold = this.allSubjects?.hold;
    const isByBreaker = hold && this.#obeys(hold, policy.runtime.now());
    const { subject, cached } = isByBreaker ? circuits.get(policy, undefined) : this;
    const { view } = cached;
    if (view?.outage === undefined || view.state === 'closed') return;
    circuits.scheduler?.outages.countRefusal({ name: policy.name, subject }, view.outage, isShadowed);
  }

  /** Gives a promise, which never rejects, if the caller is to wait for Redis to hear of it. */
  report(run: OutcomeRun): Promise<unknown> | undefined {
    const { probe } = run;
    const wasGrantedByRedis = probe !== undefined && this.#endProbe(probe);
    const sync = this.#syncIfUp();
    if (sync) return sync.report(run);
    if (wasGrantedByRedis) this.#sync?.release([probe]);
    this.local.report(run);
    return undefined;
  }

  /** For an answer whose call will not start after all. */
  giveBack(answer: CircuitAnswer): void {
    if (isAdmission(answer) && answer.probe !== undefined) void this.releaseProbe(answer.probe);
  }

  /** Frees the place of a probe that has nothing to report. If Redis is down, it is told when it is back. */
  releaseProbe(probe: string): Promise<unknown> | undefined {
    if (!this.#endProbe(probe)) return undefined;
    this.#sync?.release([probe]);
    return this.#syncIfUp()?.send();
  }

  async status(): Promise<BreakerStatus> {
    const [result] = await Promise.all([this.#syncIfUp()?.send(), this.allSubjects?.refresh()]);
    if (result && !(result instanceof Error)) return this.#statusOf(result.record);
    return { ...this.#statusOf(this.local.read()), degraded: this.policy.isLocalDegraded };
  }

  /** Takes a message about this circuit. */
  hear(change: CircuitChange): void {
    const { events } = this;
    this.cached.hear(change);
    this.circuits.retainIfNeeded(this);
    this.#sync?.noteRevision(change.revision);
    // A read brings the changes whose messages were lost, so that listeners get them in order.
    if (this.#sync && events.hasGapBefore(change)) void this.#sync.send().then(() => events.emitShared(change));
    else events.emitShared(change);
  }

  /** Sends what is waiting. Resolves once all of it has been answered. */
  flush(): Promise<unknown> | undefined {
    return this.#sync?.flush();
  }

  /** Reads Redis though no call is asking, so that an idle replica knows of a hold if Redis goes down. */
  catchUp(): void {
    const isInUse = this.events.revision !== undefined || this.#sync?.isBusy;
    if (isInUse) {
      void this.#syncIfUp()?.send();
      return;
    }
    // A subject that is here only for its hold is read with the other held subjects, a page at a time.
    if (this.subject !== undefined) return;
    this.preload().catch(() => {
      // Redis is down, and this runs again when it is back.
    });
  }

  /** Reads the circuit without a write. Rejects if Redis is down. */
  async preload(): Promise<void> {
    const { store } = this.policy.runtime;
    if (store === undefined) return;
    const viewBefore = this.cached.view;
    const { record } = await script.read(store, this.key);
    this.cached.preload(record, viewBefore);
    this.circuits.retainIfNeeded(this);
  }

  /** Whether evicting this circuit at `now` would lose something. */
  isNeededAt(now: number): boolean {
    return this.subject === undefined || this.#sync?.isBusy === true || now < this.cached.neededUntil;
  }

  /** Whether the breaker's hold decides this subject's calls. A hold of the subject's own beats it. */
  #obeys(breakerHold: Hold, now: number): boolean {
    return resolveHold(this.cached.view?.hold, breakerHold, now) === breakerHold;
  }

  /** Gives whether Redis granted the probe, and so has to be told. */
  #endProbe(probe: string): boolean {
    this.local.releaseProbe(probe);
    return this.cached.removeProbe(probe);
  }

  #statusOf(record: CircuitRecord | undefined): BreakerStatus {
    const now = record?.at ?? this.policy.runtime.now();
    return statusOf(this.policy.name, this.subject, underAllSubjects(record, this.allSubjects?.record, now));
  }

  #syncIfUp(): CircuitSync | undefined {
    return this.#sync?.isDown ? undefined : this.#sync;
  }
}

/** The circuits of one client, by their keys, and what they share. */
export class Circuits {
  readonly emitter: StateChangeEmitter;
  /** Absent under `redis: 'memory'`. */
  readonly scheduler: SyncScheduler | undefined;
  /** By breaker name. */
  readonly allSubjects = new Map<string, AllSubjects>();
  /** Never evicted: breakers' own circuits, those with traffic or probes under way, and those under a hold. */
  readonly #retained = new Map<string, Circuit>();
  readonly #recent = new LRUCache<string, Circuit>({
    maxSize: MAX_BYTES,
    sizeCalculation: (_, key) => BYTES_PER_CIRCUIT + 3 * key.length,
  });
  #sweepAt = FIRST_SWEEP;

  constructor(private readonly runtime: Runtime) {
    this.emitter = new StateChangeEmitter(runtime.events);
    this.scheduler = runtime.store && new SyncScheduler({ runtime, store: runtime.store });
  }

  get retained(): Circuit[] {
    return [...this.#retained.values()];
  }

  /** Makes the circuit if it is not in memory. */
  get(policy: BreakerPolicy, subject: string | undefined, key = policy.keyOf(subject)): Circuit {
    const recent = this.#recent.get(key);
    if (recent) return recent;
    this.#sweep();
    const circuit = this.#retained.get(key) ?? new Circuit(this, policy, subject, key);
    if (subject === undefined) this.#retained.set(key, circuit);
    else this.#recent.set(key, circuit);
    return circuit;
  }

  /** Neither makes the circuit, nor counts as a use of it. */
  peek(key: string): Circuit | undefined {
    return this.#retained.get(key) ?? this.#recent.peek(key);
  }

  /** Without `now`, a hold or a probe counts even if its time has run out. */
  retainIfNeeded(circuit: Circuit, now = 0): void {
    if (circuit.isNeededAt(now)) this.#retained.set(circuit.key, circuit);
    else this.#retained.delete(circuit.key);
  }

  /** Lets go of subjects whose holds and probes have run out, each time the retained circuits have doubled. */
  #sweep(): void {
    if (this.#retained.size < this.#sweepAt) return;
    const now = this.runtime.now();
    for (const circuit of this.#retained.values()) this.retainIfNeeded(circuit, now);
    this.#sweepAt = Math.max(FIRST_SWEEP, 2 * this.#retained.size);
  }
}
