// A limiter's options: their schemas, the checks that a schema cannot make, and the settings that they resolve to.
import { Type } from '@sinclair/typebox';
import { ConfigError } from '../core/errors.js';
import { Count, Duration, fieldNames, limitProperties, RuleName, Strict, sharedProperties } from '../core/options.js';
import { checkName, fieldsOf, hasFields, MAX_COUNT, MAX_DURATION_MS, MAX_QUOTA, validate } from '../core/validate.js';
import type { SharedKind, SharedPolicy, SharedSettings } from '../fleet/shared-policy.js';
import { type Calendar, isTimeZone, LONGEST_PERIOD_MS } from './calendar.js';
import {
  indexOfRule,
  type LockoutLengths,
  MAX_LOG_LIMIT,
  type Plans,
  type ResolvedRule,
  RuleSet,
  withLimits,
} from './rules.js';
import type { CalendarRule, Rule, RuleLimits } from './types.js';

const MAX_RULES = 8;
/** Every call carries the numbers of all of them, so that Redis can apply an assigned one. */
const MAX_PLANS = 32;

const ruleProperties = {
  algorithm: Type.Union([Type.Literal('token-bucket'), Type.Literal('sliding-log'), Type.Literal('fixed-window')]),
  limit: Count(),
  windowMs: Duration(),
  burst: Type.Optional(Count()),
  align: Type.Optional(Type.Literal('clock')),
  perMember: Type.Optional(Type.Boolean()),
  warnAt: Type.Optional(Type.Number({ exclusiveMinimum: 0, maximum: 1 })),
};
/** The options of a calendar quota that a call's `limits` may set too. */
const zoneProperties = {
  timeZone: Type.Optional(Type.String()),
  anchorDay: Type.Optional(Count(1, 31)),
};
const calendarProperties = {
  period: Type.Optional(Type.Union([Type.Literal('day'), Type.Literal('week'), Type.Literal('month')])),
  ...zoneProperties,
};
const ownProperties = {
  ...sharedProperties,
  plans: Type.Optional(Type.Record(RuleName, Type.Unknown())),
  blockMs: Type.Optional(Duration(0)),
  maxBlockMs: Type.Optional(Duration(0)),
  topSubjects: Type.Optional(Type.Boolean()),
  consistency: Type.Optional(Type.Union([Type.Literal('cached'), Type.Literal('strict')])),
};

const SingleRuleSchema = Strict({ ...ruleProperties, ...ownProperties });
const ManyRulesSchema = Strict({ rules: Type.Record(RuleName, Strict(ruleProperties)), ...ownProperties });

// A limiter with a calendar quota has wider schemas. What they let through wrongly is refused rule by rule.
const Quota = Count(0, MAX_QUOTA);
const quotaProperties = { ...ruleProperties, limit: Quota, windowMs: Type.Optional(Duration()), ...calendarProperties };
const SingleQuotaSchema = Strict({ ...quotaProperties, ...ownProperties });
const ManyQuotasSchema = Strict({ rules: Type.Record(RuleName, Strict(quotaProperties)), ...ownProperties });

/** Every shape of a declaration. */
export const LimiterOptionsSchema = Type.Union([
  SingleRuleSchema,
  ManyRulesSchema,
  SingleQuotaSchema,
  ManyQuotasSchema,
]);

const LimitsSchema = Type.Record(RuleName, Strict(limitProperties));
const QuotaLimitsSchema = Type.Record(
  RuleName,
  Strict({ ...limitProperties, limit: Type.Optional(Quota), ...zoneProperties }),
);

type DeclarationSchema =
  typeof SingleRuleSchema | typeof ManyRulesSchema | typeof SingleQuotaSchema | typeof ManyQuotasSchema;

/** Either kind of rule, before it has been checked to be one of them. */
type DeclaredRule = Omit<Rule, 'windowMs'> & RuleLimits & Partial<Pick<CalendarRule, 'period'>>;

export interface LimiterSettings extends SharedSettings {
  /** The declared rules, with the operator's patch. */
  readonly ruleSet: RuleSet;
  readonly consistency: 'cached' | 'strict';
}

/** `withLimits` counts the takes that bring their own `limits`. It only tells operators whom a patch does not reach. */
type LimiterCounter = 'allowed' | 'degraded' | 'withLimits';

export type LimiterPolicy = SharedPolicy<LimiterSettings, LimiterCounter>;

export const limiterKind: SharedKind<LimiterSettings, LimiterCounter> = {
  name: 'limiter',
  admitted: 'allowed',
  counters: ['allowed', 'refused', 'shadowRefused', 'degraded', 'withLimits'],
  schema: Type.Union(
    // `resolve` checks a plan against the declared rules, so its own schemas leave plans open.
    [SingleQuotaSchema, ManyQuotasSchema].map(({ properties }) =>
      Strict({ ...properties, plans: Type.Optional(Type.Record(RuleName, QuotaLimitsSchema)) }),
    ),
  ),
  optionNames: fieldNames(SingleQuotaSchema, ManyQuotasSchema),
  resolve(options) {
    const checked = validate(schemaFor(Object(options)), options);
    const rules = 'rules' in checked ? resolveRules(checked.rules) : [resolveRule('default', checked, '')];
    const { blockMs = 0, shadow = false, whenRedisDown, topSubjects = true, consistency = 'strict' } = checked;
    if (consistency === 'cached') checkCacheable(rules, blockMs);
    const plans = resolvePlans(rules, checked.plans ?? {});
    return {
      ruleSet: new RuleSet(rules, resolveLockouts(checked), plans),
      shadow,
      whenRedisDown,
      topSubjects,
      consistency,
    };
  },
};

/** Checks the form of a plan, an override or a call's `limits`, and gives its numbers by rule. Throws `ConfigError`. */
export function checkLimits(
  rules: readonly ResolvedRule[],
  limits: unknown,
  field = 'limits',
): Map<string, RuleLimits> {
  const names = rules.map(({ name }) => name);
  const given = hasFields(limits) ? fieldsOf(limits, names) : undefined;
  for (const [name] of given ?? []) indexOfRule(names, name, field);
  const schema = rules.some(({ calendar }) => calendar) ? QuotaLimitsSchema : LimitsSchema;
  return new Map(Object.entries(validate(schema, given ? Object.fromEntries(given) : limits, field)));
}

/** The rules with checked limits on top. Throws `ConfigError` if the numbers do not fit. */
export function applyLimits(
  rules: readonly ResolvedRule[],
  limits: ReadonlyMap<string, RuleLimits>,
  field = 'limits',
): ResolvedRule[] {
  return rules.map((rule) => {
    const numbers = limits.get(rule.name);
    return numbers ? withCheckedLimits(rule, numbers, `${field}.${rule.name}.`) : rule;
  });
}

function resolvePlans(rules: readonly ResolvedRule[], plans: Record<string, unknown>): Plans {
  const names = Object.keys(plans).sort();
  if (names.length > MAX_PLANS) throw new ConfigError('plans', `must have at most ${MAX_PLANS} plans`);
  return new Map(
    names.map((name) => {
      checkName(name, 'plans: a name');
      if (name === '__proto__') throw new ConfigError('plans', 'cannot name a plan __proto__');
      const field = `plans.${name}`;
      return [name, applyLimits(rules, checkLimits(rules, plans[name], field), field)];
    }),
  );
}

/** The narrowest schema that could fit, because it gives the clearest errors. */
function schemaFor(options: object): DeclarationSchema {
  if (!('rules' in options)) return mentionsCalendar(options) ? SingleQuotaSchema : SingleRuleSchema;
  return Object.values(Object(options.rules)).some(mentionsCalendar) ? ManyQuotasSchema : ManyRulesSchema;
}

function mentionsCalendar(rule: unknown): boolean {
  return Object.keys(calendarProperties).some((option) => option in Object(rule));
}

/** In order of name, so that a rule keeps its place whichever way a declaration or a patch lists it. */
function resolveRules(rules: Record<string, DeclaredRule>): ResolvedRule[] {
  const names = Object.keys(rules).sort();
  if (names.length === 0 || names.length > MAX_RULES) {
    throw new ConfigError('rules', `must have 1 to ${MAX_RULES} rules`);
  }
  return names.map((name) => {
    checkName(name, 'rules: a name');
    if (name === '__proto__') throw new ConfigError('rules', 'cannot name a rule __proto__');
    return resolveRule(name, rules[name] as DeclaredRule, `rules.${name}.`);
  });
}

function resolveRule(name: string, rule: DeclaredRule, path: string): ResolvedRule {
  const { algorithm, limit, align, perMember, warnAt } = rule;
  const calendar = calendarOf(rule, path);
  const windowMs = calendar ? LONGEST_PERIOD_MS[calendar.period] : rule.windowMs;
  if (windowMs === undefined) throw new ConfigError(`${path}windowMs`, 'is required, unless the rule has a period');
  if (align && algorithm !== 'fixed-window') throw new ConfigError(`${path}align`, 'applies only to a fixed-window');
  if (warnAt !== undefined && algorithm === 'token-bucket') {
    throw new ConfigError(`${path}warnAt`, 'applies only to a fixed-window or a sliding-log');
  }
  const aligned = align && true;
  const bare = { name, algorithm, limit, windowMs, burst: undefined, capacity: limit, aligned, perMember, calendar };
  return withCheckedLimits({ ...bare, warnAt }, rule, path);
}

/** The calendar of a rule with a `period`, with the default zone and anchor day. */
function calendarOf({ algorithm, period, align }: DeclaredRule, path: string): Calendar | undefined {
  if (period === undefined) return undefined;
  if (algorithm !== 'fixed-window') throw new ConfigError(`${path}period`, 'applies only to a fixed-window');
  if (align) throw new ConfigError(`${path}align`, 'cannot be used with period, which already follows the clock');
  return { period, timeZone: 'UTC', anchorDay: 1 };
}

function withCheckedLimits(rule: ResolvedRule, limits: RuleLimits, path: string): ResolvedRule {
  checkCalendarLimits(rule.calendar, limits, path);
  if (limits.burst !== undefined && rule.algorithm !== 'token-bucket') {
    throw new ConfigError(`${path}burst`, 'applies only to a token-bucket');
  }
  if (rule.algorithm === 'sliding-log' && (limits.limit ?? 0) > MAX_LOG_LIMIT) {
    throw new ConfigError(`${path}limit`, `must be at most ${MAX_LOG_LIMIT} for a sliding-log`);
  }
  if (!rule.calendar && (limits.limit ?? 0) > MAX_COUNT) {
    throw new ConfigError(`${path}limit`, `must be at most ${MAX_COUNT}, unless the rule has a period`);
  }
  const resolved = withLimits(rule, limits);
  if (resolved.capacity * resolved.windowMs > MAX_DURATION_MS * resolved.limit) {
    throw new ConfigError(`${path}burst`, 'would take more than 366 days to refill');
  }
  return resolved;
}

function checkCalendarLimits(calendar: Calendar | undefined, limits: RuleLimits, path: string): void {
  const { windowMs, timeZone, anchorDay } = limits;
  if (calendar && windowMs !== undefined) throw new ConfigError(`${path}windowMs`, 'cannot be used with period');
  if (anchorDay !== undefined && calendar?.period !== 'month') {
    throw new ConfigError(`${path}anchorDay`, "applies only to a rule with period: 'month'");
  }
  if (timeZone === undefined) return;
  if (!calendar) throw new ConfigError(`${path}timeZone`, 'applies only to a rule with a period');
  if (!isTimeZone(timeZone)) {
    throw new ConfigError(
      `${path}timeZone`,
      "must be an IANA time zone, such as 'Europe/London' or 'UTC', and not an abbreviation or an offset",
    );
  }
}

/** A `blockMs` of 0 turns lockouts off whatever `maxBlockMs` is, so that one patched number can do that. */
function resolveLockouts(options: Partial<LockoutLengths>): LockoutLengths {
  const { blockMs = 0, maxBlockMs = blockMs } = options;
  if (options.blockMs === undefined && maxBlockMs > 0) {
    throw new ConfigError('maxBlockMs', 'needs blockMs, the length of the first lockout');
  }
  if (maxBlockMs < blockMs) throw new ConfigError('maxBlockMs', `must be at least blockMs (${blockMs})`);
  return { blockMs, maxBlockMs };
}

function checkCacheable(rules: readonly ResolvedRule[], blockMs: number): void {
  if (rules.some(({ algorithm }) => algorithm === 'sliding-log')) {
    throw new ConfigError(
      'consistency',
      "cannot be 'cached' with a sliding-log, which must record the time of each take",
    );
  }
  if (blockMs > 0) {
    const cause = 'tokens that one replica holds could lock out a subject that is within its limit';
    throw new ConfigError('blockMs', `cannot be used with consistency 'cached': ${cause}`);
  }
}
