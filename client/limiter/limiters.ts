import { Type } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';
import { attachRuntime, type Runtime } from '../fleet/runtime.js';
import { SharedLimiter } from './limiter.js';
import { LocalLimits } from './local.js';
import { LimitsSchema, limiterKind } from './options.js';
import { Pacer } from './pacing.js';
import type { Limiter, LimiterOptions } from './types.js';

const mandate = { at: Type.Number(), expiresAt: Type.Optional(Type.Number()) };
/** What lua/limiter/control.lua publishes. */
const ControlMessage = Type.Object({
  name: Type.String(),
  subject: Type.String(),
  control: Type.Object({
    override: Type.Optional(Type.Object({ ...mandate, limits: LimitsSchema })),
    ban: Type.Optional(Type.Object(mandate)),
  }),
});

/** A client's limiters, which share one bounded memory for outages. */
export class Limiters {
  readonly #local = new LocalLimits();
  readonly #pacer = new Pacer();

  constructor(private readonly runtime: Runtime) {
    // A ban must hold in an outage even on a replica that the subject has not called since.
    runtime.store?.on('message', (message) => {
      if (message.type !== 'limiter' || !Check(ControlMessage, message)) return;
      const stem = runtime.keys.of('limiter', message.name, message.subject);
      this.#local.seen.setControl(stem, message.control);
      this.#local.seen.forget(stem, undefined);
    });
  }

  declare(name: string, options: LimiterOptions): Limiter {
    return this.runtime.registry.declare(limiterKind, name, options, (registration) => {
      const limiter = new SharedLimiter(this.runtime, registration, this.#local, this.#pacer);
      attachRuntime(limiter, this.runtime);
      return limiter;
    });
  }

  close(): void {
    this.#pacer.close();
  }
}
