import { Type } from '@sinclair/typebox';
import { Errors } from '@sinclair/typebox/errors';
import { checkSubject } from '../core/validate.js';
import { attachRuntime, type Runtime } from '../fleet/runtime.js';
import { Circuits } from './circuits.js';
import { type BreakerMessage, orderListeners } from './control.js';
import { Handle } from './handle.js';
import { breakerKind } from './options.js';
import type { BreakerRegistration } from './twin.js';
import type { Breaker, BreakerCircuit, BreakerOptions } from './types.js';

const State = Type.Union([Type.Literal('closed'), Type.Literal('open'), Type.Literal('half-open')]);
const MessageSchema = Type.Object({
  name: Type.String(),
  subject: Type.Optional(Type.String()),
  from: State,
  to: State,
  cause: Type.String(),
  at: Type.Number(),
  generation: Type.String(),
  revision: Type.Number(),
  openMs: Type.Optional(Type.Number()),
  openUntil: Type.Optional(Type.Number()),
  hold: Type.Optional(Type.Object({ type: Type.String(), expiresAt: Type.Optional(Type.Number()) })),
});

class BreakerHandle extends Handle implements Breaker {
  for(subject: string | number | bigint): BreakerCircuit {
    return new Handle(this.circuits, this.registration, checkSubject(subject));
  }
}

/** The breakers of one client. */
export class Breakers {
  readonly #circuits: Circuits;
  readonly #declared = new Map<string, BreakerRegistration>();

  constructor(private readonly runtime: Runtime) {
    const circuits = new Circuits(runtime);
    this.#circuits = circuits;
    orderListeners.set(runtime, (message) => this.#hear(message));
    runtime.store?.on('message', (message) => {
      if (message.type !== 'breaker' || Errors(MessageSchema, message).First()) return;
      this.#hear(message as unknown as BreakerMessage);
    });
    // Messages were missed. The two connections come back in either order, and the read has to follow both.
    const catchUp = (): void => {
      for (const circuit of [...circuits.kept.values()]) circuit.catchUp();
    };
    runtime.store?.on('up', catchUp).on('subscribed', catchUp);
  }

  declare(name: string, options: BreakerOptions = {}): Breaker {
    return this.runtime.registry.declare(breakerKind, name, options, (registration) => {
      this.#declared.set(name, registration);
      const handle = new BreakerHandle(this.#circuits, registration, undefined);
      attachRuntime(handle, this.runtime);
      this.#circuits.find(this.runtime.keys.of('breaker', name))?.catchUp();
      return handle;
    });
  }

  close(): Promise<void> {
    return this.#circuits.close();
  }

  #hear(message: BreakerMessage): void {
    const { name, subject, from, to, cause, generation, hold } = message;
    const registration = this.#declared.get(name);
    if (registration === undefined) return;
    const circuits = this.#circuits;
    const key = this.runtime.keys.of('breaker', name, subject);
    // Other replicas' subjects cost no memory here, unless an operator holds them.
    const circuit = circuits.find(key) ?? (hold && circuits.get(registration, subject, key));
    if (circuit) circuit.hear(message);
    else circuits.announcer.announce({ name, subject, from, to, cause, degraded: false }, generation);
    if (hold && subject === undefined && circuits.withSubjects.has(name)) {
      const what = `The ${hold.type} of breaker ${JSON.stringify(name)}`;
      this.runtime.events.warn('HOLD_MISSES_SUBJECTS', `${what} does not cover its subjects: hold each by name`);
    }
  }
}
