import { type Call, RedisFailure, type Values } from '../redis/call.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import { Exchange, type Occupancy } from './exchange.js';
import { bulkheadKeys } from './keys.js';
import type { Ledger } from './ledger.js';
import { queueSize } from './options.js';
import type { Ticket } from './ticket.js';

/** Keeps a script call to a millisecond or two, and its lists within what Lua's `unpack` returns. */
const MAX_TICKETS_A_CALL = 512;

interface LinkHost {
  onReply(occupancy: Occupancy): void;
  onFailure(error: Error): void;
}

/**
 * Carries one ledger's news to Redis, all that has gathered in one call. Only one call is in flight at a time: one
 * that is resent may be passed by a later one, and a release must never come before its own acquire or renewal.
 */
export class Link implements Call {
  readonly script = scripts.bulkheadSync;
  readonly keys: readonly string[];
  /** From the last call, if that was answered. */
  occupancy: Occupancy | undefined;

  #submitted = false;
  #exchange: Exchange | undefined;
  #releases: Ticket[] = [];
  readonly #checks = new Set<Ticket>();
  #checkAll = false;
  /** Who waits for the call that takes the last of `#releases`, and who for the call in flight. */
  #afterNext: { promise: Promise<void>; resolve: () => void } | undefined;
  #afterThis: (() => void) | undefined;

  constructor(
    private readonly store: Store,
    private readonly ledger: Ledger,
    private readonly host: LinkHost,
  ) {
    this.keys = bulkheadKeys(ledger.address.stem);
  }

  get isDown(): boolean {
    return this.store.isDown(this.keys[0] as string);
  }

  get owesReleases(): boolean {
    return this.#releases.length > 0;
  }

  get isIdle(): boolean {
    return !this.#submitted && !this.owesReleases;
  }

  /** Renews the ticket's lease with the next call, and learns what became of it. */
  check(ticket: Ticket): void {
    this.#checks.add(ticket);
  }

  checkAll(): void {
    this.#checkAll = true;
  }

  /** Only the answer to the call in flight shows whether Redis knows the tickets in it. */
  release(ticket: Ticket): void {
    this.#checks.delete(ticket);
    if (ticket.known || this.#exchange) this.#releases.push(ticket);
  }

  /** Resolves once a call has carried every release so far, or has failed. */
  synced(): Promise<void> {
    if (this.#afterNext === undefined) {
      let resolve = (): void => {};
      const promise = new Promise<void>((settle) => {
        resolve = settle;
      });
      this.#afterNext = { promise, resolve };
    }
    const { promise } = this.#afterNext;
    this.send();
    return promise;
  }

  /** Submits a call, unless one is under way or there is nothing to say. */
  send(): void {
    if (this.#submitted) return;
    const { arriving, tickets } = this.ledger;
    const mustCheck = this.#checks.size > 0 || (this.#checkAll && tickets.size > 0);
    if (arriving.size === 0 && !mustCheck && !this.owesReleases && !this.#afterNext) return;
    this.#submitted = true;
    this.store.submit(this);
  }

  get spec(): string {
    const { runtime, registration } = this.ledger.address;
    const { maxConcurrent, leaseMs } = registration.settings;
    const maxQueue = queueSize(registration.settings);
    return `{"replica":"${runtime.id}","maxConcurrent":${maxConcurrent},"maxQueue":${maxQueue},"leaseMs":${leaseMs}}`;
  }

  /** First read as the call leaves, so that it takes in everything up to then. */
  get args(): string {
    this.#exchange ??= this.#gather();
    return this.#exchange.args;
  }

  resolve(values: Values): void {
    const exchange = this.#exchange as Exchange;
    exchange.markKnown();
    this.occupancy = exchange.apply(values, (ticket) => this.check(ticket));
    this.#finish();
    this.host.onReply(this.occupancy);
  }

  reject(error: Error): void {
    if (error instanceof RedisFailure && error.mayHaveRun) this.#exchange?.markKnown();
    this.#releases = (this.#exchange?.release ?? []).concat(this.#releases);
    this.#checkAll = true;
    this.occupancy = undefined;
    this.#afterNext?.resolve();
    this.#afterNext = undefined;
    this.#finish();
    this.host.onFailure(error);
  }

  #finish(): void {
    this.#releases = this.#releases.filter(({ known }) => known);
    this.#afterThis?.();
    this.#afterThis = this.#exchange = undefined;
    this.#submitted = false;
  }

  /** Newcomers go last, so that they meet neither a place already given up nor room that running work needs. */
  #gather(): Exchange {
    const { ledger } = this;
    if (this.#checkAll) {
      this.#checkAll = false;
      this.#checks.clear();
      for (const ticket of ledger.holding.front().concat(ledger.waiting.front())) this.#checks.add(ticket);
    }
    const release = this.#releases.splice(0, MAX_TICKETS_A_CALL);
    const check: Ticket[] = [];
    for (const ticket of this.#checks) {
      if (release.length + check.length === MAX_TICKETS_A_CALL) break;
      this.#checks.delete(ticket);
      check.push(ticket);
    }
    const acquire = ledger.arriving.front(MAX_TICKETS_A_CALL - release.length - check.length);
    if (!this.owesReleases) {
      this.#afterThis = this.#afterNext?.resolve;
      this.#afterNext = undefined;
    }
    return new Exchange(ledger, release, check, acquire);
  }
}
