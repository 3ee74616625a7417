import { performance } from '../core/timers.js';
import { type Admission, type Answer, admission, answerOf } from './admission.js';
import { type Change, type CircuitRecord, endOf, type View, viewOf } from './record.js';
import { StateMachine } from './state-machine.js';

/** How long a view may answer calls, and so the longest delay that a lost message can cause. */
const VIEW_TTL_MS = 250;

/** The last that this replica saw of a circuit in Redis, and whether calls may still be answered from it. */
export class ViewCache {
  #view: View | undefined;
  #admission: Admission | undefined;
  /** These two are on `performance.now()`. */
  #freshUntil = 0;
  #receivedAt = 0;
  #goodForMs = 0;

  constructor(private readonly clock: (() => number) | undefined) {}

  get view(): View | undefined {
    return this.#view;
  }

  /** `undefined` if Redis has to be asked. `localNow` is `performance.now()`. */
  answer(localNow: number): Answer | undefined {
    const view = this.#view;
    if (localNow >= this.#freshUntil || view === undefined) return undefined;
    const ageMs = this.clock ? this.clock() - view.at : localNow - this.#receivedAt;
    if (ageMs < 0 || ageMs >= this.#goodForMs) return undefined;
    return this.#admission ?? answerOf(view, view.at + ageMs);
  }

  /** For an outage. If the clock has stepped back, each wait keeps the length it had left, as it does in Redis. */
  viewAt(now: number): View | undefined {
    if (this.#view && now < this.#view.at) {
      this.#view = viewOf(new StateMachine({ ...this.#view }).advance(now).record);
      this.invalidate();
    }
    return this.#view;
  }

  /** Takes a reply to a read that was sent at `sentAt`. */
  renew(record: CircuitRecord | undefined, sentAt: number): void {
    this.#view = record && viewOf(record);
    this.invalidate();
    if (record === undefined || record.state === 'half-open') return;
    this.#admission = record.state === 'closed' ? admission(record.generation) : undefined;
    this.#receivedAt = performance.now();
    this.#goodForMs = Math.min(VIEW_TTL_MS, (endOf(record) ?? Infinity) - record.at);
    this.#freshUntil = sentAt + (this.clock ? VIEW_TTL_MS : this.#goodForMs);
  }

  /** A message never answers a call while Redis is up. What it says is kept for an outage. */
  hear(change: Change): void {
    if (change.generation === this.#view?.generation) return;
    this.invalidate();
    if (change.revision > (this.#view?.revision ?? 0)) {
      this.#view = viewOf({ ...change, state: change.to, since: change.at });
    }
  }

  /**
   * Takes a record that no call asked for. It too is only kept for an outage, and only if it would matter there.
   * `viewBefore` is the view when the read was sent: one that has come since may be newer than the record.
   */
  prime(record: CircuitRecord | undefined, viewBefore: View | undefined): void {
    const view = this.#view;
    if (record?.generation === view?.generation) return;
    if (view !== viewBefore && (record?.revision ?? 0) <= (view?.revision ?? 0)) return;
    if (view === undefined && record?.state === 'closed' && record.hold === undefined) return;
    this.#view = record && viewOf(record);
    this.invalidate();
  }

  invalidate(): void {
    this.#freshUntil = 0;
  }
}
