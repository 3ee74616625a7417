import { type Static, Type } from '@sinclair/typebox';
import { LimitsSchema } from '../../limiter/options.js';
import { Nullable, OneOf, provenance, Time } from './common.js';
import { policyProperties } from './policy.js';

const Rule = Type.Object({
  algorithm: OneOf('token-bucket', 'sliding-log', 'fixed-window'),
  limit: Type.Integer(),
  windowMs: Type.Integer(),
  burst: Type.Optional(Type.Integer()),
  align: Type.Optional(Type.Literal('clock')),
  perMember: Type.Optional(Type.Boolean()),
});

export const LimiterInfo = Type.Object({ ...policyProperties, rules: Type.Record(Type.String(), Rule) });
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
  now: Time,
});
/**
 * What `peek` answers for one subject, with its override and ban. The figures are `null` when no rule applies:
 * no declaration is known, or every rule is `perMember` and no member was given.
 */
export type Usage = Static<typeof Usage>;
