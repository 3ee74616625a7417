import type { Runtime } from '../fleet/runtime.js';
import { Compartment } from './compartment.js';
import type { Address, Backlog } from './declared.js';
import { BulkheadHandle, type Gate } from './handle.js';
import { bulkheadKind } from './options.js';
import { Ticket } from './ticket.js';
import type { Bulkhead, BulkheadOptions, BulkheadStatus } from './types.js';

/** The bulkheads of one client. */
export class Bulkheads implements Gate {
  /**
   * By key. Only those with calls in them, or releases to deliver, so idle subjects cost nothing. Not a `Map`: under
   * this much turnover its discarded tables keep every entry alive until a full garbage collection.
   */
  #compartments: Record<string, Compartment> = Object.create(null);
  readonly #backlog: Backlog = { callers: 0, flights: 0 };
  #serial = 0;
  #closed = false;

  constructor(private readonly runtime: Runtime) {
    const refreshAll = (): void => {
      for (const compartment of Object.values(this.#compartments)) compartment.refresh();
    };
    runtime.store?.on('up', refreshAll).on('subscribed', refreshAll);
    runtime.events.on('degraded', refreshAll);
    runtime.store?.on('message', ({ type, key, ids }) => {
      if (type === 'bulkhead' && typeof key === 'string' && Array.isArray(ids)) this.#compartments[key]?.wake(ids);
    });
  }

  declare(name: string, options: BulkheadOptions): Bulkhead {
    const { runtime } = this;
    return runtime.registry.declare(bulkheadKind, name, options, (registration) => {
      registration.onPatch = () => {
        for (const compartment of Object.values(this.#compartments)) {
          if (compartment.address.registration === registration) compartment.refresh();
        }
      };
      return new BulkheadHandle(this, { runtime, registration, backlog: this.#backlog });
    });
  }

  enter(address: Address, signal: AbortSignal | undefined): Promise<Ticket> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      // The store counts flights as pending, and their callers must not count twice.
      const starting = this.runtime.admit(address.registration.name, this.#backlog.callers - this.#backlog.flights);
      const compartment = this.#compartmentAt(address);
      const id = `${this.runtime.id}-${++this.#serial}`;
      compartment.enter(new Ticket(id, compartment, resolve, reject), signal, starting);
    });
  }

  async status(address: Address): Promise<BulkheadStatus> {
    const starting = this.runtime.admit(address.registration.name);
    if (starting) await starting;
    return this.#compartmentAt(address).status();
  }

  /** Refuses the waiters and releases every permit. Later calls are decided as if Redis were down. */
  async close(): Promise<void> {
    const compartments = Object.values(this.#compartments);
    this.#closed = true;
    this.#compartments = Object.create(null);
    await Promise.all(compartments.map((compartment) => compartment.close()));
  }

  #compartmentAt(address: Address): Compartment {
    const { key } = address;
    const existing = this.#compartments[key];
    if (existing) return existing;
    const compartment: Compartment = new Compartment(address, this.#closed ? undefined : this.runtime.store, () => {
      if (this.#compartments[key] === compartment) delete this.#compartments[key];
    });
    this.#compartments[key] = compartment;
    return compartment;
  }
}
