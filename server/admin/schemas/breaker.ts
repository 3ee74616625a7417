// Requests and responses about breakers.
import { type Static, Type } from '@sinclair/typebox';
import { Strict } from '../../../client/core/options.js';
import { ChangeBody, Nullable, OneOf, PageQuery, PolicyInfo, Time, TimedBody } from './common.js';

const State = OneOf('closed', 'open', 'half-open');
const Text = Nullable(Type.String());

export const Hold = Type.Object({
  type: OneOf('trip', 'bypass'),
  reason: Text,
  by: Text,
  since: Time,
  expiresAt: Nullable(Time),
  allSubjects: Type.Optional(
    Type.Literal(true, { description: 'The subject has no hold of its own: this is that of its breaker' }),
  ),
});
/** An operator's trip or bypass. */
export type Hold = Static<typeof Hold>;

const tripProperties = { at: Time, cause: Type.String(), replica: Text, error: Text };

export const BreakerInfo = Type.Object({
  ...PolicyInfo.properties,
  subject: Text,
  state: State,
  hold: Nullable(Hold),
  retryAfterMs: Nullable(Type.Integer({ description: '0 unless open; null under a trip with no end' })),
  since: Nullable(Time),
  consecutiveFailures: Type.Integer(),
  window: Type.Object({ calls: Type.Integer(), failures: Type.Integer(), slow: Type.Integer() }),
  probes: Type.Object({ active: Type.Integer(), successes: Type.Integer() }),
  lastTrip: Nullable(Type.Object(tripProperties)),
  outage: Nullable(
    Type.Object(
      { ...tripProperties, failedProbes: Type.Integer() },
      { description: 'The trip that began the present outage' },
    ),
  ),
  stored: Type.Boolean({ description: 'False if Redis has nothing for this circuit' }),
  openSubjects: Type.Integer({ description: 'Subjects that are open or half-open, apart from a trip of the breaker' }),
  heldSubjects: Type.Integer({ description: 'Subjects with a hold of their own' }),
  /** What holds every subject that has no hold of its own: the breaker's hold, unless one is stored for them alone. */
  allSubjectsHold: Nullable(Hold),
});
/** A breaker's own circuit, or one subject's. `counters` and the fields about subjects always cover the whole breaker. */
export type BreakerInfo = Static<typeof BreakerInfo>;

export const Transition = Type.Object({
  ...tripProperties,
  from: State,
  to: State,
  reason: Text,
  by: Text,
  outage: Type.Optional(
    Type.Object(
      { ...tripProperties, failedProbes: Type.Integer() },
      { description: 'On a change that ends an outage: the trip that began it' },
    ),
  ),
});
/** A change of state, or of hold, in which case `from` and `to` may be the same. */
export type Transition = Static<typeof Transition>;

export const BreakerDetail = Type.Object({ ...BreakerInfo.properties, history: Type.Array(Transition) });
/** A circuit with its history, newest first. */
export type BreakerDetail = Static<typeof BreakerDetail>;

export const HeldSubject = Type.Object({ subject: Type.String(), state: State, hold: Hold });
/** A subject whose circuit an operator holds open or closed. */
export type HeldSubject = Static<typeof HeldSubject>;

export const BreakerChange = Type.Object({
  ...BreakerDetail.properties,
  replacedHold: Nullable(Hold),
  clearedSubjectHolds: Type.Optional(
    Type.Integer({ description: 'After a reset of all subjects: how many of their own holds it cleared' }),
  ),
  keptSubjectHolds: Type.Optional(
    Type.Integer({
      description: 'After a reset of all subjects: how many holds it left, since they were not expected',
    }),
  ),
});
/** A circuit after a trip, bypass or reset, with the hold that this replaced or cleared. */
export type BreakerChange = Static<typeof BreakerChange>;

export const BreakerSubject = Type.Object({
  subject: Type.String(),
  ...Type.Pick(BreakerInfo, ['state', 'since', 'lastTrip', 'outage', 'hold']).properties,
});
/** A subject whose circuit is not closed, or is held. */
export type BreakerSubject = Static<typeof BreakerSubject>;

export const OutageQuery = Strict({
  ...PageQuery.properties,
  name: Type.Optional(Type.String()),
  subject: Type.Optional(Type.String()),
});
/** A page of outages: of every breaker, of one with all its subjects, or of one subject. */
export type OutageQuery = Static<typeof OutageQuery>;

export const Outage = Type.Object({
  name: Type.String(),
  subject: Text,
  ...tripProperties,
  by: Text,
  ongoing: Type.Boolean(),
  endedAt: Nullable(Time),
  endCause: Text,
  durationMs: Nullable(Type.Integer({ description: 'So far, if it is ongoing. null if its end is not known' })),
  failedProbes: Type.Integer(),
  refused: Type.Integer(),
  shadowRefused: Type.Integer(),
});
/** One circuit's time from opening, at `at`, to closing. `by` is the operator whose trip began it, if one did. */
export type Outage = Static<typeof Outage>;

const breakerCommand = {
  allSubjects: Type.Optional(
    Type.Boolean({
      description: 'Makes a reset close every subject and clear its hold. A hold always covers subjects',
    }),
  ),
  expectedHold: Type.Optional(
    Type.Union([Type.Null(), Type.Object({ type: OneOf('trip', 'bypass'), since: Time })], {
      description:
        'The hold that this change replaces, or null for none. If another is in force, the answer is CONFLICT',
    }),
  ),
};

export const HoldBody = Strict({ ...TimedBody.properties, ...breakerCommand });
/** A trip or bypass. Without `forMs` it lasts until it is reset. */
export type HoldBody = Static<typeof HoldBody>;

export const ResetBody = Strict({
  ...ChangeBody.properties,
  ...breakerCommand,
  expectedSubjectHolds: Type.Optional(
    Type.Array(Type.Object({ subject: Type.String(), type: OneOf('trip', 'bypass'), since: Time }), {
      maxItems: 100,
      description: "With allSubjects: the colleagues' holds on subjects that the reset may end. It leaves their others",
    }),
  ),
});
/** A reset of a circuit, or of all of a breaker's subjects. */
export type ResetBody = Static<typeof ResetBody>;
