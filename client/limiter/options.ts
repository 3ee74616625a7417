import { Type } from '@sinclair/typebox';
import { ConfigError } from '../core/errors.js';
import { Count, Duration, Strict, sharedProperties, type WhenRedisDown } from '../core/schema.js';
import { checkName, MAX_DURATION_MS, validate } from '../core/validate.js';
import type { Kind } from '../fleet/registration.js';
import { MAX_LOG_LIMIT, Plan, type PlannedRule, withLimits } from './plan.js';
import type { Rule } from './types.js';

const MAX_RULES = 8;

const ruleProperties = {
  algorithm: Type.Union([Type.Literal('token-bucket'), Type.Literal('sliding-log'), Type.Literal('fixed-window')]),
  limit: Count(),
  windowMs: Duration(),
  burst: Type.Optional(Count()),
  align: Type.Optional(Type.Literal('clock')),
  perMember: Type.Optional(Type.Boolean()),
};
const ownProperties = { ...sharedProperties, blockMs: Type.Optional(Duration(0)) };
/** TypeBox's default pattern for keys passes over any that holds a line break, leaving its value unchecked. */
const RuleName = Type.String({ pattern: '^[\\s\\S]*$' });

const SingleRuleSchema = Strict({ ...ruleProperties, ...ownProperties });
const ManyRulesSchema = Strict({ rules: Type.Record(RuleName, Strict(ruleProperties)), ...ownProperties });

/** A plan, or an operator's override: numbers by rule name. */
export const LimitsSchema = Type.Record(
  RuleName,
  Strict({ limit: Type.Optional(Count()), windowMs: Type.Optional(Duration()), burst: Type.Optional(Count()) }),
);

export interface LimiterSettings {
  /** The declared rules, with the operator's patch. */
  readonly plan: Plan;
  readonly shadow: boolean;
  readonly whenRedisDown: WhenRedisDown | undefined;
}

export type LimiterCounter = 'allowed' | 'refused' | 'shadowRefused' | 'degraded';

export const limiterKind: Kind<LimiterSettings, LimiterCounter> = {
  name: 'limiter',
  counters: ['allowed', 'refused', 'shadowRefused', 'degraded'],
  resolve(options) {
    const many = Object.hasOwn(Object(options), 'rules');
    const checked = many ? validate(ManyRulesSchema, options) : validate(SingleRuleSchema, options);
    const rules = 'rules' in checked ? planRules(checked.rules) : [planRule('default', checked, '')];
    const { blockMs = 0, shadow = false, whenRedisDown } = checked;
    return { plan: new Plan(rules, blockMs), shadow, whenRedisDown };
  },
};

/** In order of name, so that a rule keeps its place whichever way a declaration or a patch lists it. */
function planRules(rules: Record<string, Rule>): PlannedRule[] {
  const names = Object.keys(rules).sort();
  if (names.length === 0 || names.length > MAX_RULES)
    throw new ConfigError('rules', `must have 1 to ${MAX_RULES} rules`);
  return names.map((name) => {
    if (checkName(name, 'rules: a name') === '__proto__')
      throw new ConfigError('rules', 'cannot name a rule __proto__');
    return planRule(name, rules[name] as Rule, `rules.${name}.`);
  });
}

function planRule(name: string, rule: Rule, path: string): PlannedRule {
  const { algorithm, limit, windowMs, align, perMember } = rule;
  if (align && algorithm !== 'fixed-window') throw new ConfigError(`${path}align`, 'applies only to a fixed-window');
  const aligned = align && true;
  const bare = { name, algorithm, limit, windowMs, burst: undefined, capacity: limit, aligned, perMember };
  return withCheckedLimits(bare, rule, path);
}

function withCheckedLimits(rule: PlannedRule, limits: Partial<Rule>, path: string): PlannedRule {
  if (limits.burst !== undefined && rule.algorithm !== 'token-bucket') {
    throw new ConfigError(`${path}burst`, 'applies only to a token-bucket');
  }
  if (rule.algorithm === 'sliding-log' && (limits.limit ?? 0) > MAX_LOG_LIMIT) {
    throw new ConfigError(`${path}limit`, `must be at most ${MAX_LOG_LIMIT} for a sliding-log`);
  }
  const planned = withLimits(rule, limits);
  if (planned.capacity * planned.windowMs > MAX_DURATION_MS * planned.limit) {
    throw new ConfigError(`${path}burst`, 'would take more than 366 days to refill');
  }
  return planned;
}

/** The plan with an application's or an operator's `limits` on top. Throws `ConfigError` if they do not fit it. */
export function applyLimits(plan: Plan, limits: unknown): Plan {
  const byRule = validate(LimitsSchema, limits, 'limits');
  const rules = [...plan.rules];
  for (const [name, numbers] of Object.entries(byRule)) {
    const index = plan.indexOf(name, 'limits');
    rules[index] = withCheckedLimits(rules[index] as PlannedRule, numbers, `limits.${name}.`);
  }
  return new Plan(rules, plan.blockMs);
}
