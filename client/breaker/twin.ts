import type { Registration } from '../fleet/registration.js';
import { verdictOf } from './cache.js';
import { localId, Machine } from './machine.js';
import type { Narrator } from './narrator.js';
import type { BreakerCounter, BreakerSettings, Rules } from './options.js';
import type { CircuitRecord, Run, View } from './record.js';
import { ticket, type Verdict } from './verdict.js';

export type BreakerRegistration = Registration<BreakerSettings, BreakerCounter>;

/** The counter of transitions into each state. */
export const ENTERED = { open: 'opened', 'half-open': 'halfOpened', closed: 'closed' } as const;

/** Outages closer together than this are one, as far as the twin's counts go. */
const MEMORY_MS = 60_000;
const FLEET_COUNTS = ['consecutiveFailures', 'failures', 'minimumCalls', 'probes', 'successesToClose'] as const;

/** The record that a view stands for, with nothing counted. */
export function recordFrom(view: View | undefined, now: number): CircuitRecord {
  return { state: 'closed', generation: localId(), revision: 0, since: now, ...view, at: now };
}

/** A circuit that this replica runs alone, on its share of the thresholds, from the view it last had. */
export class Twin {
  readonly #machine: Machine;

  constructor(
    private readonly registration: BreakerRegistration,
    private readonly narrator: Narrator,
    private readonly degraded: boolean,
    private readonly basis: View | undefined,
    record: CircuitRecord,
  ) {
    this.#machine = new Machine(record);
  }

  /** False once Redis has news of the circuit, or the twin's own is long out of date. */
  follows(view: View | undefined, now: number): boolean {
    const { at, openUntil = at } = this.#machine.record;
    return view?.generation === this.basis?.generation && now - Math.max(at, openUntil) < MEMORY_MS;
  }

  decide(now: number): Verdict {
    const rules = this.#rules();
    const { record } = this.#machine.advance(now, rules.windowMs);
    const probe = this.#machine.grantProbe(rules);
    const verdict = probe ? ticket(record.generation, probe, this.degraded) : verdictOf(record, now, this.degraded);
    this.#tell();
    return verdict;
  }

  report(run: Run, replica: string, now: number): void {
    const rules = this.#rules();
    this.#machine.advance(now, rules.windowMs).report(rules, run, replica);
    this.#tell();
  }

  release(probe: string): void {
    this.#machine.release(probe);
  }

  read(now: number): CircuitRecord {
    this.#machine.advance(now, this.#rules().windowMs);
    this.#tell();
    return this.#machine.record;
  }

  #rules(): Rules {
    const { registration } = this;
    if (registration.replicas === 1) return registration.settings.rules;
    const rules = { ...registration.settings.rules };
    for (const field of FLEET_COUNTS) {
      const amount = rules[field];
      if (amount !== undefined) rules[field] = registration.share(amount);
    }
    return rules;
  }

  /** Last in each method, since a listener may call the breaker. */
  #tell(): void {
    const { changes, record } = this.#machine;
    for (let change = changes.shift(); change; change = changes.shift()) {
      if (change.from !== change.to) this.registration.counts[ENTERED[change.to]]++;
      this.narrator.tellLocal(change.from, change.to, change.cause, this.degraded);
    }
    this.narrator.align(record.state, this.degraded);
  }
}
