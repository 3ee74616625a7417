import { onAbort } from '../core/abort.js';

/** One call's claim on a bulkhead, from its arrival until its place is given up. */
export class Ticket {
  /** The line it stands in, which is its state. It has ended once it stands in none. */
  line: Line | undefined;
  previous: Ticket | undefined;
  next: Ticket | undefined;
  /** When it arrived, and later when it was granted, on the `performance.now()` clock. */
  since = performance.now();
  /** When it was granted, on the clock that scripts decide on. */
  grantedAt = 0;
  /** The caller has been let through. Under `shadow`, that is no proof of a place. */
  started = false;
  /** Redis has, or may have, a record of it. */
  known = false;
  /** It is in a call to Redis that has not been answered. */
  inFlight = false;
  degraded = false;
  /** How long it may run on without a place, once Redis says there is no room. */
  graceMs = 0;
  noRoomSince: number | undefined;
  /** Set by the first release. */
  released: Promise<void> | undefined;
  /** Stops watching the caller's signal. */
  unwatch: (() => void) | undefined;
  #controller: AbortController | undefined;

  constructor(
    readonly id: string,
    private readonly owner: { release(ticket: Ticket): Promise<void> },
    readonly resolve: (ticket: Ticket) => void,
    readonly reject: (reason: unknown) => void,
  ) {}

  release(): Promise<void> {
    return this.owner.release(this);
  }

  /** Built on first use, since that costs more than the rest of a call. */
  get controller(): AbortController {
    this.#controller ??= new AbortController();
    return this.#controller;
  }

  /** Its signal, made to abort with `outer` too for as long as the ticket is not released. */
  follow(outer: AbortSignal | undefined): AbortSignal {
    const { controller } = this;
    if (outer?.aborted) controller.abort(outer.reason);
    else if (outer && !this.released) this.unwatch = onAbort(outer, () => controller.abort(outer.reason));
    return controller.signal;
  }
}

/** Tickets in order of joining. A `Set` would do, but finding its first entry slows as earlier ones are deleted. */
export class Line {
  first: Ticket | undefined;
  size = 0;
  #last: Ticket | undefined;

  /** Takes the ticket out of any other line. */
  add(ticket: Ticket): void {
    ticket.line?.remove(ticket);
    ticket.line = this;
    ticket.previous = this.#last;
    if (this.#last) this.#last.next = ticket;
    else this.first = ticket;
    this.#last = ticket;
    this.size++;
  }

  remove(ticket: Ticket): void {
    const { previous, next } = ticket;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.#last = previous;
    ticket.line = ticket.previous = ticket.next = undefined;
    this.size--;
  }

  /** A copy, which stays whole while tickets move. */
  front(count = Infinity): Ticket[] {
    const tickets = new Array<Ticket>(Math.min(count, this.size));
    for (let i = 0, ticket = this.first; ticket && i < count; ticket = ticket.next) tickets[i++] = ticket;
    return tickets;
  }
}
