import { type Static, Type } from '@sinclair/typebox';
import { Nullable, OneOf, Time } from './common.js';
import { policyProperties } from './policy.js';

const State = OneOf('closed', 'open', 'half-open');
const Text = Nullable(Type.String());

const Hold = Type.Object({
  type: OneOf('trip', 'bypass'),
  reason: Text,
  by: Text,
  since: Time,
  expiresAt: Nullable(Time),
});

const tripProperties = { at: Time, cause: Type.String(), replica: Text, error: Text };

export const BreakerInfo = Type.Object({
  ...policyProperties,
  subject: Text,
  state: State,
  hold: Nullable(Hold),
  retryAfterMs: Nullable(Type.Integer({ description: '0 unless open; null under a trip with no end' })),
  since: Nullable(Time),
  consecutiveFailures: Type.Integer(),
  window: Type.Object({ calls: Type.Integer(), failures: Type.Integer(), slow: Type.Integer() }),
  probes: Type.Object({ active: Type.Integer(), successes: Type.Integer() }),
  lastTrip: Nullable(Type.Object(tripProperties)),
});
/** A breaker's own circuit, or one subject's. `counters` always cover the whole breaker. */
export type BreakerInfo = Static<typeof BreakerInfo>;

export const Transition = Type.Object({ ...tripProperties, from: State, to: State, reason: Text, by: Text });
/** A change of state, or of hold, in which case `from` and `to` may be the same. */
export type Transition = Static<typeof Transition>;

export const BreakerDetail = Type.Object({ ...BreakerInfo.properties, history: Type.Array(Transition) });
/** A circuit with its history, newest first. */
export type BreakerDetail = Static<typeof BreakerDetail>;

export const HeldSubject = Type.Object({ subject: Type.String(), state: State, hold: Hold });
/** A subject whose circuit an operator holds open or closed. */
export type HeldSubject = Static<typeof HeldSubject>;
