import { performance } from '../core/timers.js';
import { type Answer, admission, answerOf, isAdmission } from './admission.js';
import type { AllSubjects } from './all-subjects.js';
import { LocalCircuit } from './local.js';
import type { BreakerPolicy } from './options.js';
import {
  type Change,
  type CircuitRecord,
  type Hold,
  heldView,
  inForce,
  type Run,
  statusOf,
  underAllSubjects,
} from './record.js';
import * as script from './script.js';
import { RedisSync } from './sync.js';
import { type TransitionEmitter, Transitions } from './transitions.js';
import type { BreakerStatus } from './types.js';

/** What the circuits of one client share. */
export interface CircuitHost {
  readonly emitter: TransitionEmitter;
  /** The client is closing, and could not report a probe. */
  readonly closing: boolean;
  /** Never repeats, in any process. */
  newToken(): string;
  /** Says whether a circuit holds something that must outlive eviction. */
  retain(circuit: Circuit, needed: boolean): void;
  /** Calls `flush` on the circuit shortly. */
  flushSoon(circuit: Circuit): void;
  /** Brings a subject's entry in the index of open circuits up to date, shortly. */
  reindex(circuit: Circuit): void;
}

/** This replica's end of one circuit. It picks who answers: the cached view, Redis, or the local circuit. */
export class Circuit {
  readonly transitions: Transitions;
  readonly local: LocalCircuit;
  /** Absent under `redis: 'memory'`. */
  readonly #sync: RedisSync | undefined;

  constructor(
    readonly host: CircuitHost,
    readonly policy: BreakerPolicy,
    readonly subject: string | undefined,
    readonly key: string,
    /** Absent for a breaker's own circuit, and under `redis: 'memory'`. */
    readonly allSubjects: AllSubjects | undefined,
  ) {
    const { store } = policy.runtime;
    this.transitions = new Transitions(host.emitter, policy, subject);
    this.local = new LocalCircuit(policy, this.transitions);
    this.#sync = store && new RedisSync(store, this);
  }

  /** Gives nothing if the call has to `ask`. */
  answerAtOnce(localNow: number = performance.now()): Answer | undefined {
    if (this.#sync === undefined) return this.local.decide();
    return this.policy.settings.strict || this.#sync.isDown ? undefined : this.local.cache.answer(localNow);
  }

  ask(): Answer | Promise<Answer> {
    const sync = this.#reachable();
    if (this.host.closing) return this.local.decide();
    const reading = this.allSubjects?.refresh();
    const answer = sync ? sync.ask() : this.local.decide();
    return reading ? Promise.all([answer, reading]).then(([answered]) => answered) : answer;
  }

  /** What becomes of this circuit's answer under its breaker's hold. A hold of its own beats that one. */
  answerUnder(hold: Hold, answer: Answer): Answer {
    const now = this.policy.runtime.now();
    if (inForce(this.local.cache.view?.hold, now)) return answer;
    if (isAdmission(answer) && answer.probe !== undefined) void this.releaseProbe(answer.probe);
    if (hold.type === 'trip') return answerOf(heldView(hold, now), now, answer.degraded);
    if (isAdmission(answer)) return admission(undefined, undefined, answer.degraded);
    return answer.code === 'CIRCUIT_OPEN' ? admission(undefined, undefined, !this.#reachable()) : answer;
  }

  /** Gives a promise, which never rejects, if the caller is to wait for Redis to hear of it. */
  report(run: Run): Promise<unknown> | undefined {
    const { probe, failed, slow } = run;
    const sync = this.#reachable();
    const wasShared = probe !== undefined && this.local.releaseProbe(probe);
    if (sync) return sync.report(run, failed || slow || probe !== undefined || this.policy.settings.strict);
    if (wasShared) this.#sync?.release([probe]);
    this.local.report(run);
    return undefined;
  }

  /** Frees the place of a probe that has nothing to report. In an outage, Redis is told when it is back. */
  releaseProbe(probe: string): Promise<unknown> | undefined {
    if (!this.local.releaseProbe(probe)) return undefined;
    this.#sync?.release([probe]);
    return this.#reachable()?.send();
  }

  async status(): Promise<BreakerStatus> {
    const { name, isLocalDegraded, runtime } = this.policy;
    const describe = (record: CircuitRecord | undefined): BreakerStatus =>
      statusOf(name, this.subject, underAllSubjects(record, this.allSubjects?.record, record?.at ?? runtime.now()));
    const [result] = await Promise.all([this.#reachable()?.send(), this.allSubjects?.refresh()]);
    if (result && !(result instanceof Error)) return describe(result.record);
    return { ...describe(this.local.read()), degraded: isLocalDegraded };
  }

  /** Takes a message about this circuit. */
  hear(change: Change): void {
    const [sync, { transitions }] = [this.#sync, this];
    this.local.cache.hear(change);
    this.updateRetention();
    sync?.noteRevision(change.revision);
    // A read brings the changes whose messages were lost, so that listeners get them in order.
    if (sync && transitions.hasGapBefore(change)) void sync.send().then(() => transitions.emitShared(change));
    else transitions.emitShared(change);
  }

  /** Sends what is waiting. Resolves once all of it has been answered. */
  flush(): Promise<unknown> | undefined {
    return this.#sync?.flush();
  }

  /** Reads Redis though no call is asking, so that an idle replica knows of a hold when an outage comes. */
  catchUp(): void {
    if (this.transitions.revision !== undefined || this.#sync?.isBusy) return void this.#reachable()?.send();
    // A subject that is here only for its hold is read with the other held subjects, a page at a time.
    if (this.subject !== undefined) return;
    this.readForOutage().catch(() => {
      // Redis is down, and this runs again when it is back.
    });
  }

  /** Reads the circuit without a write. Rejects if Redis is down. */
  async readForOutage(): Promise<void> {
    const [{ cache }, { store }] = [this.local, this.policy.runtime];
    if (store === undefined) return;
    const viewBefore = cache.view;
    const { record } = await script.read(store, this.key);
    cache.prime(record, viewBefore);
    this.updateRetention();
  }

  /** Tells the host whether this circuit may be forgotten. Given the time, what has run out no longer counts. */
  updateRetention(now = 0): void {
    this.host.retain(this, this.subject === undefined || this.#sync?.isBusy === true || now < this.local.neededUntil);
  }

  #reachable(): RedisSync | undefined {
    return this.#sync?.isDown ? undefined : this.#sync;
  }
}
