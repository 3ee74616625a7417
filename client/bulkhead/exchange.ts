import type { Values } from '../redis/call.js';
import type { Ledger } from './ledger.js';
import type { Ticket } from './ticket.js';

const GRANTED = 'g';
const QUEUED = 'q';
const REVOKED = 'r';

/** Permit ids are plain, so they need no escaping. */
function idList(tickets: Ticket[]): string {
  let list = '';
  for (const { id } of tickets) list += list === '' ? `"${id}"` : `,"${id}"`;
  return `[${list}]`;
}

/** What a reply says of the whole fleet. */
export interface Occupancy {
  active: number;
  queued: number;
  /** Until a lease next runs out. 0 if nobody waits. */
  nextExpiryMs: number;
}

/** One call of lua/bulkhead/sync.lua. Its tickets may have moved on by the time it is answered. */
export class Exchange {
  readonly args: string;
  readonly #sentAt = performance.now();
  readonly #hold: Ticket[];
  readonly #unplaced: Ticket[];

  constructor(
    private readonly ledger: Ledger,
    readonly release: Ticket[],
    check: Ticket[],
    acquire: Ticket[],
  ) {
    const wait = check.filter(({ line }) => line === ledger.waiting);
    this.#hold = check.filter(({ line }) => line === ledger.holding);
    this.#unplaced = wait.concat(acquire);
    for (const ticket of acquire) ledger.asking.add(ticket);
    this.args =
      `{"name":"${ledger.address.stem}","release":${idList(release)},"hold":${idList(this.#hold)},` +
      `"wait":${idList(wait)},"acquire":${idList(acquire)}}`;
  }

  /** The script ran, or may have, so each of these tickets is released in Redis when it ends. */
  markKnown(): void {
    for (const ticket of this.#hold) ticket.known = true;
    for (const ticket of this.#unplaced) ticket.known = true;
  }

  /** Moves the tickets as the reply says. `askAgain` is given those that it does not settle. */
  apply(values: Values, askAgain: (ticket: Ticket) => void): Occupancy {
    const { ledger } = this;
    const [active, queued, nextExpiryMs, outcomes, ...promoted] = values as [
      number,
      number,
      number,
      string,
      ...string[],
    ];
    const now = performance.now();
    // This process was paused for so long that a place granted in this reply may be someone else's by now.
    const outdated = now - this.#sentAt >= ledger.address.registration.settings.leaseMs;
    const grant = (ticket: Ticket): void => {
      ticket.degraded = false;
      if (outdated) {
        ledger.queue(ticket);
        askAgain(ticket);
      } else {
        ledger.grant(ticket, now);
      }
    };

    let at = 0;
    for (const ticket of this.#hold) this.#renewed(ticket, outcomes[at++], now);
    for (const id of promoted) {
      const ticket = ledger.tickets.get(id);
      if (ticket?.line === ledger.waiting) grant(ticket);
    }
    for (const ticket of this.#unplaced) {
      const outcome = outcomes[at++];
      ticket.known = outcome === GRANTED || outcome === QUEUED;
      if (!ledger.isUnplaced(ticket)) continue;
      if (outcome === GRANTED) grant(ticket);
      else if (outcome === QUEUED) ledger.queue(ticket);
      else ledger.refuse(ticket, 'full');
    }
    return { active, queued, nextExpiryMs };
  }

  #renewed(ticket: Ticket, outcome: string | undefined, now: number): void {
    if (ticket.line !== this.ledger.holding) return;
    if (outcome === GRANTED) {
      ticket.graceMs = 0;
    } else if (outcome === REVOKED) {
      this.ledger.lose(ticket, 'revoked');
    } else {
      ticket.noRoomSince ??= now;
      if (now - ticket.noRoomSince >= ticket.graceMs) this.ledger.lose(ticket, 'expired');
    }
  }
}
