import { LRUCache } from 'lru-cache';
import { clearTimeout, setTimeout } from '../core/timers.js';
import type { Message } from '../fleet/messages.js';
import type { Runtime } from '../fleet/runtime.js';
import { SharedPolicy } from '../fleet/shared-policy.js';
import { AllSubjects } from './all-subjects.js';
import { BreakerHandle } from './breaker.js';
import { Circuit, type CircuitHost } from './circuit.js';
import { IndexQueue } from './open-index.js';
import { type BreakerPolicy, breakerKind } from './options.js';
import { TransitionEmitter } from './transitions.js';
import type { Breaker, BreakerOptions } from './types.js';

/** About 20,000 subjects of ordinary length, across all of a client's breakers. */
const MAX_BYTES = 24_000_000;
const BYTES_PER_CIRCUIT = 1000;
/** Half of the 10 ms within which a success is reported. */
const FLUSH_MS = 5;
const FIRST_SWEEP = 1000;
/** About this many replicas index a transition that they only hear of, in case the one that made it does not. */
const BACKUP_INDEXERS = 4;
/** Stands for the breaker itself in a list of subjects, none of which can be empty. */
const THE_BREAKER = '';

/** The breakers of one client, and their circuits, in bounded memory. */
export class Breakers implements CircuitHost {
  readonly emitter: TransitionEmitter;
  /** Never evicted: breakers' own circuits, those with traffic or probes under way, and those under a hold. */
  readonly #retained = new Map<string, Circuit>();
  readonly #recent = new LRUCache<string, Circuit>({
    maxSize: MAX_BYTES,
    sizeCalculation: (_, key) => BYTES_PER_CIRCUIT + 3 * key.length,
  });
  /** By breaker name. */
  readonly #allSubjects = new Map<string, AllSubjects>();
  readonly #index: IndexQueue | undefined;
  readonly #unflushed = new Set<Circuit>();
  #flushTimer: NodeJS.Timeout | undefined;
  #tokens = 0;
  #sweepAt = FIRST_SWEEP;
  #closing = false;

  constructor(private readonly runtime: Runtime) {
    this.emitter = new TransitionEmitter(runtime.events);
    this.#index = runtime.store && new IndexQueue({ runtime, store: runtime.store });
    const hear = (message: Message<'circuit'>): void => this.#hear(message);
    runtime.messages.on('circuit', hear).on('ownCircuit', hear);
    runtime.messages.on('circuit', (message) => this.#backUpIndex(message));
    runtime.messages.on('allSubjects', ({ name, record }) => this.#allSubjects.get(name)?.hearRecord(record));
    // Messages were missed. The two connections come back in either order, and the read has to follow both.
    const catchUp = (): void => {
      for (const circuit of [...this.#retained.values()]) circuit.catchUp();
      for (const allSubjects of this.#allSubjects.values()) void allSubjects.read();
    };
    runtime.store?.on('up', catchUp).on('subscribed', catchUp);
  }

  get closing(): boolean {
    return this.#closing;
  }

  declare(name: string, options: BreakerOptions = {}): Breaker {
    const { runtime } = this;
    const policy = new SharedPolicy(runtime, breakerKind, name, options);
    return runtime.registry.declare(policy, () => {
      const allSubjects = runtime.store && new AllSubjects({ runtime, store: runtime.store }, name);
      if (allSubjects) this.#allSubjects.set(name, allSubjects);
      void allSubjects?.read();
      this.circuitOf(policy, undefined, policy.keyOf(undefined)).catchUp();
      runtime.marks?.watch(
        policy.id,
        'hold',
        (subjects) => Promise.all(subjects.map((subject) => this.#readHold(policy, subject))),
        () => [THE_BREAKER, ...this.#heldSubjects(policy)],
      );
      return new BreakerHandle(this, policy, allSubjects);
    });
  }

  circuitOf(policy: BreakerPolicy, subject: string | undefined, key: string): Circuit {
    let circuit = this.#recent.get(key);
    if (circuit === undefined) {
      this.#sweep();
      const allSubjects = subject === undefined ? undefined : this.#allSubjects.get(policy.name);
      circuit = this.#retained.get(key) ?? new Circuit(this, policy, subject, key, allSubjects);
      (subject === undefined ? this.#retained : this.#recent).set(key, circuit);
    }
    return circuit;
  }

  newToken(): string {
    return `${this.runtime.id}-${(++this.#tokens).toString(36)}`;
  }

  retain(circuit: Circuit, needed: boolean): void {
    if (needed) this.#retained.set(circuit.key, circuit);
    else this.#retained.delete(circuit.key);
  }

  flushSoon(circuit: Circuit): void {
    this.#unflushed.add(circuit);
    this.#flushTimer ??= setTimeout(() => {
      const due = [...this.#unflushed];
      this.#unflushed.clear();
      this.#flushTimer = undefined;
      for (const each of due) if (this.#retained.get(each.key) === each) each.flush();
    }, FLUSH_MS).unref();
  }

  reindex({ policy, subject }: Circuit): void {
    if (subject !== undefined) this.#index?.add(policy.name, subject);
  }

  /** Reports the outcomes so far, and lists the subjects that they open. */
  async flush(): Promise<void> {
    await this.#flushAll();
    await this.#index?.flush();
  }

  /** Reports what is pending, and frees running probes, whose outcomes Redis would never hear. */
  async close(): Promise<void> {
    this.#closing = true;
    // A reply that is on its way may bring more probes.
    await this.#flushAll();
    for (const circuit of [...this.#retained.values()]) {
      for (const probe of [...circuit.local.probes]) circuit.releaseProbe(probe);
    }
    await this.#flushAll();
    clearTimeout(this.#flushTimer);
    await this.#index?.close();
  }

  #flushAll(): Promise<unknown> {
    return Promise.all([...this.#retained.values()].map((circuit) => circuit.flush()));
  }

  #readHold(policy: BreakerPolicy, subject: string): Promise<unknown> {
    if (subject !== THE_BREAKER) return this.circuitOf(policy, subject, policy.keyOf(subject)).readForOutage();
    const own = this.circuitOf(policy, undefined, policy.keyOf(undefined));
    return Promise.all([own.readForOutage(), this.#allSubjects.get(policy.name)?.read()]);
  }

  #heldSubjects(policy: BreakerPolicy): string[] {
    const held = [...this.#retained.values()].filter((each) => each.policy === policy && each.local.cache.view?.hold);
    return held.flatMap(({ subject }) => subject ?? []);
  }

  #hear(message: Message<'circuit'>): void {
    const { name, subject, from, to, cause, generation, hold } = message;
    const policy = this.runtime.registry.find<BreakerPolicy>('breaker', name);
    if (policy === undefined) return;
    if (subject === undefined) this.#allSubjects.get(name)?.hearBreaker(message);
    const key = policy.keyOf(subject);
    // Other replicas' subjects cost no memory here, unless an operator holds them.
    const circuit = this.#retained.get(key) ?? this.#recent.peek(key) ?? (hold && this.circuitOf(policy, subject, key));
    if (circuit) circuit.hear(message);
    else this.emitter.emit({ name, subject, from, to, cause, degraded: false }, generation);
  }

  /** A client that declares nothing, such as the admin server, always does. */
  #backUpIndex({ name, subject }: Message<'circuit'>): void {
    if (subject === undefined) return;
    const { registry } = this.runtime;
    const policy = registry.find<BreakerPolicy>('breaker', name);
    const isChosen = policy ? Math.random() * policy.replicas < BACKUP_INDEXERS : registry.registrations.length === 0;
    if (isChosen) this.#index?.add(name, subject);
  }

  /** Lets go of subjects whose holds and probes have run out, each time the retained circuits have doubled. */
  #sweep(): void {
    if (this.#retained.size < this.#sweepAt) return;
    const now = this.runtime.now();
    for (const circuit of this.#retained.values()) circuit.updateRetention(now);
    this.#sweepAt = Math.max(FIRST_SWEEP, 2 * this.#retained.size);
  }
}
