import type { BreakerState } from '../core/events.js';
import type { Announcer } from './announcer.js';
import type { Change } from './record.js';

/** Keeps one circuit's `stateChange` events a chain, each starting from the state in which the last one ended. */
export class Narrator {
  /** The newest revision that listeners have been told of. */
  heard: number | undefined;
  #told: BreakerState | undefined;

  constructor(
    private readonly announcer: Announcer,
    private readonly name: string,
    private readonly subject: string | undefined,
  ) {}

  /** Whether changes before this one have been missed. */
  skips({ revision }: Change): boolean {
    return this.heard !== undefined && revision > this.heard + 1;
  }

  /** A change that Redis made. One from before the first read comes late, and must not set the chain back. */
  tell({ from, to, cause, revision, generation }: Change): void {
    if (this.heard === undefined || revision > this.heard) {
      this.heard = revision;
      this.align(from, false);
      this.#told = to;
    }
    this.#announce(from, to, cause, false, generation);
  }

  /** A change that the twin made. */
  tellLocal(from: BreakerState, to: BreakerState, cause: string, degraded: boolean): void {
    this.align(from, degraded);
    this.#told = to;
    this.#announce(from, to, cause, degraded, undefined);
  }

  /** The state in force may differ with no transition: Redis lost it, or an outage began or ended. */
  align(state: BreakerState, degraded: boolean, generation?: string): void {
    const from = this.#told ?? state;
    this.#told = state;
    if (from !== state) this.#announce(from, state, 'resync', degraded, generation);
  }

  #announce(from: BreakerState, to: BreakerState, cause: string, degraded: boolean, generation?: string): void {
    this.announcer.announce({ name: this.name, subject: this.subject, from, to, cause, degraded }, generation);
  }
}
