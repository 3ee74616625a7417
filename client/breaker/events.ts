// Turns transitions into `stateChange` events: each once, and in order. A replica learns of a transition from a reply,
// from a message, from both, or from its own state machine.

import { LRUCache } from 'lru-cache';
import type { BreakerState, Events, StateChangeEvent } from '../core/events.js';
import type { BreakerPolicy } from './options.js';
import type { CircuitChange, CircuitView, Transition } from './record.js';

/** A transition's reply and its message arrive close together, with far fewer transitions than this in between. */
const REMEMBERED = 10_000;
const COUNTER_OF = { open: 'opened', 'half-open': 'halfOpened', closed: 'closed' } as const;

/** Logs and emits a client's `stateChange` events. Each comes once, though a reply and a message may both tell of it. */
export class StateChangeEmitter {
  readonly #emitted = new LRUCache<string, true>({ maxSize: REMEMBERED, sizeCalculation: () => 1 });

  constructor(private readonly events: Events) {}

  /** `generation` is the one that the transition starts, if Redis knows of it. */
  emit(event: StateChangeEvent, generation?: string): void {
    if (event.from === event.to) return;
    if (generation !== undefined) {
      if (this.#emitted.has(generation)) return;
      this.#emitted.set(generation, true);
    }
    this.events.log(event.to === 'open' ? 'warn' : 'info', event, `A circuit is now ${event.to}`);
    this.events.emit('stateChange', event);
  }
}

/** Keeps one circuit's `stateChange` events in order, so that each starts from the state in which the last one ended. */
export class CircuitEvents {
  #revision: number | undefined;
  #state: BreakerState | undefined;

  constructor(
    private readonly emitter: StateChangeEmitter,
    private readonly policy: BreakerPolicy,
    private readonly subject: string | undefined,
  ) {}

  /** The newest revision that listeners have been told of. */
  get revision(): number | undefined {
    return this.#revision;
  }

  /** Whether changes before this one have been missed. */
  hasGapBefore({ revision }: CircuitChange): boolean {
    return this.#revision !== undefined && revision > this.#revision + 1;
  }

  /** Counts a transition that this replica's call brought about. */
  count({ from, to }: Transition): void {
    if (from !== to) this.policy.count(COUNTER_OF[to]);
  }

  /** A change that Redis made. An old one may come late, and must not set the order back. */
  emitShared({ from, to, cause, revision, generation }: CircuitChange): void {
    if (this.#revision === undefined || revision > this.#revision) {
      this.#revision = revision;
      this.resync(from, false);
      this.#state = to;
    }
    this.#emit(from, to, cause, false, generation);
  }

  /** A change that the local circuit made. */
  emitLocal(change: Transition, degraded: boolean): void {
    this.count(change);
    this.resync(change.from, degraded);
    this.#state = change.to;
    this.#emit(change.from, change.to, change.cause, degraded);
  }

  /** Redis has answered with the circuit as it stands, or with nothing stored. */
  resyncShared(record: CircuitView | undefined): void {
    this.#revision = record?.revision ?? this.#revision;
    this.resync(record?.state ?? 'closed', false, record?.generation);
  }

  /** The state in force may differ with no transition: Redis lost it, went down, or came back. */
  resync(state: BreakerState, degraded: boolean, generation?: string): void {
    const from = this.#state ?? state;
    this.#state = state;
    this.#emit(from, state, 'resync', degraded, generation);
  }

  #emit(from: BreakerState, to: BreakerState, cause: string, degraded: boolean, generation?: string): void {
    if (from === to) return;
    this.emitter.emit({ name: this.policy.name, subject: this.subject, from, to, cause, degraded }, generation);
  }
}
