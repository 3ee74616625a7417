import { ConfigError } from '../core/errors.js';
import { MAX_PENDING_CALLS, type Runtime } from '../fleet/runtime.js';
import { RedisFailure } from '../redis/call.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Announcer } from './announcer.js';
import { verdictOf } from './cache.js';
import { Exchange, type ExchangeOwner, type Reply } from './exchange.js';
import { Local } from './local.js';
import { isLocalId } from './machine.js';
import { Narrator } from './narrator.js';
import { Outbox } from './outbox.js';
import { type Change, keysOf, parseRecord, type Run, statusOf } from './record.js';
import { type BreakerRegistration, ENTERED } from './twin.js';
import type { BreakerStatus } from './types.js';
import { denial, ticket, type Verdict } from './verdict.js';

/** What the circuits of one client share. */
export interface CircuitHost {
  readonly runtime: Runtime;
  readonly announcer: Announcer;
  /** The client is closing, and could not report a probe. */
  readonly closing: boolean;
  /** Never repeats, in any process. */
  token(): string;
  /** Says whether a circuit holds something that must outlive eviction. */
  keep(circuit: Circuit, needed: boolean): void;
  /** Calls `flush` on the circuit shortly. */
  flushSoon(circuit: Circuit): void;
}

/** This replica's end of one circuit. It sends each question to the view, to Redis or to the twin. */
export class Circuit implements ExchangeOwner {
  readonly local: Local;
  readonly #narrator: Narrator;
  /** Absent under `redis: 'memory'`. */
  readonly #outbox: Outbox | undefined;

  constructor(
    private readonly host: CircuitHost,
    private readonly registration: BreakerRegistration,
    readonly subject: string | undefined,
    readonly key: string,
  ) {
    const { runtime, announcer } = host;
    this.#narrator = new Narrator(announcer, registration.name, subject);
    this.local = new Local(runtime, registration, this.#narrator);
    this.#outbox = runtime.store && new Outbox(runtime.store, this.#newExchange.bind(this));
  }

  get keys(): string[] {
    return keysOf(this.key);
  }

  get spec(): string {
    return this.registration.settings.spec;
  }

  /** The verdict, if it can be had at once from the view or under `'memory'`. */
  peek(): Verdict | undefined {
    if (this.#outbox === undefined) return this.local.decide();
    return this.registration.settings.strict || !this.#reachable() ? undefined : this.local.cache.verdict();
  }

  ask(): Verdict | Promise<Verdict> {
    const outbox = this.#reachable();
    if (!outbox || this.host.closing) return this.local.decide();
    const { askers } = outbox.draft;
    if (askers.length >= MAX_PENDING_CALLS) return denial('overloaded');
    return new Promise((resolve, reject) => {
      askers.push({ resolve, reject });
      outbox.pump();
    });
  }

  /** Gives a promise, which never rejects, if the caller is to wait for Redis to hear of it. */
  report(run: Run): Promise<unknown> | undefined {
    const outbox = this.#reachable();
    const granted = run.probe !== undefined && this.local.release(run.probe);
    if (!outbox) {
      if (granted) this.#outbox?.draft.released.push(run.probe as string);
      this.local.report(run);
      return undefined;
    }
    const { draft } = outbox;
    const first = draft.add(run);
    if (run.failed || run.slow || run.probe || this.registration.settings.strict) return outbox.send(draft);
    if (first) this.host.flushSoon(this);
    return undefined;
  }

  /** Frees the place of a probe that has nothing to report. In an outage, Redis is told when it is back. */
  release(probe: string): Promise<unknown> | undefined {
    if (!this.local.release(probe)) return undefined;
    this.#outbox?.draft.released.push(probe);
    const outbox = this.#reachable();
    return outbox?.send();
  }

  async status(): Promise<BreakerStatus> {
    const { name } = this.registration;
    const outbox = this.#reachable();
    const result = outbox && (await outbox.send());
    if (result && !(result instanceof Error)) return statusOf(name, this.subject, result.record);
    return { ...statusOf(name, this.subject, this.local.read()), degraded: this.#outbox !== undefined };
  }

  hear(change: Change): void {
    const outbox = this.#outbox;
    this.local.cache.hear(change);
    this.reconsider();
    if (outbox?.flying?.sealed) outbox.flying.overtakenBy = Math.max(outbox.flying.overtakenBy, change.revision);
    // A read brings the changes whose messages were lost, so that listeners get them in order.
    if (outbox && this.#narrator.skips(change)) void outbox.send().then(() => this.#narrator.tell(change));
    else this.#narrator.tell(change);
  }

  /** Sends what is waiting. Resolves once all of it has been answered. */
  flush(): Promise<unknown> | undefined {
    const outbox = this.#outbox;
    return outbox?.last ? outbox.send(outbox.last) : outbox?.flying?.done;
  }

  /** Reads Redis though no call is asking, so that an idle replica knows of a hold when an outage comes. */
  catchUp(): void {
    const { cache } = this.local;
    if (cache.view !== undefined || this.#outbox?.busy) return void this.#reachable()?.send();
    // A breaker that has had no calls here is read without a write.
    this.host.runtime.store
      ?.call(scripts.breakerRead, this.keys)
      .then(([, record]) => cache.prime(parseRecord(record)))
      .catch(() => {
        // Redis is down, and this runs again when it is back.
      });
  }

  /** Tells the host whether this circuit may be forgotten. Given the time, what has run out no longer counts. */
  reconsider(now = 0): void {
    this.host.keep(this, this.subject === undefined || this.#outbox?.busy === true || now < this.local.neededUntil);
  }

  envelope(): { name: string; subject: string | undefined; id: string; label: string; heard: number | undefined } {
    const { id, label } = this.host.runtime;
    return { name: this.registration.name, subject: this.subject, id, label, heard: this.#narrator.heard };
  }

  landed(exchange: Exchange, result: Reply | Error): void {
    const outbox = this.#outbox as Outbox;
    outbox.flying = undefined;
    try {
      if (result instanceof Error) this.#fallBack(outbox, exchange, result);
      else this.#learn(outbox, exchange, result);
    } catch (error) {
      // Only a broken injected clock throws here.
      for (const { reject } of exchange.askers) reject(error);
    }
    outbox.pump();
    this.reconsider();
  }

  #learn(outbox: Outbox, exchange: Exchange, { record, probes, missed, made }: Reply): void {
    const current = exchange.overtakenBy <= (record?.revision ?? 0);
    if (current) this.local.renew(record, exchange.sentAt);
    // Askers go round again only once, or a circuit that changes faster than a round trip would never answer them.
    if (record && (current || exchange.final || this.host.closing)) {
      this.local.grant(probes, record.at);
      const verdict = verdictOf(record, record.at);
      for (const [index, { resolve }] of exchange.askers.entries()) {
        resolve(index < probes.length ? ticket(record.generation, probes[index]) : verdict);
      }
    } else if (exchange.askers.length > 0) {
      const { draft } = outbox;
      draft.askers = [...exchange.askers, ...draft.askers];
      draft.released.push(...probes);
      draft.final = true;
    }

    for (const { from, to } of made) if (from !== to) this.registration.counts[ENTERED[to]]++;
    for (const change of [...missed, ...made]) this.#narrator.tell(change);
    if (!current) return;
    this.#narrator.heard = record?.revision ?? this.#narrator.heard;
    this.#narrator.align(record?.state ?? 'closed', false, record?.generation);
    // Those who came while the read was in flight need no read of their own.
    const askers = outbox.last?.askers ?? [];
    const verdict = askers.length > 0 && this.peek();
    if (verdict) for (const { resolve } of askers.splice(0)) resolve(verdict);
  }

  /** Outcomes are never sent twice. Freeing a probe's place twice is harmless, so that is tried again. */
  #fallBack(outbox: Outbox, exchange: Exchange, error: Error): void {
    const { runs, askers } = exchange;
    const mayHaveRun = error instanceof RedisFailure && error.mayHaveRun;
    const lost = [
      ...exchange.released,
      ...runs.flatMap(({ probe }) => (probe === undefined || isLocalId(probe) ? [] : [probe])),
      ...exchange.probeIds(mayHaveRun ? Math.min(askers.length, this.registration.settings.rules.probes) : 0),
    ];
    if (lost.length > 0) outbox.draft.released.push(...lost);
    if (mayHaveRun && this.#reachable()) this.host.flushSoon(this);
    this.local.cache.invalidate();
    if (error instanceof ConfigError) throw error;
    for (const run of runs) this.local.report(run);
    for (const { resolve } of askers) resolve(this.local.decide());
  }

  #reachable(): Outbox | undefined {
    return this.host.runtime.store?.isDown(this.key) ? undefined : this.#outbox;
  }

  #newExchange(): Exchange {
    this.host.keep(this, true);
    return new Exchange(this, this.host.token());
  }
}
