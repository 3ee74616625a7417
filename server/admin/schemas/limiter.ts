// Requests and responses about limiters.
import { type Static, Type } from '@sinclair/typebox';
import { Count, LimitsSchema, Strict } from '../../../client/core/options.js';
import { Nullable, OneOf, PolicyInfo, provenance, Time, TimedBody } from './common.js';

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
});

export const LimiterInfo = Type.Object({ ...PolicyInfo.properties, rules: Type.Record(Type.String(), Rule) });
/** A limiter. `rules` has the rules of `options` by name, whichever form it was declared in. */
export type LimiterInfo = Static<typeof LimiterInfo>;

export const SubjectControls = Type.Object({
  subject: Type.String(),
  override: Nullable(Type.Object({ limits: LimitsSchema, ...provenance })),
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
  /** The strongest source of any rule's limits. `'call'` is the application's own `limits` at the last charge. */
  limitsFrom: OneOf('declaration', 'patch', 'call', 'override'),
  /** What each rule is judged by. `burst` is there only if it was set: otherwise it follows `limit`. */
  limits: Type.Record(Type.String(), LimitsInForce),
  /** By rule. It may be above the limit. */
  used: Type.Record(Type.String(), Type.Integer()),
  /** When a `blockMs` lockout ends. */
  lockedUntil: Nullable(Time),
  /** The limiter lets calls through even when `allowed` is false, unless the subject is banned. */
  shadow: Type.Boolean(),
  /** Whether Redis has any usage, lockout, override or ban for the subject. */
  stored: Type.Boolean(),
  now: Time,
});
/**
 * What `peek` answers for one subject under the limits of its last charge, with its override and ban. The figures are
 * `null` when no rule applies: no declaration is known, or every rule is `perMember` and no member was given.
 */
export type Usage = Static<typeof Usage>;

export const OverrideBody = Strict({ limits: LimitsSchema, ...TimedBody.properties });
/** One subject's own limits, by rule name. It replaces the subject's earlier override. */
export type OverrideBody = Static<typeof OverrideBody>;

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
