import type { Values } from '../redis/call.js';
import type { Ledger } from './ledger.js';
import type { Load, Outbox } from './outbox.js';
import type { Ticket } from './ticket.js';

const GRANTED = 'g';
const QUEUED = 'q';
const FULL = 'f';
const REVOKED = 'r';
/** Where a reply's promoted ids begin. */
const PROMOTED = 4;

/** Adds a list to the fields of a JSON object. Permit ids are plain, so they need no escaping. */
function withList(fields: string, opening: string, tickets: readonly Ticket[]): string {
  if (tickets.length === 0) return fields;
  let text = fields === '' ? opening : `${fields},${opening}`;
  for (let i = 0; i < tickets.length; i++) text += (i === 0 ? '"' : '","') + (tickets[i] as Ticket).id;
  return `${text}"]`;
}

export interface Answer {
  /** Across the fleet. */
  readonly active: number;
  readonly queued: number;
  /** Until the queue may move with no release, as when a lease runs out. 0 if nobody waits. */
  readonly queueMovesInMs: number;
  /** When a running call that has no place must be asked about again, on the `performance.now()` clock. */
  readonly graceEndsAt: number;
}

/** One call of lua/bulkhead/sync.lua. Its tickets may have moved on by the time it is answered. */
export class Exchange {
  readonly args: string;
  readonly #sentAt = performance.now();
  #decidedAt = 0;

  constructor(
    private readonly ledger: Ledger,
    private readonly outbox: Outbox,
    private readonly load: Load,
  ) {
    let fields = withList('', '"release":[', load.release);
    fields = withList(fields, '"hold":[', load.hold);
    if (load.hold.length > 0) fields += `,"grantedAt":[${load.hold.map(({ grantedAt }) => grantedAt)}]`;
    fields = withList(fields, '"wait":[', load.wait);
    this.args = `{${withList(fields, '"acquire":[', load.acquire)}}`;
  }

  /** Moves the tickets as the reply says. `overtook` is true if a call sent before this one is still to be answered. */
  apply(values: Values, decidedAt: number, overtook: boolean): Answer {
    const { ledger } = this;
    const { hold, wait, acquire } = this.load;
    const letters = values[2] as string;
    const unplaced = wait.length === 0 ? acquire : wait.concat(acquire);
    const now = performance.now();
    this.#decidedAt = decidedAt;

    // All land before any moves, since moving one runs listeners that may end another.
    let at = 0;
    for (const ticket of hold) this.#land(ticket, letters[at++] !== FULL);
    for (const ticket of unplaced) this.#land(ticket, letters[at++] !== FULL);

    at = 0;
    let graceEndsAt = Infinity;
    for (const ticket of hold) graceEndsAt = Math.min(graceEndsAt, this.#renewed(ticket, letters[at++], now));
    if (values.length > PROMOTED) this.#promoted(values.slice(PROMOTED), now);
    for (const ticket of unplaced) {
      const letter = letters[at++];
      if (!ledger.isUnplaced(ticket)) continue;
      if (letter === GRANTED) this.#grant(ticket, now);
      else if (letter === QUEUED) ledger.queue(ticket);
      // The call that it overtook may release the very place it needs.
      else if (overtook && ticket.line === ledger.asking) ledger.arriving.add(ticket);
      else ledger.refuse(ticket, 'full');
    }
    const queueMovesInMs = (values[3] ?? 0) as number;
    return { active: values[0] as number, queued: values[1] as number, queueMovesInMs, graceEndsAt };
  }

  /** There is no reply. If the script may have run, each of these tickets is released in Redis when it ends. */
  fail(mayHaveRun: boolean): void {
    const { release, hold, wait, acquire } = this.load;
    for (const ticket of release) this.outbox.release(ticket);
    for (const ticket of hold.concat(wait, acquire)) this.#land(ticket, ticket.known || mayHaveRun);
  }

  #land(ticket: Ticket, known: boolean): void {
    ticket.inFlight = false;
    ticket.known = known;
    if (known && ticket.line === undefined) this.outbox.release(ticket);
  }

  #grant(ticket: Ticket, now: number): void {
    const { ledger } = this;
    ticket.degraded = false;
    if (now - this.#sentAt < ledger.address.registration.settings.leaseMs) {
      ticket.grantedAt = this.#decidedAt;
      ledger.grant(ticket, now);
    } else {
      // This process was paused for so long that the place may be someone else's by now.
      ledger.queue(ticket);
      this.outbox.check(ticket);
    }
  }

  #promoted(ids: Values, now: number): void {
    for (const ticket of this.ledger.find(ids)) {
      if (ticket.line === this.ledger.waiting) this.#grant(ticket, now);
      else this.outbox.check(ticket);
    }
  }

  /** Returns when the ticket's grace ends, if it is running on without a place. */
  #renewed(ticket: Ticket, letter: string | undefined, now: number): number {
    if (ticket.line !== this.ledger.holding) return Infinity;
    if (letter === GRANTED) {
      ticket.graceMs = 0;
    } else if (letter === REVOKED) {
      this.ledger.lose(ticket, 'revoked');
    } else {
      ticket.noRoomSince ??= now;
      if (now < ticket.noRoomSince + ticket.graceMs) return ticket.noRoomSince + ticket.graceMs;
      this.ledger.lose(ticket, 'expired');
    }
    return Infinity;
  }
}
