// What this replica knows of a circuit in Redis: the last view of it, and the probes that are running here.
// A fresh view answers calls with no round trip. An old one is still kept, because local.ts starts from it.

import { performance } from '../core/timers.js';
import { admission, answerOf, type CircuitAdmission, type CircuitAnswer } from './answer.js';
import { type CircuitChange, type CircuitRecord, type CircuitView, endOf, viewOf } from './record.js';
import { recordAt } from './state-machine.js';

/** How long a view may answer calls, and so the longest delay that a lost message can cause. */
const VIEW_TTL_MS = 250;

export class CachedCircuit {
  #view: CircuitView | undefined;
  /** The answer to every call, if the view is of a closed circuit. */
  #admission: CircuitAdmission | undefined;
  /** These two are on `performance.now()`. */
  #freshUntil = 0;
  #receivedAt = 0;
  /** How long the view stays true, on Redis's clock or the injected one. */
  #goodForMs = 0;
  #probes: string[] = [];
  /** When the last of those probes loses its place. */
  #probesUntil = 0;

  constructor(private readonly clock: (() => number) | undefined) {}

  get view(): CircuitView | undefined {
    return this.#view;
  }

  /** The ids of the probes that Redis granted, and that are running here. */
  get probes(): readonly string[] {
    return this.#probes;
  }

  /** Until this time, forgetting the circuit would lose an operator's hold, or a probe to give back. */
  get neededUntil(): number {
    const hold = this.#view?.hold;
    const holdUntil = hold ? (hold.expiresAt ?? Infinity) : 0;
    return Math.max(holdUntil, this.#probes.length > 0 ? this.#probesUntil : 0);
  }

  /** Gives nothing if Redis has to be asked. `localNow` is `performance.now()`. */
  answer(localNow: number): CircuitAnswer | undefined {
    const view = this.#view;
    if (localNow >= this.#freshUntil || view === undefined) return undefined;
    const ageMs = this.clock ? this.clock() - view.at : localNow - this.#receivedAt;
    if (ageMs < 0 || ageMs >= this.#goodForMs) return undefined;
    return this.#admission ?? answerOf(view, view.at + ageMs);
  }

  /** For local.ts. If the clock has stepped back, each wait keeps the length it had left, as it does in Redis. */
  viewAt(now: number): CircuitView | undefined {
    if (this.#view && now < this.#view.at) this.#replace(recordAt(this.#view, now));
    return this.#view;
  }

  /** Takes Redis's reply to a script call that was sent at `sentAt`. Only such a reply makes the view fresh. */
  renew(record: CircuitRecord | undefined, sentAt: number): void {
    this.#replace(record);
    this.#probes = this.#probes.filter((id) => record?.probes?.some((probe) => probe.id === id));
    // Every call to a half-open circuit asks Redis, since it may get a probe.
    if (record === undefined || record.state === 'half-open') return;
    this.#admission = record.state === 'closed' ? admission(record.generation, undefined, false) : undefined;
    this.#receivedAt = performance.now();
    this.#goodForMs = Math.min(VIEW_TTL_MS, (endOf(record) ?? Infinity) - record.at);
    this.#freshUntil = sentAt + (this.clock ? VIEW_TTL_MS : this.#goodForMs);
  }

  /** Takes a message. It makes the next call ask Redis, and what it says is kept in case Redis goes down. */
  hear(change: CircuitChange): void {
    if (change.generation === this.#view?.generation) return;
    const isNewer = change.revision > (this.#view?.revision ?? 0);
    if (isNewer) this.#replace({ ...change, state: change.to, since: change.at });
    else this.invalidate();
  }

  /**
   * Takes a record that no call asked for, if it would matter with Redis down.
   * `viewBefore` is the view when the read was sent: one that has come since may be newer than the record.
   */
  preload(record: CircuitRecord | undefined, viewBefore: CircuitView | undefined): void {
    const view = this.#view;
    if (record?.generation === view?.generation) return;
    if (view !== viewBefore && (record?.revision ?? 0) <= (view?.revision ?? 0)) return;
    if (view === undefined && record?.state === 'closed' && record.hold === undefined) return;
    this.#replace(record);
  }

  /** Makes the next call ask Redis. */
  invalidate(): void {
    this.#freshUntil = 0;
  }

  addProbes(probes: readonly string[], expiresAt: number): void {
    if (probes.length === 0) return;
    this.#probes.push(...probes);
    this.#probesUntil = expiresAt;
  }

  /** Gives whether Redis granted this probe, and still counts it as running. */
  removeProbe(probe: string): boolean {
    const index = this.#probes.indexOf(probe);
    if (index >= 0) this.#probes.splice(index, 1);
    return index >= 0;
  }

  #replace(view: CircuitView | undefined): void {
    this.#view = view && viewOf(view);
    this.invalidate();
  }
}
