import type { WhenRedisDown } from '../core/schema.js';
import type { Runtime } from '../fleet/runtime.js';
import { Cache, verdictOf } from './cache.js';
import { Machine } from './machine.js';
import type { Narrator } from './narrator.js';
import type { CircuitRecord, Run } from './record.js';
import { type BreakerRegistration, recordFrom, Twin } from './twin.js';
import { denial, ticket, type Verdict } from './verdict.js';

/** What this replica knows of a circuit, and how it answers from that alone: in an outage, or under `'memory'`. */
export class Local {
  readonly cache: Cache;
  /** The probes from Redis that are running here. */
  probes: string[] = [];
  /** When the last of them loses its place. */
  #probesUntil = 0;
  #twin: Twin | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly registration: BreakerRegistration,
    private readonly narrator: Narrator,
  ) {
    this.cache = new Cache(runtime.clock);
  }

  /** Until when forgetting the circuit would lose an operator's hold, or a probe to give back. */
  get neededUntil(): number {
    const hold = this.cache.view?.hold;
    return Math.max(hold ? (hold.expiresAt ?? Infinity) : 0, this.probes.length > 0 ? this.#probesUntil : 0);
  }

  decide(): Verdict {
    const now = this.runtime.now();
    const mode = this.#mode();
    if (mode === 'local') return this.#twinAt(now).decide(now);
    const view = this.cache.viewAt(now);
    if (view?.hold?.type === 'trip' && now < (view.hold.expiresAt ?? Infinity)) return verdictOf(view, now);
    return mode === 'allow' ? ticket(undefined, undefined, true) : denial('unavailable');
  }

  report(run: Run): void {
    if (this.#mode() !== 'local') return;
    const now = this.runtime.now();
    this.#twinAt(now).report(run, this.runtime.label, now);
  }

  read(): CircuitRecord {
    const now = this.runtime.now();
    if (this.#mode() === 'local') return this.#twinAt(now).read(now);
    return new Machine(recordFrom(this.cache.viewAt(now), now)).advance(now).record;
  }

  /** Redis granted these probes at `now`. */
  grant(probes: readonly string[], now: number): void {
    if (probes.length === 0) return;
    this.probes.push(...probes);
    this.#probesUntil = now + this.registration.settings.rules.probeTimeoutMs;
  }

  /** A probe has ended. True if it was one of Redis's, in the current generation. */
  release(probe: string): boolean {
    this.#twin?.release(probe);
    const index = this.probes.indexOf(probe);
    if (index >= 0) this.probes.splice(index, 1);
    return index >= 0;
  }

  /** Takes Redis's answer to a read that was sent at `sentAt`. */
  renew(record: CircuitRecord | undefined, sentAt: number): void {
    this.cache.renew(record, sentAt);
    if (this.probes.length > 0) this.probes = this.probes.filter((id) => record?.probes?.some((p) => p.id === id));
    if (!this.#twin?.follows(record, record?.at ?? 0)) this.#twin = undefined;
  }

  #mode(): WhenRedisDown {
    return this.runtime.store ? (this.registration.settings.whenRedisDown ?? this.runtime.whenRedisDown) : 'local';
  }

  #twinAt(now: number): Twin {
    // However short the outage, the first call after it reads Redis, and listeners learn where the twin differed.
    this.cache.invalidate();
    const view = this.cache.viewAt(now);
    // Only a reply ages a twin, and only a message can have changed the view since the last one.
    if (this.#twin?.follows(view, 0)) return this.#twin;
    const record = recordFrom(view, now);
    const forMs = this.registration.settings.rules.probeTimeoutMs;
    if (record.state === 'half-open') record.probes = this.probes.map((id) => ({ id, at: now, forMs }));
    this.#twin = new Twin(this.registration, this.narrator, this.runtime.store !== undefined, view, record);
    return this.#twin;
  }
}
