import type { Registration } from '../fleet/registration.js';
import type { Runtime } from '../fleet/runtime.js';
import type { BulkheadCounter, BulkheadSettings } from './options.js';

/** One declaration, which all of its subjects share. */
export interface Declared {
  readonly runtime: Runtime;
  readonly registration: Registration<BulkheadSettings, BulkheadCounter>;
  /** Calls that have no answer yet, over all of the client's bulkheads. */
  readonly backlog: { calls: number };
}

/** One cap with its queue: a whole bulkhead, or one subject's. */
export interface Address extends Declared {
  readonly subject: string | undefined;
  /** The stem of its keys, which also names it in messages. */
  readonly stem: string;
}
