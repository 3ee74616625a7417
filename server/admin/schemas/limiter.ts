// Requests and responses about limiters.
import { type Static, Type } from '@sinclair/typebox';
import { Count, LimitsSchema, Strict } from '../../../client/core/options.js';
import { ChangeBody, ListQuery, Nullable, OneOf, PolicyInfo, provenance, Time, TimedBody } from './common.js';

const Rule = Type.Object({
  algorithm: OneOf('token-bucket', 'sliding-log', 'fixed-window'),
  limit: Type.Integer(),
  /** For a rule with a `period`, the length of the present one. */
  windowMs: Type.Integer(),
  period: Type.Optional(OneOf('day', 'week', 'month')),
  timeZone: Type.Optional(Type.String()),
  anchorDay: Type.Optional(Type.Integer()),
  burst: Type.Optional(Type.Integer()),
  align: Type.Optional(Type.Literal('clock')),
  perMember: Type.Optional(Type.Boolean()),
  warnAt: Type.Optional(Type.Number()),
});

const Rules = Type.Record(Type.String(), Rule);

const NotReached = Type.Object({
  field: Type.String({ description: 'As in patch.fields' }),
  plans: Type.Array(Type.String(), { description: 'The plans that set this number themselves' }),
  takesWithLimits: Type.Boolean({ description: 'Some takes bring their own limits, which may set it' }),
});

export const LimiterInfo = Type.Object({
  ...PolicyInfo.properties,
  rules: Rules,
  plans: Type.Record(Type.String(), Rules, { description: 'Every rule as it is under each plan' }),
  takesWithLimits: Type.Integer({ description: "The fleet's running total of takes that brought their own limits" }),
  notReached: Type.Array(NotReached, { description: 'The patched numbers that some calls do not follow' }),
});
/** A limiter. `rules` has the rules of `options` by name, whichever form it was declared in. */
export type LimiterInfo = Static<typeof LimiterInfo>;

const Override = Nullable(Type.Object({ limits: LimitsSchema, ...provenance }));

export const SubjectControls = Type.Object({
  subject: Type.String(),
  override: Override,
  /** The permanent override, while `override` is a temporary one that lies over it. */
  baseOverride: Override,
  assignment: Nullable(Type.Object({ plan: Type.String(), ...provenance })),
  ban: Nullable(Type.Object(provenance)),
});
/** What operators have set on one subject. */
export type SubjectControls = Static<typeof SubjectControls>;

const Figure = Nullable(Type.Integer());

const RuleUsage = Type.Object({
  limit: Type.Integer(),
  remaining: Type.Integer(),
  retryAfterMs: Figure,
  resetAfterMs: Type.Integer(),
  windowMs: Type.Integer(),
});

const LimitsInForce = Type.Pick(Rule, ['limit', 'windowMs', 'burst', 'period', 'timeZone', 'anchorDay']);

export const Usage = Type.Object({
  name: Type.String(),
  ...SubjectControls.properties,
  member: Nullable(Type.String()),
  allowed: Nullable(Type.Boolean()),
  limit: Figure,
  remaining: Figure,
  retryAfterMs: Figure,
  resetAfterMs: Figure,
  rule: Nullable(Type.String()),
  rules: Type.Record(Type.String(), RuleUsage),
  reason: Nullable(OneOf('limit', 'cost', 'blocked', 'store-unavailable')),
  /** The assigned plan, or else that of the subject's last take. */
  plan: Nullable(Type.String()),
  planFrom: Nullable(OneOf('assignment', 'call')),
  /** The strongest source of any rule's limits. `'call'` is the application's own `limits` at the last take. */
  limitsFrom: OneOf('declaration', 'patch', 'plan', 'call', 'override'),
  /** `false` if the subject's calls may bring a plan or limits that Redis has no record of. The figures assume none. */
  limitsKnown: Type.Boolean(),
  /** What each rule is judged by. `burst` is there only if it was set: otherwise it follows `limit`. */
  limits: Type.Record(Type.String(), LimitsInForce),
  /** By rule. It may be above the limit. */
  used: Type.Record(Type.String(), Type.Integer()),
  /** For each calendar quota: when it starts again, and the total of the period before, if any is on record. */
  quotas: Type.Record(Type.String(), Type.Object({ resetsAt: Time, previousUsed: Figure })),
  /** When a `blockMs` lockout ends. */
  lockedUntil: Nullable(Time),
  /** Lockouts in a row, the present one included. With `maxBlockMs` they are remembered for a while after they end. */
  lockouts: Type.Integer(),
  /** The limiter lets calls through even when `allowed` is false, unless the subject is banned. */
  shadow: Type.Boolean(),
  /** Whether Redis has any usage, lockout, override, ban or assignment for the subject. */
  stored: Type.Boolean(),
  now: Time,
});
/**
 * What `peek` answers for one subject with the plan and limits of its last take, and what operators have set. The
 * figures are `null` when no rule applies: no declaration is known, or every rule is `perMember` and no member was given.
 */
export type Usage = Static<typeof Usage>;

const Seen = Type.Object({ at: Time });

const expectedOverride = Type.Optional(
  Type.Union([Type.Null(), Seen], {
    description:
      'The override that this change replaces, or else the one in the other layer, or null for none. If another is found, the answer is CONFLICT',
  }),
);
const expectedAssignment = Type.Optional(
  Type.Union([Type.Null(), Seen], {
    description:
      'The assignment that this change replaces, or null for none. If another is in force, the answer is CONFLICT',
  }),
);
const expectedBan = Type.Optional(
  Type.Union([Type.Null(), Seen], {
    description: 'The ban that this change replaces, or null for none. If another is in force, the answer is CONFLICT',
  }),
);

export const BanBody = Strict({ ...TimedBody.properties, expectedBan });
/** Refuses all of a subject's calls. Without `forMs` it lasts until it is cleared. */
export type BanBody = Static<typeof BanBody>;

export const ClearBanBody = Strict({ ...ChangeBody.properties, expectedBan });
/** Lifts a ban. */
export type ClearBanBody = Static<typeof ClearBanBody>;

export const OverrideBody = Strict({
  limits: LimitsSchema,
  ...TimedBody.properties,
  expiresAt: Type.Optional(
    Type.Integer({ description: "In place of forMs: when it ends, such as a quota's resetsAt" }),
  ),
  expectedOverride,
});
/** One subject's own limits, by rule name. With an end it replaces the temporary override, and otherwise the permanent. */
export type OverrideBody = Static<typeof OverrideBody>;

export const ClearOverrideBody = Strict({
  ...ChangeBody.properties,
  layer: Type.Optional(OneOf('temporary', 'permanent')),
  expectedOverride,
});
/** Which override to remove. By default it is the temporary one, if there is one. */
export type ClearOverrideBody = Static<typeof ClearOverrideBody>;

export const AssignPlanBody = Strict({ plan: Type.String(), ...TimedBody.properties, expectedAssignment });
/** One of the limiter's plans, for one subject. Without `forMs` it lasts until it is cleared. */
export type AssignPlanBody = Static<typeof AssignPlanBody>;

export const ClearPlanBody = Strict({ ...ChangeBody.properties, expectedAssignment });
/** Ends an assignment. */
export type ClearPlanBody = Static<typeof ClearPlanBody>;

export const ControlsQuery = Strict({
  ...ListQuery.properties,
  type: Type.Optional(OneOf('overrides', 'assignments')),
});
/** A page of the subjects that have an override or a ban (the default), or of those that have an assigned plan. */
export type ControlsQuery = Static<typeof ControlsQuery>;

export const DEFAULT_TOP_SUBJECTS = 100;

const Outcome = OneOf('refused', 'allowed', 'shadowRefused');

export const TopQuery = Strict({ by: Type.Optional(Outcome), limit: Type.Optional(Count(1, DEFAULT_TOP_SUBJECTS)) });
/** Which count to order by (`refused` by default), and the most subjects to list (100 by default, and at most). */
export type TopQuery = Static<typeof TopQuery>;

export const TopSubject = Type.Object({
  subject: Type.String(),
  allowed: Type.Integer(),
  refused: Type.Integer(),
  shadowRefused: Type.Integer(),
  banned: Type.Optional(Type.Literal(true)),
});
/** One subject's takes. A count may be too low, and is never too high. */
export type TopSubject = Static<typeof TopSubject>;

export const TopSubjects = Type.Object({
  items: Type.Array(TopSubject),
  nextCursor: Type.Null(),
  by: Outcome,
  since: Type.Integer({ description: 'When the counted period began: five minutes ago, or up to 10 s more' }),
  replicas: Type.Integer({ description: 'How many live replicas declare the limiter' }),
  reporting: Type.Integer({
    description: 'How many of those count subjects. The others have topSubjects: false',
  }),
  now: Time,
});
/** A limiter's heaviest subjects, heaviest first. */
export type TopSubjects = Static<typeof TopSubjects>;
