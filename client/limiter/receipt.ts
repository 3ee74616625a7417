import { sharedByCopies } from '../core/copies.js';
import type { Debt } from './local/debts.js';
import type { LimiterPolicy } from './options.js';
import type { TakeRequest, TakeResult } from './request.js';
import type { Decision } from './types.js';

/** What stands behind a decision, for `settle` and for the HTTP headers. */
export interface Receipt {
  readonly policy: LimiterPolicy;
  readonly request: TakeRequest;
  readonly result: TakeResult;
  /** Where the charge is, until it has been settled. */
  chargedIn: 'redis' | 'local' | undefined;
  /** Of a local charge: what each rule owes Redis for it. */
  debts?: readonly (Debt | undefined)[];
  /** Its costs less any refund. A take that timed out may be settled before a late reply shows that it is owed. */
  costsOwed?: readonly number[];
}

/** Makes a subclass's fields land on an existing object. */
class Onto {
  constructor(target: object) {
    // biome-ignore lint/correctness/noConstructorReturn: this is what puts the private field on `target`
    return target;
  }
}

/** Keeps a receipt in a private field of a decision, which stays a plain object. A WeakMap would slow every take. */
class WithReceipt extends Onto {
  readonly #receipt: Receipt;

  constructor(decision: Decision, receipt: Receipt) {
    super(decision);
    this.#receipt = receipt;
  }

  static read(value: unknown): Receipt | undefined {
    return typeof value === 'object' && value !== null && #receipt in value ? value.#receipt : undefined;
  }
}

/** Only the class that wrote a private field can read it, and another copy's middleware may be given the decision. */
const SharedWithReceipt = sharedByCopies('WithReceipt', () => WithReceipt);

export function attachReceipt(decision: Decision, receipt: Receipt): void {
  new SharedWithReceipt(decision, receipt);
}

/** A decision that the application made or copied has none. */
export const receiptOf = SharedWithReceipt.read;
