import { type Denial, denial } from '../fleet/shared-policy.js';
import { type Answer, admission, answerOf } from './admission.js';
import type { BreakerPolicy, Rules } from './options.js';
import type { CircuitRecord, Run, View } from './record.js';
import { localId, StateMachine } from './state-machine.js';
import type { Transitions } from './transitions.js';
import { ViewCache } from './view-cache.js';

/** What was counted in one outage still counts in the next, if that comes within this time. */
const MEMORY_MS = 60_000;

/** The record that a view stands for, with nothing counted. */
function recordFrom(view: View | undefined, now: number): CircuitRecord {
  return { state: 'closed', generation: localId(), revision: 0, since: now, ...view, at: now };
}

/**
 * Decides without Redis: in an outage, or under `redis: 'memory'`. It starts from the last view of the shared circuit,
 * and runs the same state machine on this replica's own calls.
 */
export class LocalCircuit {
  readonly cache: ViewCache;
  #probes: string[] = [];
  /** When the last of those probes loses its place. */
  #probesUntil = 0;
  #machine: StateMachine | undefined;
  /** The generation of the view that the machine started from. */
  #startedFrom: string | undefined;

  constructor(
    private readonly policy: BreakerPolicy,
    private readonly transitions: Transitions,
  ) {
    this.cache = new ViewCache(policy.runtime.clock);
  }

  /** The probes that Redis granted, and that are running here. */
  get probes(): readonly string[] {
    return this.#probes;
  }

  /** Until then, forgetting the circuit would lose an operator's hold, or a probe to give back. */
  get neededUntil(): number {
    const hold = this.cache.view?.hold;
    return Math.max(hold ? (hold.expiresAt ?? Infinity) : 0, this.#probes.length > 0 ? this.#probesUntil : 0);
  }

  decide(): Answer {
    const mode = this.policy.outageMode;
    if (mode === 'allow') return this.tripped(true) ?? admission(undefined, undefined, true);
    if (mode === 'deny') return this.tripped(true) ?? denial('STORE_UNAVAILABLE');
    const degraded = this.policy.isLocalDegraded;
    return this.#run((machine, rules) => {
      const [probe, { record }] = [machine.grantProbe(rules), machine];
      return probe ? admission(record.generation, probe, degraded) : answerOf(record, record.at, degraded);
    });
  }

  /** The denial of an operator's trip, if the last view had one that is still in force. */
  tripped(degraded = false): Denial | undefined {
    const now = this.policy.runtime.now();
    const view = this.cache.viewAt(now);
    if (view?.hold?.type !== 'trip' || now >= (view.hold.expiresAt ?? Infinity)) return undefined;
    return answerOf(view, now, degraded) as Denial;
  }

  report(run: Run): void {
    if (this.policy.outageMode !== 'local') return;
    this.#run((machine, rules) => machine.report(rules, run, this.policy.runtime.label));
  }

  read(): CircuitRecord {
    if (this.policy.outageMode === 'local') return this.#run(({ record }) => record);
    const now = this.policy.runtime.now();
    return new StateMachine(recordFrom(this.cache.viewAt(now), now)).advance(now).record;
  }

  /** Redis granted these probes at `now`. */
  addProbes(probes: readonly string[], now: number): void {
    if (probes.length === 0) return;
    this.#probes.push(...probes);
    this.#probesUntil = now + this.policy.settings.rules.probeTimeoutMs;
  }

  /** A probe has ended. True if Redis granted it, in the current generation. */
  releaseProbe(probe: string): boolean {
    this.#machine?.release(probe);
    const index = this.#probes.indexOf(probe);
    if (index >= 0) this.#probes.splice(index, 1);
    return index >= 0;
  }

  /** Takes Redis's answer to a read that was sent at `sentAt`. */
  renew(record: CircuitRecord | undefined, sentAt: number): void {
    this.cache.renew(record, sentAt);
    if (this.#probes.length > 0) this.#probes = this.#probes.filter((id) => record?.probes?.some((p) => p.id === id));
    if (this.#machine === undefined) return;
    const { at, openUntil = at } = this.#machine.record;
    const isOld = (record?.at ?? 0) - Math.max(at, openUntil) >= MEMORY_MS;
    if (isOld || record?.generation !== this.#startedFrom) this.#machine = undefined;
  }

  /** Brings the machine up to date, runs `step` on it, and emits the transitions. */
  #run<Result>(step: (machine: StateMachine, rules: Rules) => Result): Result {
    const now = this.policy.runtime.now();
    const rules = this.#localRules();
    const machine = this.#machineAt(now).advance(now, rules.windowMs);
    const result = step(machine, rules);
    // This comes last, since a listener may call the breaker.
    const degraded = this.policy.isLocalDegraded;
    for (let change = machine.nextChange(); change; change = machine.nextChange()) {
      this.transitions.emitLocal(change, degraded);
    }
    this.transitions.resync(machine.record.state, degraded);
    return result;
  }

  #machineAt(now: number): StateMachine {
    // However short the outage, the first call after it reads Redis, and listeners learn where the two differed.
    this.cache.invalidate();
    const view = this.cache.viewAt(now);
    if (this.#machine && view?.generation === this.#startedFrom) return this.#machine;
    const record = recordFrom(view, now);
    const forMs = this.policy.settings.rules.probeTimeoutMs;
    if (record.state === 'half-open') record.probes = this.#probes.map((id) => ({ id, at: now, forMs }));
    this.#startedFrom = view?.generation;
    this.#machine = new StateMachine(record);
    return this.#machine;
  }

  /** Probes are load on the dependency, so the replicas divide them. It takes as much evidence as ever to open or close. */
  #localRules(): Rules {
    const { policy } = this;
    const { rules } = policy.settings;
    return policy.replicas === 1 ? rules : { ...rules, probes: policy.share(rules.probes) };
  }
}
