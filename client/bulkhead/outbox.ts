import type { Ledger } from './ledger.js';
import type { Ticket } from './ticket.js';

/** Keeps a script call to a few milliseconds, and its lists within what Lua's `unpack` returns. */
export const MAX_TICKETS_A_CALL = 512;

/** The lists of lua/bulkhead/sync.lua. */
export interface Load {
  readonly release: readonly Ticket[];
  readonly hold: readonly Ticket[];
  readonly wait: readonly Ticket[];
  readonly acquire: readonly Ticket[];
}

const NONE: readonly Ticket[] = [];
export const EMPTY_LOAD: Load = { release: NONE, hold: NONE, wait: NONE, acquire: NONE };

/** Stacks, with the next ticket last. They may list a ticket twice, or one that has ended. */
interface Checks {
  urgent: Ticket[];
  holders: Ticket[];
  waiters: Ticket[];
}

const noChecks = (): Checks => ({ urgent: [], holders: [], waiters: [] });

/** What one ledger has yet to tell Redis, and in which order. Lists are made on demand: most subjects need few. */
export class Outbox {
  #releases: Ticket[] | undefined;
  #checks: Checks | undefined;
  #checkAll = false;

  constructor(private readonly ledger: Ledger) {}

  /** Releases and newcomers. */
  get size(): number {
    return (this.#releases?.length ?? 0) + this.ledger.arriving.size;
  }

  get owesReleases(): boolean {
    return this.#releases !== undefined;
  }

  get hasChecks(): boolean {
    return (this.#checkAll || this.#checks !== undefined) && !this.ledger.isEmpty;
  }

  release(ticket: Ticket): void {
    if (this.#releases) this.#releases.push(ticket);
    else this.#releases = [ticket];
  }

  /** Renews the ticket's lease and learns what became of it, before any newcomer is sent. */
  check(ticket: Ticket): void {
    if (this.#checkAll) return;
    this.#checks ??= noChecks();
    this.#checks.urgent.push(ticket);
  }

  checkAll(): void {
    this.#checkAll = true;
  }

  /** A round that is still under way carries on, or those at its end would never be reached. */
  renewAll(): void {
    if (this.#checkAll) return;
    this.#checks ??= noChecks();
    if (this.#checks.holders.length === 0) this.#checks.holders = this.ledger.holding.front().reverse();
    if (this.#checks.waiters.length === 0) this.#checks.waiters = this.ledger.waiting.front().reverse();
  }

  /** Newcomers go last, so that they meet neither a place already given up nor room that running work needs. */
  take(): Load {
    const { holding, waiting, arriving, asking } = this.ledger;
    if (this.#checkAll) this.#checks = { ...noChecks(), urgent: holding.front().concat(waiting.front()).reverse() };
    this.#checkAll = false;

    const release = this.#takeReleases();
    const room = MAX_TICKETS_A_CALL - release.length;
    const { hold, wait } = this.#checks ? this.#takeChecks(this.#checks, room) : EMPTY_LOAD;
    const acquire = arriving.size > 0 ? arriving.front(room - hold.length - wait.length) : NONE;
    for (const ticket of acquire) {
      ticket.inFlight = true;
      asking.add(ticket);
    }
    return { release, hold, wait, acquire };
  }

  #takeReleases(): readonly Ticket[] {
    const releases = this.#releases ?? NONE;
    if (this.#releases && releases.length > MAX_TICKETS_A_CALL) return this.#releases.splice(-MAX_TICKETS_A_CALL);
    this.#releases = undefined;
    return releases;
  }

  #takeChecks({ urgent, holders, waiters }: Checks, room: number): Pick<Load, 'hold' | 'wait'> {
    const { holding, waiting, arriving } = this.ledger;
    const hold: Ticket[] = [];
    const wait: Ticket[] = [];
    const takeFrom = (stack: Ticket[], upTo: number): void => {
      while (hold.length + wait.length < upTo && stack.length > 0) {
        const ticket = stack.pop() as Ticket;
        if (ticket.inFlight || (ticket.line !== holding && ticket.line !== waiting)) continue;
        ticket.inFlight = true;
        (ticket.line === holding ? hold : wait).push(ticket);
      }
    };
    takeFrom(urgent, room);
    // However many leases are due, newcomers may have half of the call.
    const forRenewals = room - Math.min(arriving.size, room >> 1);
    takeFrom(holders, forRenewals);
    takeFrom(waiters, forRenewals);
    if (urgent.length + holders.length + waiters.length === 0) this.#checks = undefined;
    return { hold, wait };
  }
}
