import { Machine } from './machine.js';
import { type Change, type CircuitRecord, endOf, retryAfterMs, type View, viewOf } from './record.js';
import { denial, type Ticket, ticket, type Verdict } from './verdict.js';

/** The most that a lost message can cost. */
const VIEW_TTL_MS = 250;

/** What a closed, open or half-open circuit says to a call that is not a probe. */
export function verdictOf(view: View, now: number, degraded = false): Verdict {
  if (view.state === 'closed') return ticket(view.generation, undefined, degraded);
  return denial(view.hold ? 'held' : 'open', retryAfterMs(view, now));
}

/** The last that this replica saw of a circuit in Redis, and whether calls may still be answered from it. */
export class Cache {
  view: View | undefined;
  #ticket: Ticket | undefined;
  /** On the `performance.now()` clock. */
  #freshUntil = 0;
  #receivedAt = 0;
  #goodForMs = 0;

  constructor(private readonly clock: (() => number) | undefined) {}

  /** `undefined` if Redis has to be asked. */
  verdict(): Verdict | undefined {
    const localNow = performance.now();
    const { view } = this;
    if (localNow >= this.#freshUntil || view === undefined) return undefined;
    const ageMs = this.clock ? this.clock() - view.at : localNow - this.#receivedAt;
    if (ageMs < 0 || ageMs >= this.#goodForMs) return undefined;
    return this.#ticket ?? verdictOf(view, view.at + ageMs);
  }

  /** For an outage. If the clock has stepped back, each wait keeps the length it had left, as it does in Redis. */
  viewAt(now: number): View | undefined {
    if (this.view && now < this.view.at) {
      this.view = viewOf(new Machine({ ...this.view }).advance(now).record);
      this.invalidate();
    }
    return this.view;
  }

  /** Takes a reply to a read that was sent at `sentAt`. */
  renew(record: CircuitRecord | undefined, sentAt: number): void {
    this.view = record && viewOf(record);
    this.invalidate();
    if (record === undefined || record.state === 'half-open') return;
    this.#ticket = record.state === 'closed' ? ticket(record.generation) : undefined;
    this.#receivedAt = performance.now();
    this.#goodForMs = Math.min(VIEW_TTL_MS, (endOf(record) ?? Infinity) - record.at);
    this.#freshUntil = sentAt + (this.clock ? VIEW_TTL_MS : this.#goodForMs);
  }

  /** A message never answers a call while Redis is up. What it says is kept for an outage. */
  hear(change: Change): void {
    if (change.generation === this.view?.generation) return;
    this.invalidate();
    if (change.revision > (this.view?.revision ?? 0)) {
      this.view = viewOf({ ...change, state: change.to, since: change.at });
    }
  }

  /** Takes a record that no call asked for. It too is only kept for an outage, and only if it would matter there. */
  prime(record: CircuitRecord | undefined): void {
    if (record && (record.hold || record.state !== 'closed')) this.view ??= viewOf(record);
  }

  invalidate(): void {
    this.#freshUntil = 0;
  }
}
