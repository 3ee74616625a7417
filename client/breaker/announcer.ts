import { LRUCache } from 'lru-cache';
import type { Events, StateChangeEvent } from '../core/events.js';

/** A transition's reply and its message arrive close together, and far fewer transitions than this lie between. */
const REMEMBERED = 10_000;

/** Emits each transition once, though a replica may learn of it from a reply and from a message. */
export class Announcer {
  readonly #announced = new LRUCache<string, true>({ maxSize: REMEMBERED, sizeCalculation: () => 1 });

  constructor(private readonly events: Events) {}

  /** `generation` is the one that the transition starts, if Redis knows of it. */
  announce(event: StateChangeEvent, generation?: string): void {
    if (event.from === event.to) return;
    if (generation !== undefined) {
      if (this.#announced.has(generation)) return;
      this.#announced.set(generation, true);
    }
    this.events.log(event.to === 'open' ? 'warn' : 'info', event, `A circuit is now ${event.to}`);
    this.events.emit('stateChange', event);
  }
}
