import type { Ticket } from './ticket.js';

/** The tickets of all of a client's bulkheads. */
export class Roster {
  /** Callers that have no answer yet. */
  unanswered = 0;
  /** Calls to Redis that have no answer yet. Each speaks for any number of callers. */
  submitted = 0;
  /** By serial, since a number is much cheaper to look up than a new string. */
  readonly #tickets = new Map<number, Ticket>();

  /** What to add to the store's count of pending calls, so that each caller counts once. */
  get unseenByStore(): number {
    return this.unanswered - this.submitted;
  }

  add(ticket: Ticket): void {
    this.#tickets.set(ticket.serial, ticket);
  }

  remove(ticket: Ticket): void {
    this.#tickets.delete(ticket.serial);
  }

  find(id: string): Ticket | undefined {
    const ticket = this.#tickets.get(Number(id.slice(id.indexOf('-') + 1)));
    return ticket?.id === id ? ticket : undefined;
  }
}
