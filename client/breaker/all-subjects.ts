// What applies to all of a breaker's subjects: an operator's hold on the breaker, and their last reset. On Cluster the
// subjects are in other slots, so no script can apply these. Each replica reads them, and applies them itself.

import { performance } from '../core/timers.js';
import type { Connected } from '../fleet/runtime.js';
import { type AllSubjectsRecord, type CircuitView, type Hold, withBreakerHold } from './record.js';
import { allSubjectsKey, read, readAllSubjects } from './script.js';

/**
 * How long a read is trusted, from when it was sent. An operator's command waits this long before it answers, so
 * even strict breakers obey it from then on, without a second read for every call.
 */
export const ALL_SUBJECTS_TTL_MS = 250;

/** What is kept of the breaker's own circuit. */
type BreakerRecord = Pick<CircuitView, 'revision' | 'hold'>;

function newer<Stored extends { revision: number }>(a: Stored | undefined, b: Stored | undefined): Stored | undefined {
  return (b?.revision ?? 0) > (a?.revision ?? 0) ? b : a;
}

export class AllSubjects {
  readonly #key: string;
  readonly #breakerKey: string;
  #record: AllSubjectsRecord | undefined;
  #breaker: BreakerRecord | undefined;
  /** On `performance.now()`. */
  #freshUntil = 0;
  #reading: Promise<void> | undefined;
  /** Counts messages. One that comes during a read may be newer than its reply. */
  #messages = 0;

  constructor(
    private readonly client: Connected,
    name: string,
  ) {
    this.#key = allSubjectsKey(client.runtime, name);
    this.#breakerKey = client.runtime.keys.of('breaker', name);
  }

  /** The hold in force. It is kept while Redis is down, and lapses on time. */
  get hold(): Hold | undefined {
    // Every call of a subject comes here, so the clock is read only if there is a hold.
    if (this.#record?.hold === undefined && this.#breaker?.hold === undefined) return undefined;
    return this.record.hold;
  }

  get resetAt(): number | undefined {
    return this.#record?.resetAt;
  }

  get record(): AllSubjectsRecord {
    return withBreakerHold(this.#record, this.#breaker?.hold, this.client.runtime.now());
  }

  /** Gives a promise, which never rejects, if what is known here is too old to decide on. */
  refresh(): Promise<void> | undefined {
    if (performance.now() < this.#freshUntil) return this.#reading;
    return this.client.store.isDown(this.#key) ? undefined : this.read();
  }

  read(): Promise<void> {
    this.#freshUntil = performance.now() + ALL_SUBJECTS_TTL_MS;
    const messagesBefore = this.#messages;
    const { store } = this.client;
    const reading = Promise.all([readAllSubjects(store, this.#key), read(store, this.#breakerKey)])
      .then(([record, { record: breaker }]) => {
        const isLatest = this.#messages === messagesBefore;
        this.#record = isLatest ? record : newer(record, this.#record);
        this.#breaker = isLatest ? breaker : newer<BreakerRecord>(breaker, this.#breaker);
      })
      .catch(() => {
        // Redis is down. What was last known holds, and it is read again when Redis is back.
      })
      .finally(() => {
        if (this.#reading === reading) this.#reading = undefined;
      });
    this.#reading = reading;
    return reading;
  }

  hearRecord(record: AllSubjectsRecord): void {
    this.#messages++;
    this.#record = newer(this.#record, record);
  }

  /** Takes a change of the breaker's own circuit. */
  hearBreaker(change: BreakerRecord): void {
    this.#messages++;
    this.#breaker = newer(this.#breaker, change);
  }
}
