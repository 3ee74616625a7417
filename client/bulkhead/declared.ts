import type { Registration } from '../fleet/registration.js';
import type { Runtime } from '../fleet/runtime.js';
import type { BulkheadCounter, BulkheadSettings } from './options.js';
import type { Roster } from './roster.js';

/** One declaration, which all of its subjects share. */
export interface Declared {
  readonly runtime: Runtime;
  readonly registration: Registration<BulkheadSettings, BulkheadCounter>;
  readonly roster: Roster;
}

/** One cap with its queue: a whole bulkhead, or one subject's. */
export interface Address extends Declared {
  readonly subject: string | undefined;
  readonly key: string;
}
