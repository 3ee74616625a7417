// The messages that scripts publish to the fleet. A message is only a hint: it may be late, or lost.
import { EventEmitter } from 'node:events';
import { type Static, type TSchema, Type } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';
import { LimitsSchema } from '../core/options.js';

const State = Type.Union([Type.Literal('closed'), Type.Literal('open'), Type.Literal('half-open')]);
const OptionalNumber = Type.Optional(Type.Number());
const OptionalString = Type.Optional(Type.String());
const lifetime = { at: Type.Number(), expiresAt: OptionalNumber };
const Override = Type.Object({ ...lifetime, limits: LimitsSchema });
const Hold = Type.Object({
  type: Type.Unsafe<'trip' | 'bypass'>(Type.String()),
  since: Type.Number(),
  expiresAt: OptionalNumber,
});

/** Each kind of message, with its `type` on the wire. docs/internals/storage.md specifies them. */
const SCHEMAS = {
  /** A circuit's state or hold changed. */
  circuit: Type.Object({
    type: Type.Literal('breaker'),
    name: Type.String(),
    subject: OptionalString,
    from: State,
    to: State,
    cause: Type.String(),
    at: Type.Number(),
    generation: Type.String(),
    revision: Type.Number(),
    openMs: OptionalNumber,
    openUntil: OptionalNumber,
    hold: Type.Optional(Hold),
    outage: Type.Optional(Type.Object({ at: Type.Number(), cause: Type.String(), failedProbes: Type.Number() })),
  }),
  /** An operator tripped, bypassed or reset all of a breaker's subjects. */
  allSubjects: Type.Object({
    type: Type.Literal('subjects'),
    name: Type.String(),
    record: Type.Object({ revision: Type.Number(), hold: Type.Optional(Hold), resetAt: OptionalNumber }),
  }),
  /** A subject's override, ban or assigned plan was set or lifted. */
  control: Type.Object({
    type: Type.Literal('limiter'),
    name: Type.String(),
    subject: Type.String(),
    at: OptionalNumber,
    control: Type.Object({
      override: Type.Optional(Override),
      baseOverride: Type.Optional(Override),
      assignment: Type.Optional(Type.Object({ ...lifetime, plan: Type.String() })),
      ban: Type.Optional(Type.Object(lifetime)),
    }),
  }),
  /** A subject's usage was reset. `from` is the id of the client that did it. */
  reset: Type.Object({
    type: Type.Literal('limiter'),
    reset: Type.Literal(true),
    name: Type.String(),
    subject: Type.String(),
    member: OptionalString,
    from: OptionalString,
    at: Type.Number(),
  }),
  /** These permits were granted or revoked, or may have been. */
  permits: Type.Object({ type: Type.Literal('bulkhead'), key: Type.String(), ids: Type.Array(Type.String()) }),
  /** A patch changed. */
  config: Type.Object({ type: Type.Literal('config') }),
  /** A replica joined, left or declared a policy. */
  fleet: Type.Object({ type: Type.Literal('fleet') }),
  /** An audit record was completed. */
  audit: Type.Object({ type: Type.Literal('audit'), id: Type.Number(), record: Type.String() }),
} satisfies Record<string, TSchema>;

export type Message<Kind extends keyof typeof SCHEMAS> = Static<(typeof SCHEMAS)[Kind]>;

type MessageEvents = { [Kind in keyof typeof SCHEMAS]: [Message<Kind>] } & {
  /** This client's own admin changed a circuit. It comes before the `circuit` message for the same change. */
  ownCircuit: [Message<'circuit'>];
};

/** Checks each message once, and emits it under its kind. */
export class Messages extends EventEmitter<MessageEvents> {
  constructor() {
    super();
    // Each stream of admin events is a listener.
    this.setMaxListeners(0);
  }

  /** Takes what came over the network. A message of an unknown kind or shape is dropped. */
  receive(message: { type?: unknown }): void {
    for (const [kind, schema] of Object.entries(SCHEMAS)) {
      if (schema.properties.type.const !== message.type || !Check(schema, message)) continue;
      (this as EventEmitter).emit(kind, message);
      return;
    }
  }
}
