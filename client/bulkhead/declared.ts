import type { Registration } from '../fleet/registration.js';
import type { Runtime } from '../fleet/runtime.js';
import type { BulkheadCounter, BulkheadSettings } from './options.js';

/** What has no answer yet, over all of a client's bulkheads. */
export interface Backlog {
  callers: number;
  /** Calls to Redis, each of which speaks for any number of callers. */
  flights: number;
}

/** One declaration, which all of its subjects share. */
export interface Declared {
  readonly runtime: Runtime;
  readonly registration: Registration<BulkheadSettings, BulkheadCounter>;
  readonly backlog: Backlog;
}

/** One cap with its queue: a whole bulkhead, or one subject's. */
export interface Address extends Declared {
  readonly subject: string | undefined;
  /** Its key in Redis, which also names it in messages. */
  readonly key: string;
}
