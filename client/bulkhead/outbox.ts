import type { Ledger } from './ledger.js';
import type { Ticket } from './ticket.js';

/** Keeps a script call to a few milliseconds, and its lists within what Lua's `unpack` returns. */
export const MAX_TICKETS_A_CALL = 512;

/** The lists of lua/bulkhead/sync.lua. */
export interface Load {
  readonly release: Ticket[];
  readonly hold: Ticket[];
  readonly wait: Ticket[];
  readonly acquire: Ticket[];
}

export const emptyLoad = (): Load => ({ release: [], hold: [], wait: [], acquire: [] });

/** What one ledger has yet to tell Redis, and in which order. */
export class Outbox {
  #releases: Ticket[] = [];
  #checkAll = false;
  /** These three are stacks, with the next ticket last. They may list one twice, or one that has ended. */
  #checks: Ticket[] = [];
  #holdersToRenew: Ticket[] = [];
  #waitersToRenew: Ticket[] = [];

  constructor(private readonly ledger: Ledger) {}

  /** Releases and newcomers. */
  get size(): number {
    return this.#releases.length + this.ledger.arriving.size;
  }

  get owesReleases(): boolean {
    return this.#releases.length > 0;
  }

  get hasChecks(): boolean {
    if (this.#checkAll) return !this.ledger.isEmpty;
    return this.#checks.length + this.#holdersToRenew.length + this.#waitersToRenew.length > 0;
  }

  release(ticket: Ticket): void {
    this.#releases.push(ticket);
  }

  /** Renews the ticket's lease and learns what became of it, before any newcomer is sent. */
  check(ticket: Ticket): void {
    if (!this.#checkAll) this.#checks.push(ticket);
  }

  checkAll(): void {
    this.#checkAll = true;
  }

  /** A round that is still under way carries on, or those at its end would never be reached. */
  renewAll(): void {
    if (this.#holdersToRenew.length === 0) this.#holdersToRenew = this.ledger.holding.front().reverse();
    if (this.#waitersToRenew.length === 0) this.#waitersToRenew = this.ledger.waiting.front().reverse();
  }

  /** Newcomers go last, so that they meet neither a place already given up nor room that running work needs. */
  take(): Load {
    const { holding, waiting, arriving } = this.ledger;
    if (this.#checkAll) {
      this.#checkAll = false;
      this.#checks = holding.front().concat(waiting.front()).reverse();
      this.#holdersToRenew = [];
      this.#waitersToRenew = [];
    }
    const release = this.#releases.splice(0, MAX_TICKETS_A_CALL);
    const hold: Ticket[] = [];
    const wait: Ticket[] = [];
    let room = MAX_TICKETS_A_CALL - release.length;
    if (this.hasChecks) {
      const takeFrom = (stack: Ticket[], roomToLeave: number): void => {
        while (room > roomToLeave && stack.length > 0) {
          const ticket = stack.pop() as Ticket;
          if (ticket.inFlight || (ticket.line !== holding && ticket.line !== waiting)) continue;
          ticket.inFlight = true;
          (ticket.line === holding ? hold : wait).push(ticket);
          room--;
        }
      };
      takeFrom(this.#checks, 0);
      // However many leases are due, newcomers may have half of what is left.
      const forNewcomers = Math.min(arriving.size, room >> 1);
      takeFrom(this.#holdersToRenew, forNewcomers);
      takeFrom(this.#waitersToRenew, forNewcomers);
    }
    const acquire = arriving.front(room);
    for (const ticket of acquire) {
      ticket.inFlight = true;
      this.ledger.asking.add(ticket);
    }
    return { release, hold, wait, acquire };
  }
}
