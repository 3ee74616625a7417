import { attachRuntime, type Runtime } from '../fleet/runtime.js';
import { SharedLimiter } from './limiter.js';
import { LocalLimits } from './local.js';
import { limiterKind } from './options.js';
import type { Control } from './outcome.js';
import type { Limiter, LimiterOptions } from './types.js';

/** A client's limiters, which share one bounded memory for outages. */
export class Limiters {
  readonly #local = new LocalLimits();

  constructor(private readonly runtime: Runtime) {
    // A ban must hold in an outage even on a replica that the subject has not called since.
    runtime.store?.on('message', ({ type, name, subject, control }) => {
      if (type !== 'limiter' || typeof name !== 'string' || typeof subject !== 'string') return;
      const stem = runtime.keys.of('limiter', name, subject);
      this.#local.seen.setControl(stem, control as Control | undefined);
      this.#local.seen.forget(stem, undefined);
    });
  }

  declare(name: string, options: LimiterOptions): Limiter {
    return this.runtime.registry.declare(limiterKind, name, options, (registration) => {
      const limiter = new SharedLimiter(this.runtime, registration, this.#local);
      attachRuntime(limiter, this.runtime);
      return limiter;
    });
  }
}
