// Holds a client's first calls until it has the fleet's patches, so that no call runs ahead of an operator's change.
import { clearInterval, setInterval } from '../core/timers.js';
import type { Store } from '../redis/store.js';

/** The wait is at most 2 s. It is counted in ticks, so that a process that is busy starting does not use it up. */
const TICKS = 20;
const TICK_MS = 100;

export class StartUp {
  /** How many calls are being held. */
  waiting = 0;

  #ended: Promise<void> | undefined;
  #resolve = (): void => {};
  readonly #timer: NodeJS.Timeout;

  constructor(private readonly store: Store) {
    this.#ended = new Promise((resolve) => {
      this.#resolve = resolve;
    });
    let ticks = 0;
    this.#timer = setInterval(() => {
      if (++ticks >= TICKS) this.giveUp();
    }, TICK_MS);
  }

  /** The promise for a call to wait on, or `undefined` once start-up is over. */
  wait(): Promise<void> | undefined {
    if (this.#ended) this.waiting++;
    return this.#ended;
  }

  /** Lets the held calls go on. */
  end(): void {
    clearInterval(this.#timer);
    this.#ended = undefined;
    this.waiting = 0;
    this.#resolve();
  }

  /** Lets the held calls go on as in an outage, because Redis is slow to connect or has refused this client. */
  giveUp(): void {
    this.store.stopWaiting();
    this.end();
  }
}
