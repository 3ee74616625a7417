import { RedisFailure, type Values } from '../redis/call.js';
import type { Store } from '../redis/store.js';
import { type Answer, Exchange } from './exchange.js';
import { Flight } from './flight.js';
import type { Ledger } from './ledger.js';
import { EMPTY_LOAD, MAX_TICKETS_A_CALL, Outbox } from './outbox.js';
import type { Ticket } from './ticket.js';

const MAX_FLIGHTS = 8;
/** A call leaves as soon as it has this many tickets, so that Redis works on it while this process fills the next. */
const EARLY_DEPARTURE = 128;

interface LinkHost {
  onReply(answer: Answer): void;
  onFailure(error: Error): void;
}

/**
 * Carries one ledger's news to Redis. A call that is resent may be passed by a later one, so calls overlap only
 * while their order does not matter: no ticket is in two of them, none renews, and there is room for every newcomer.
 */
export class Link {
  readonly outbox: Outbox;
  /** From the last call, if that was answered. */
  occupancy: Answer | undefined;

  /** In the order submitted. The first has not landed. */
  readonly #flights: Flight[] = [];
  /** Submitted, and not yet filled. */
  #boarding: Flight | undefined;
  /** Nothing more may leave until every flight has landed. */
  #mustDrain = false;
  /** Who waits for the call that takes the last release. */
  #nextSync: { promise: Promise<void>; resolve: () => void } | undefined;

  constructor(
    private readonly store: Store,
    private readonly ledger: Ledger,
    private readonly host: LinkHost,
  ) {
    this.outbox = new Outbox(ledger);
  }

  get isDown(): boolean {
    return this.store.isDown(this.ledger.address.key);
  }

  get isFlying(): boolean {
    return this.#flights.length > 0;
  }

  get isIdle(): boolean {
    return !this.isFlying && !this.outbox.owesReleases;
  }

  /** A release must never pass its own acquire or renewal, so a ticket in flight is released when it lands. */
  release(ticket: Ticket): void {
    if (ticket.inFlight) this.#mustDrain = true;
    else if (ticket.known) this.outbox.release(ticket);
  }

  /** Resolves once every release so far has been carried, or a call has failed. */
  synced(): Promise<void> {
    if (this.#nextSync === undefined) {
      let resolve!: () => void;
      const promise = new Promise<void>((settle) => {
        resolve = settle;
      });
      this.#nextSync = { promise, resolve };
    }
    const { promise } = this.#nextSync;
    this.send();
    return promise;
  }

  /** Submits a call, if there is something to say and it need not wait its turn. */
  send(): void {
    const { outbox } = this;
    if (this.#boarding) {
      if (outbox.size === EARLY_DEPARTURE && this.#mayOverlap) this.store.flush();
      return;
    }
    if (outbox.size === 0 && !outbox.hasChecks && !this.#nextSync) return;
    if (this.#flights.length >= MAX_FLIGHTS || (this.isFlying && !this.#mayOverlap)) return;
    this.#boarding = new Flight(this.ledger.address, this);
    this.#flights.push(this.#boarding);
    this.ledger.address.backlog.flights++;
    this.store.submit(this.#boarding);
  }

  board(flight: Flight): Exchange {
    const { ledger, outbox } = this;
    this.#boarding = undefined;
    if (flight !== this.#flights[0] && !this.#mayOverlap) return new Exchange(ledger, outbox, EMPTY_LOAD);
    this.#mustDrain = outbox.hasChecks;
    const load = outbox.take();
    if (!outbox.owesReleases) {
      flight.onSynced = this.#nextSync?.resolve;
      this.#nextSync = undefined;
    }
    return new Exchange(ledger, outbox, load);
  }

  onReply(flight: Flight, values: Values, now: number): void {
    const answer = (flight.exchange as Exchange).apply(values, now, flight !== this.#flights[0]);
    this.occupancy = answer;
    // Redis has lost some of this replica's holders, and would give their places away before the next renewal.
    if (answer.active + answer.queued < this.ledger.holding.size && !this.outbox.hasChecks) this.outbox.checkAll();
    this.#land(flight);
    this.host.onReply(answer);
  }

  onFailure(flight: Flight, error: Error): void {
    if (flight === this.#boarding) this.#boarding = undefined;
    flight.exchange?.fail(error instanceof RedisFailure && error.mayHaveRun);
    this.outbox.checkAll();
    this.occupancy = undefined;
    this.#nextSync?.resolve();
    this.#nextSync = undefined;
    this.#land(flight);
    this.host.onFailure(error);
  }

  get #mayOverlap(): boolean {
    const { outbox, occupancy } = this;
    const { address, asking, arriving } = this.ledger;
    if (this.#mustDrain || outbox.hasChecks || outbox.size > MAX_TICKETS_A_CALL || occupancy?.queued) return false;
    return (occupancy?.active ?? 0) + asking.size + arriving.size <= address.registration.settings.maxConcurrent;
  }

  #land(flight: Flight): void {
    flight.landed = true;
    this.ledger.address.backlog.flights--;
    while (this.#flights[0]?.landed) this.#flights.shift()?.onSynced?.();
  }
}
