import type { Ask } from './ask.js';
import type { Outcome } from './outcome.js';
import type { Decision } from './types.js';

/** What `settle` needs to know of a decision. */
export interface Ticket {
  readonly issuer: object;
  readonly ask: Ask;
  readonly outcome: Outcome;
  /** Who holds a charge that can still be corrected. */
  heldBy: 'redis' | 'twin' | undefined;
}

/** Makes a subclass's fields land on an existing object. */
class Onto {
  constructor(target: object) {
    // biome-ignore lint/correctness/noConstructorReturn: this is what puts the private field on `target`
    return target;
  }
}

/** Keeps a ticket in a private field of a decision, which stays a plain object. A WeakMap would slow every take. */
export class Ticketed extends Onto {
  readonly #ticket: Ticket;

  private constructor(decision: Decision, ticket: Ticket) {
    super(decision);
    this.#ticket = ticket;
  }

  static attach(decision: Decision, ticket: Ticket): void {
    new Ticketed(decision, ticket);
  }

  static of(decision: unknown): Ticket | undefined {
    return typeof decision === 'object' && decision !== null && #ticket in decision ? decision.#ticket : undefined;
  }
}
