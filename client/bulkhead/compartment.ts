import { onAbort } from '../core/abort.js';
import { RedisFailure } from '../redis/call.js';
import type { Store } from '../redis/store.js';
import { Alarm } from './alarm.js';
import type { Address } from './declared.js';
import type { Answer } from './exchange.js';
import { Ledger } from './ledger.js';
import { Link } from './link.js';
import type { Ticket } from './ticket.js';
import { decideLocally } from './twin.js';
import type { BulkheadStatus } from './types.js';

/** Two renewals in a row may fail before a lease runs out. */
const RENEWALS_A_LEASE = 3;
/** How often waiters ask, in case a message was lost, and how often a failed release is tried again. */
const POLL_MS = 500;
/** No more than the cap can have been promoted, however many wait. Under a huge cap, the next poll carries on. */
const MAX_POLLED = 256;
const DONE = Promise.resolve();

/** One cap, for as long as this replica has calls in it. It picks who decides, Redis or the twin, and keeps time. */
export class Compartment {
  readonly #ledger: Ledger;
  readonly #link: Link | undefined;
  readonly #alarm = new Alarm(() => this.#onAlarm());
  #renewAt = Infinity;
  #pollAt = Infinity;
  #graceEndsAt = Infinity;
  /** The client is starting, and has yet to learn of any patch. */
  #starting: Promise<void> | undefined;
  #closed = false;

  constructor(
    readonly address: Address,
    store: Store | undefined,
    private readonly onIdle: () => void,
  ) {
    this.#ledger = new Ledger(address, (ticket) => this.#link?.release(ticket));
    this.#link = store && new Link(store, this.#ledger, this);
  }

  enter(ticket: Ticket, signal: AbortSignal | undefined, starting: Promise<void> | undefined): void {
    this.#ledger.arrive(ticket);
    if (signal) {
      ticket.unwatch = onAbort(signal, () => {
        this.#ledger.fail(ticket, signal.reason);
        this.#advance();
      });
    }
    this.#holdUntil(starting);
    this.#advance();
  }

  release(ticket: Ticket): Promise<void> {
    if (ticket.released) return ticket.released;
    const link = this.#link;
    const ended = ticket.line === undefined;
    this.#ledger.release(ticket);
    // A ticket that was lost has had its release queued, and its compartment may be gone.
    ticket.released = link && !link.isDown && !(ended && link.isIdle) ? link.synced() : DONE;
    if (!ended) this.#advance();
    return ticket.released;
  }

  async status(): Promise<BulkheadStatus> {
    const { registration, runtime, subject } = this.address;
    const link = this.#link?.isDown ? undefined : this.#link;
    await link?.synced();
    const shared = link?.occupancy;
    const { active, queued } = shared ?? { active: this.#ledger.holding.size, queued: this.#ledger.waiting.size };
    const { maxConcurrent, maxQueue } = registration.settings;
    const degraded = runtime.store !== undefined && shared === undefined;
    this.#schedule();
    return { name: registration.name, subject, active, queued, maxConcurrent, maxQueue, degraded };
  }

  /** Another client has promoted or revoked these tickets. */
  wake(ids: unknown[]): void {
    for (const ticket of this.#ledger.find(ids).reverse()) this.#link?.outbox.check(ticket);
    this.#advance();
  }

  /** Goes over every ticket afresh, as Redis is down or back, messages were missed or the settings have changed. */
  refresh(): void {
    const ledger = this.#ledger;
    if (this.address.registration.settings.shadow) for (const ticket of ledger.waiting.front()) ledger.queue(ticket);
    // Other replicas cannot deliver their releases in an outage, so a grace period starts again after it.
    if (this.#link?.isDown) for (const ticket of ledger.holding.front()) ticket.noRoomSince = undefined;
    this.#link?.outbox.checkAll();
    this.#renewAt = Infinity;
    this.#advance();
  }

  async close(): Promise<void> {
    const ledger = this.#ledger;
    this.#closed = true;
    this.#alarm.clear();
    this.#refuseUnplaced('unavailable');
    while (ledger.holding.first) ledger.lose(ledger.holding.first, 'closed');
    if (this.#link && !this.#link.isIdle && !this.#link.isDown) await this.#link.synced();
  }

  onReply({ queueMovesInMs, graceEndsAt }: Answer): void {
    // Nobody announces a holder's death, so waiters ask again when a lease is due to run out.
    if (queueMovesInMs > 0 && this.#ledger.waiting.size > 0) this.#pollWithin(queueMovesInMs);
    this.#graceEndsAt = Math.min(this.#graceEndsAt, graceEndsAt);
    this.#link?.send();
    this.#schedule();
  }

  onFailure(error: Error): void {
    const ledger = this.#ledger;
    if (!(error instanceof RedisFailure)) while (ledger.nextUnplaced) ledger.fail(ledger.nextUnplaced, error);
    else decideLocally(ledger);
    this.#schedule();
  }

  #holdUntil(starting: Promise<void> | undefined): void {
    this.#starting ??= starting?.then(() => {
      this.#starting = undefined;
      this.#advance();
    });
  }

  #advance(): void {
    if (this.#starting || this.#closed) return;
    if (this.address.registration.settings.maxConcurrent === 0) this.#refuseUnplaced('full');
    if (this.#link && !this.#link.isDown) {
      this.#link.send();
    } else {
      // Redis hears of all this before it is asked for anything new.
      this.#link?.outbox.checkAll();
      decideLocally(this.#ledger);
    }
    this.#schedule();
  }

  #refuseUnplaced(cause: 'full' | 'unavailable'): void {
    while (this.#ledger.nextUnplaced) this.#ledger.refuse(this.#ledger.nextUnplaced, cause);
  }

  #pollWithin(ms: number): void {
    this.#pollAt = Math.min(this.#pollAt, performance.now() + Math.min(ms, POLL_MS));
  }

  #schedule(): void {
    if (this.#closed) return;
    const { isEmpty, waiting, holding } = this.#ledger;
    const link = this.#link;
    if (isEmpty && (link?.isIdle ?? true)) {
      this.#alarm.clear();
      this.onIdle();
      return;
    }
    // Newcomers have no deadline here: Redis answers them, or is found to be down.
    if (waiting.size + holding.size === 0 && link?.isFlying) return;
    if (link && this.#renewAt === Infinity) {
      this.#renewAt = performance.now() + this.address.registration.settings.leaseMs / RENEWALS_A_LEASE;
    }
    if (link && this.#pollAt === Infinity && (waiting.size > 0 || link.outbox.owesReleases)) this.#pollWithin(POLL_MS);
    const dueAt = Math.min(this.#renewAt, this.#graceEndsAt, this.#pollAt, this.#waitEndsAt, this.#holdEndsAt);
    this.#alarm.set(dueAt, waiting.size > 0);
  }

  /** Lines are in order of time, so their first ticket is the first due. */
  get #waitEndsAt(): number {
    return (this.#ledger.waiting.first?.since ?? Infinity) + this.address.registration.settings.maxWaitMs;
  }

  get #holdEndsAt(): number {
    return (this.#ledger.holding.first?.since ?? Infinity) + this.address.registration.settings.maxHoldMs;
  }

  #onAlarm(): void {
    const ledger = this.#ledger;
    const { waiting, holding } = ledger;
    const now = performance.now();
    while (waiting.first && this.#waitEndsAt <= now) ledger.refuse(waiting.first, 'full');
    while (holding.first && this.#holdEndsAt <= now) ledger.lose(holding.first, 'max-hold');
    if (Math.min(this.#renewAt, this.#graceEndsAt) <= now) {
      this.#renewAt = this.#graceEndsAt = Infinity;
      this.#link?.outbox.renewAll();
    }
    if (this.#pollAt <= now) {
      this.#pollAt = Infinity;
      const polled = Math.min(this.address.registration.settings.maxConcurrent, MAX_POLLED);
      for (const ticket of waiting.front(polled).reverse()) this.#link?.outbox.check(ticket);
    }
    this.#advance();
  }
}
