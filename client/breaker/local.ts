// Deciding without Redis: while it is down, or under `redis: 'memory'`. The local circuit starts from the last view of
// the shared one, and runs the same state machine on this replica's own calls.

import { type Denial, denial } from '../fleet/shared-policy.js';
import { admission, answerOf, type CircuitAnswer, uncountedAdmission } from './answer.js';
import type { CachedCircuit } from './cached.js';
import type { CircuitEvents } from './events.js';
import type { BreakerPolicy, CircuitRules } from './options.js';
import { type CircuitRecord, type CircuitView, inForce, type OutcomeRun, type Transition } from './record.js';
import { localId, recordAt, StateMachine } from './state-machine.js';

/** What was counted while Redis was down still counts if it goes down again within this time. */
const MEMORY_MS = 60_000;

/** The record that a view stands for, with nothing counted. */
function recordFrom(view: CircuitView | undefined, now: number): CircuitRecord {
  return { state: 'closed', generation: localId(), revision: 0, since: now, ...view, at: now };
}

/** Probes are load on the dependency, so the replicas divide them. It takes as much evidence as ever to open or close. */
function localRules(policy: BreakerPolicy): CircuitRules {
  const { rules } = policy.settings;
  return policy.replicas === 1 ? rules : { ...rules, probes: policy.share(rules.probes) };
}

export class LocalCircuit {
  #machine: StateMachine | undefined;
  /** The generation of the view that the machine started from. */
  #startedFrom: string | undefined;

  constructor(
    private readonly policy: BreakerPolicy,
    private readonly cached: CachedCircuit,
    private readonly events: CircuitEvents,
  ) {}

  decide(): CircuitAnswer {
    const { policy } = this;
    const mode = policy.outageMode;
    if (mode === 'allow') return this.operatorTrip(true) ?? uncountedAdmission(true);
    if (mode === 'deny') return this.operatorTrip(true) ?? denial('STORE_UNAVAILABLE');
    const machine = this.#currentMachine();
    const probe = machine.grantProbe(localRules(policy));
    const { record } = machine;
    const degraded = policy.isLocalDegraded;
    const answer = probe ? admission(record.generation, probe, degraded) : answerOf(record, record.at, degraded);
    this.#emitTransitions(machine);
    return answer;
  }

  /** The denial of an operator's trip, if the last view had one that is still in force. */
  operatorTrip(degraded: boolean): Denial | undefined {
    const now = this.policy.runtime.now();
    const view = this.cached.viewAt(now);
    if (view === undefined || inForce(view.hold, now)?.type !== 'trip') return undefined;
    return answerOf(view, now, degraded) as Denial;
  }

  report(run: OutcomeRun): void {
    const { policy } = this;
    if (policy.outageMode !== 'local') return;
    const machine = this.#currentMachine();
    machine.report(localRules(policy), run, policy.runtime.label);
    this.#emitTransitions(machine);
  }

  releaseProbe(probe: string): void {
    this.#machine?.releaseProbe(probe);
  }

  read(): CircuitRecord {
    if (this.policy.outageMode !== 'local') {
      const now = this.policy.runtime.now();
      return recordAt(recordFrom(this.cached.viewAt(now), now), now);
    }
    const machine = this.#currentMachine();
    this.#emitTransitions(machine);
    return machine.record;
  }

  /** Redis has answered with `shared`. Forgets what was counted here, if it is old or the circuit has changed state. */
  forgetIfOutdated(shared: CircuitRecord | undefined): void {
    if (this.#machine === undefined) return;
    const { at, openUntil = at } = this.#machine.record;
    const isOld = (shared?.at ?? 0) - Math.max(at, openUntil) >= MEMORY_MS;
    if (isOld || shared?.generation !== this.#startedFrom) this.#machine = undefined;
  }

  /** The state machine, brought up to the present time. */
  #currentMachine(): StateMachine {
    const { cached, policy } = this;
    const { probeTimeoutMs, windowMs } = policy.settings.rules;
    const now = policy.runtime.now();
    // However soon Redis is back, the next call reads it, and listeners learn where the two differed.
    cached.invalidate();
    const view = cached.viewAt(now);
    if (this.#machine === undefined || view?.generation !== this.#startedFrom) {
      const record = recordFrom(view, now);
      if (record.state === 'half-open') {
        record.probes = cached.probes.map((id) => ({ id, at: now, forMs: probeTimeoutMs }));
      }
      this.#startedFrom = view?.generation;
      this.#machine = new StateMachine(record);
    }
    return this.#machine.advance(now, windowMs);
  }

  /** Call this last. A listener may call the breaker, so each transition is removed before it is emitted. */
  #emitTransitions({ transitions, record }: StateMachine): void {
    const degraded = this.policy.isLocalDegraded;
    while (transitions.length > 0) this.events.emitLocal(transitions.shift() as Transition, degraded);
    this.events.resync(record.state, degraded);
  }
}
