import { clearTimeout, setTimeout } from 'node:timers';
import { LRUCache } from 'lru-cache';
import type { Runtime } from '../fleet/runtime.js';
import { Announcer } from './announcer.js';
import { Circuit, type CircuitHost } from './circuit.js';
import type { BreakerRegistration } from './twin.js';

/** About 20,000 subjects of ordinary length, across all of a client's breakers. */
const MAX_BYTES = 24_000_000;
const BYTES_PER_CIRCUIT = 1000;
/** Half of the 10 ms within which a success is reported. */
const FLUSH_MS = 5;
const FIRST_SWEEP = 1000;

/** A client's circuits, in bounded memory. A key has one circuit for as long as that matters. */
export class Circuits implements CircuitHost {
  readonly announcer: Announcer;
  /** Breakers' own circuits, those with traffic or probes under way, and those under an operator's hold. */
  readonly kept = new Map<string, Circuit>();
  /** The names of the breakers that have had a subject here. */
  readonly withSubjects = new Set<string>();
  closing = false;
  readonly #recent = new LRUCache<string, Circuit>({
    maxSize: MAX_BYTES,
    sizeCalculation: (_, key) => BYTES_PER_CIRCUIT + 3 * key.length,
  });
  readonly #unflushed = new Set<Circuit>();
  #timer: NodeJS.Timeout | undefined;
  #tokens = 0;
  #sweepAt = FIRST_SWEEP;

  constructor(readonly runtime: Runtime) {
    this.announcer = new Announcer(runtime.events);
  }

  /** Does not count as a use. */
  find(key: string): Circuit | undefined {
    return this.kept.get(key) ?? this.#recent.peek(key);
  }

  get(registration: BreakerRegistration, subject: string | undefined, key: string): Circuit {
    let circuit = this.#recent.get(key);
    if (circuit === undefined) {
      if (subject !== undefined) this.withSubjects.add(registration.name);
      this.#sweep();
      circuit = this.kept.get(key) ?? new Circuit(this, registration, subject, key);
      (subject === undefined ? this.kept : this.#recent).set(key, circuit);
    }
    return circuit;
  }

  token(): string {
    return `${this.runtime.id}-${(++this.#tokens).toString(36)}`;
  }

  keep(circuit: Circuit, needed: boolean): void {
    if (needed) this.kept.set(circuit.key, circuit);
    else this.kept.delete(circuit.key);
  }

  flushSoon(circuit: Circuit): void {
    this.#unflushed.add(circuit);
    this.#timer ??= setTimeout(() => {
      const due = [...this.#unflushed];
      this.#unflushed.clear();
      this.#timer = undefined;
      for (const each of due) if (this.kept.get(each.key) === each) each.flush();
    }, FLUSH_MS).unref();
  }

  /** Reports what is pending, and frees running probes, whose outcomes Redis would never hear. */
  async close(): Promise<void> {
    this.closing = true;
    // A reply that is on its way may bring more probes.
    await this.#flushAll();
    for (const circuit of [...this.kept.values()]) {
      for (const probe of [...circuit.local.probes]) circuit.release(probe);
    }
    await this.#flushAll();
    clearTimeout(this.#timer);
  }

  #flushAll(): Promise<unknown> {
    return Promise.all([...this.kept.values()].map((circuit) => circuit.flush()));
  }

  /** Lets go of subjects whose holds and probes have run out, each time the kept circuits have doubled. */
  #sweep(): void {
    if (this.kept.size < this.#sweepAt) return;
    const now = this.runtime.now();
    for (const circuit of this.kept.values()) circuit.reconsider(now);
    this.#sweepAt = Math.max(FIRST_SWEEP, 2 * this.kept.size);
  }
}
