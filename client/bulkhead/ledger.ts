import { BulkheadFullError, type LeaseLossReason, LeaseLostError, StoreUnavailableError } from '../core/errors.js';
import type { Address } from './declared.js';
import { Line, type Ticket } from './ticket.js';

/**
 * This replica's tickets for one cap, and every change of state they can undergo, whether Redis or the twin decided
 * it. Listeners and abort handlers may call back in, so each change is complete before any of them runs.
 */
export class Ledger {
  /** Not yet sent to Redis. */
  readonly arriving = new Line();
  /** Sent, and not yet answered. */
  readonly asking = new Line();
  readonly waiting = new Line();
  readonly holding = new Line();
  /** By id. The other lines are short and seldom searched, and an index of them would double the cost of a call. */
  #waiters: Map<unknown, Ticket> | undefined;

  constructor(
    readonly address: Address,
    private readonly onEnd: (ticket: Ticket) => void,
  ) {}

  get isEmpty(): boolean {
    return this.arriving.size + this.asking.size + this.waiting.size + this.holding.size === 0;
  }

  /** The oldest ticket that has no place yet. */
  get nextUnplaced(): Ticket | undefined {
    return this.waiting.first ?? this.nextNewcomer;
  }

  get nextNewcomer(): Ticket | undefined {
    return this.asking.first ?? this.arriving.first;
  }

  isUnplaced({ line }: Ticket): boolean {
    return line !== undefined && line !== this.holding;
  }

  /** The tickets that Redis names, less those that have ended. */
  find(ids: readonly unknown[]): Ticket[] {
    const waiters = ids.map((id) => this.#waiters?.get(id)).filter((ticket) => ticket !== undefined);
    if (waiters.length === ids.length) return waiters;
    const wanted = new Set(ids);
    return waiters.concat([...this.asking.front(), ...this.holding.front()].filter(({ id }) => wanted.has(id)));
  }

  arrive(ticket: Ticket): void {
    this.arriving.add(ticket);
    this.address.backlog.callers++;
  }

  /** Under `shadow` the call starts, and its ticket waits on to learn what would have become of it. */
  queue(ticket: Ticket): void {
    if (ticket.line !== this.waiting) this.waiting.add(ticket);
    this.#waiters ??= new Map();
    this.#waiters.set(ticket.id, ticket);
    if (this.address.registration.settings.shadow) this.#start(ticket);
  }

  grant(ticket: Ticket, now: number): void {
    if (ticket.line === this.waiting) this.#waiters?.delete(ticket.id);
    this.holding.add(ticket);
    ticket.since = now;
    this.address.registration.counts.granted++;
    this.#start(ticket);
  }

  refuse(ticket: Ticket, cause: 'full' | 'unavailable'): void {
    const { registration, runtime, subject } = this.address;
    const { name, settings, counts } = registration;
    const shadow = settings.shadow || ticket.started;
    const error = cause === 'full' ? new BulkheadFullError(name) : new StoreUnavailableError(name);
    if (shadow) this.#start(ticket);
    this.fail(ticket, error);
    counts[shadow ? 'shadowRefused' : 'refused']++;
    runtime.events.emit('refused', { kind: 'bulkhead', name, subject, code: error.code, retryAfterMs: null, shadow });
  }

  /** Ends a ticket, and rejects its call unless that has started. */
  fail(ticket: Ticket, reason: unknown): void {
    this.#end(ticket);
    if (this.#answer(ticket)) ticket.reject(reason);
  }

  release(ticket: Ticket): void {
    // A shadow call that finishes while its ticket still waits was never refused.
    if (this.isUnplaced(ticket)) this.address.registration.counts.granted++;
    ticket.unwatch?.();
    this.#end(ticket);
  }

  lose(ticket: Ticket, reason: LeaseLossReason): void {
    const { registration, runtime } = this.address;
    const error = new LeaseLostError(registration.name, reason);
    this.#end(ticket);
    if (reason !== 'closed') {
      registration.counts.leasesLost++;
      runtime.events.warn(error.code, error.message);
    }
    if (!registration.settings.shadow || reason === 'revoked') ticket.controller.abort(error);
  }

  #start(ticket: Ticket): void {
    if (!this.#answer(ticket)) return;
    ticket.started = true;
    ticket.resolve(ticket);
  }

  /** False if the caller has been let through already. */
  #answer(ticket: Ticket): boolean {
    if (ticket.started) return false;
    ticket.unwatch?.();
    ticket.unwatch = undefined;
    this.address.backlog.callers--;
    return true;
  }

  #end(ticket: Ticket): void {
    if (ticket.line === undefined) return;
    if (ticket.line === this.waiting) this.#waiters?.delete(ticket.id);
    ticket.line.remove(ticket);
    this.onEnd(ticket);
  }
}
