import { Context } from '../core/context.js';
import type { ExecuteOptions, Guarded } from '../core/policy.js';
import { checkKnownFields, checkSignal, checkSubject } from '../core/validate.js';
import type { Address, Declared } from './declared.js';
import type { Ticket } from './ticket.js';
import type { AcquireOptions, Bulkhead, BulkheadPermit, BulkheadStatus, SubjectBulkhead } from './types.js';

/** What a handle needs from the client's bulkheads. */
export interface Gate {
  /** Resolves when the call may start. */
  enter(address: Address, signal: AbortSignal | undefined): Promise<Ticket>;
  status(address: Address): Promise<BulkheadStatus>;
}

const ACQUIRE_FIELDS = ['signal'];

class Permit implements BulkheadPermit {
  readonly id: string;
  readonly degraded: boolean;
  readonly release: () => Promise<void>;
  readonly #ticket: Ticket;

  constructor(ticket: Ticket) {
    this.id = ticket.id;
    this.degraded = ticket.degraded;
    this.release = () => ticket.release();
    this.#ticket = ticket;
  }

  get signal(): AbortSignal {
    return this.#ticket.controller.signal;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }
}

/** Holds no state of its own, so any number may stand for one subject. */
class SubjectHandle implements SubjectBulkhead {
  readonly name: string;
  readonly #gate: Gate;
  readonly #address: Address;

  constructor(gate: Gate, { runtime, registration, backlog }: Declared, subject: string | undefined, key: string) {
    this.name = registration.name;
    this.#gate = gate;
    this.#address = { runtime, registration, backlog, subject, key };
  }

  async acquire(options?: AcquireOptions): Promise<BulkheadPermit> {
    if (options !== undefined && !(options instanceof Context)) {
      checkKnownFields(options, ACQUIRE_FIELDS);
      checkSignal(options.signal);
    }
    return new Permit(await this.#gate.enter(this.#address, options?.signal));
  }

  async execute<T>(fn: Guarded<T>, options?: ExecuteOptions): Promise<T> {
    const context = Context.of(fn, options);
    const signal = context.abortSignal;
    const ticket = await this.#gate.enter(this.#address, signal);

    // The release is not awaited: a slow Redis would delay the caller's answer, and an outer timeout replace it.
    let running = 1;
    const finished = (): void => void (--running === 0 && ticket.release());
    const track = (work: Promise<unknown>): void => {
      running++;
      work.then(finished, finished);
      context.track?.(work);
    };
    try {
      signal?.throwIfAborted();
      return await fn(context.with({ signal: () => ticket.follow(signal), track }));
    } finally {
      finished();
    }
  }

  status(): Promise<BulkheadStatus> {
    return this.#gate.status(this.#address);
  }
}

export class BulkheadHandle extends SubjectHandle implements Bulkhead {
  readonly for: (subject: string | number | bigint) => SubjectBulkhead;

  constructor(gate: Gate, declared: Declared) {
    const { runtime, registration } = declared;
    super(gate, declared, undefined, runtime.keys.of('bulkhead', registration.name));
    const keyOf = runtime.keys.bySubject('bulkhead', registration.name);
    this.for = (given) => {
      const subject = checkSubject(given);
      return new SubjectHandle(gate, declared, subject, keyOf(subject));
    };
  }
}
