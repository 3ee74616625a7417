// A limiter as a whole: its rules and plans, and its heaviest subjects. For one subject, see usage.ts and controls.ts.
import { validate } from '../../client/core/validate.js';
import { HEAVIEST_OF_A_PERIOD, type Outcome, TOP_PERIOD_MS, TOP_WINDOW_MS } from '../../client/fleet/top-subjects.js';
import { calendarOptions, periodLengthMs } from '../../client/limiter/calendar.js';
import { type LimiterSettings, limiterKind } from '../../client/limiter/options.js';
import type { ResolvedRule } from '../../client/limiter/rules.js';
import * as script from '../../client/limiter/script.js';
import type { LimiterOptions } from '../../client/limiter/types.js';
import { RedisFailure } from '../../client/redis/call.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { countReplicas, findPolicy, type StoredPolicy } from './catalog.js';
import type { AdminContext } from './context.js';
import { type AdminKind, describePolicy } from './policy.js';
import { DEFAULT_TOP_SUBJECTS, type LimiterInfo, NoFields, TopQuery, type TopSubjects } from './schemas.js';

/** The limits of a rule that a patch can change. */
export const RULE_NUMBERS = ['limit', 'windowMs', 'burst', 'anchorDay'];

/**
 * A subject that is not among a period's first 128 has under 0.78% of its calls. So one with 1% of the window has over
 * 0.22% in the periods where it is among them, and fewer than this many subjects can have that.
 */
const MAX_CANDIDATES = 512;

export const limiters: AdminKind<LimiterSettings> = {
  ...limiterKind,
  name: 'limiter',
  withDefaults({ options, settings: { ruleSet, ...others } }) {
    const rules = Object.fromEntries(ruleSet.rules.map((rule) => [rule.name, optionsOfRule(rule)]));
    const asDeclared = 'rules' in options ? { rules } : rules.default;
    const { plans } = options as LimiterOptions;
    const { blockMs, maxBlockMs } = ruleSet;
    const lockouts = { blockMs, ...(maxBlockMs > 0 && { maxBlockMs }) };
    return { ...asDeclared, ...(plans && { plans }), ...lockouts, ...others };
  },
  /** `limit` and `rules.default.limit` are one option, and so are a plan's `limit` and `default.limit`. */
  respell(path, declaration) {
    const [first = '', second, third] = path;
    const hasOnlyDefault = !('rules' in declaration) || Object.keys(declaration.rules as object).join() === 'default';
    if (first === 'plans')
      return hasOnlyDefault && path.length === 3 && RULE_NUMBERS.includes(third ?? '')
        ? path.toSpliced(2, 0, 'default')
        : path;
    if (!('rules' in declaration)) return first === 'rules' && second === 'default' && third ? path.slice(2) : path;
    return hasOnlyDefault && [...RULE_NUMBERS, 'warnAt'].includes(first) ? ['rules', 'default', ...path] : path;
  },
};

function optionsOfRule(rule: ResolvedRule): object {
  const { algorithm, limit, windowMs, capacity, aligned, perMember, calendar, warnAt } = rule;
  if (calendar) return { algorithm, limit, ...calendarOptions(calendar), perMember, warnAt };
  const burst = algorithm === 'token-bucket' ? capacity : undefined;
  return { algorithm, limit, windowMs, burst, align: aligned && 'clock', perMember, warnAt };
}

export async function getLimiter(context: AdminContext, name: string, options: unknown): Promise<LimiterInfo> {
  validate(NoFields, options);
  return limiterInfo(context, await findPolicy(context, 'limiter', name));
}

export function limiterInfo(context: AdminContext, policy: StoredPolicy): LimiterInfo {
  const { info, settings } = describePolicy(context, limiters, policy);
  const describeRules = (rules: readonly ResolvedRule[] = []): LimiterInfo['rules'] => {
    const described = rules.map((rule) => {
      const windowMs = rule.calendar ? periodLengthMs(rule.calendar, info.now) : rule.windowMs;
      return [rule.name, { ...optionsOfRule(rule), windowMs }];
    });
    return Object.fromEntries(described);
  };
  const plans = [...(settings?.ruleSet.plans ?? [])].map(([plan, rules]) => [plan, describeRules(rules)]);
  const { withLimits: takesWithLimits = 0, ...counters } = info.counters;
  return {
    ...info,
    counters,
    rules: describeRules(settings?.ruleSet.rules),
    plans: Object.fromEntries(plans),
    takesWithLimits,
    notReached: notReached(policy, (info.options as LimiterOptions | null)?.plans ?? {}, takesWithLimits > 0),
  };
}

/** The patched numbers of rules that a plan or a call's own limits can replace. */
function notReached(
  { patch }: StoredPolicy,
  declaredPlans: NonNullable<LimiterOptions['plans']>,
  takesWithLimits: boolean,
): LimiterInfo['notReached'] {
  return patch.flatMap(({ path }) => {
    const [number = '', rule = 'default'] = path.toReversed();
    if (!RULE_NUMBERS.includes(number)) return [];
    const setting = Object.entries(declaredPlans).filter(([, limits]) => Object(limits[rule])[number] !== undefined);
    const plans = path[0] === 'plans' ? [] : setting.map(([plan]) => plan);
    return plans.length > 0 || takesWithLimits ? [{ field: path.join('.'), plans, takesWithLimits }] : [];
  });
}

export async function listTopSubjects(context: AdminContext, name: string, query: TopQuery): Promise<TopSubjects> {
  const { by = 'refused', limit = DEFAULT_TOP_SUBJECTS } = validate(TopQuery, query);
  const { id, declarations } = await findPolicy(context, 'limiter', name);
  const now = context.runtime.now();
  const firstPeriod = Math.floor((now - TOP_WINDOW_MS) / TOP_PERIOD_MS);
  const lastPeriod = Math.floor(now / TOP_PERIOD_MS);
  const periods = Array.from({ length: lastPeriod - firstPeriod + 1 }, (_, i) => firstPeriod + i);
  const keysOf = (outcome: Outcome): string[] =>
    periods.map((each) => context.runtime.fleetKeys.top(id, outcome, each));

  const subjects = await findHeaviest(context, keysOf(by), limit);
  const [banned, allowed, refused, shadowRefused] = await Promise.all([
    Promise.all(subjects.map((subject) => isBanned(context, name, subject))),
    readCounts(context, keysOf('allowed'), subjects),
    readCounts(context, keysOf('refused'), subjects),
    readCounts(context, keysOf('shadowRefused'), subjects),
  ]);
  const items = subjects.map((subject, i) => ({
    subject,
    allowed: allowed[i] as number,
    refused: refused[i] as number,
    shadowRefused: shadowRefused[i] as number,
    ...(banned[i] && { banned: true as const }),
  }));
  // More counts may have arrived between the two reads.
  items.sort((a, b) => b[by] - a[by]);

  const counting = declarations.filter(({ options }) => (options as { topSubjects?: boolean }).topSubjects !== false);
  return {
    items,
    nextCursor: null,
    by,
    since: firstPeriod * TOP_PERIOD_MS,
    replicas: countReplicas(declarations),
    reporting: countReplicas(counting),
    now,
  };
}

/** On Cluster one subject's node may be down, and the list is still of use then. */
async function isBanned({ runtime, store }: AdminContext, name: string, subject: string): Promise<boolean> {
  try {
    const { after } = await script.control(store, {
      name,
      subject,
      baseKey: runtime.keys.of('limiter', name, subject),
    });
    return after.ban !== undefined;
  } catch (error) {
    if (error instanceof RedisFailure) return false;
    throw error;
  }
}

/** Finds the subjects that lead some period, then ranks those by their counts over all periods. */
async function findHeaviest(context: AdminContext, keys: string[], limit: number): Promise<string[]> {
  const [text] = await context.store.call(scripts.fleetReadHeaviest, keys, 0, HEAVIEST_OF_A_PERIOD);
  const partialCounts = Object.entries<number>(JSON.parse(String(text))).sort(([, a], [, b]) => b - a);
  const candidates = partialCounts.slice(0, MAX_CANDIDATES).map(([subject]) => subject);
  candidates.sort();
  const counts = await readCounts(context, keys, candidates);
  const counted = candidates.map((subject, i) => ({ subject, count: counts[i] as number }));
  counted.sort((a, b) => b.count - a.count);
  return counted.slice(0, limit).map(({ subject }) => subject);
}

/** Each subject's count over all periods, in order. */
async function readCounts({ store }: AdminContext, keys: string[], subjects: string[]): Promise<number[]> {
  if (subjects.length === 0) return [];
  return (await store.call(scripts.fleetSumTop, keys, 0, subjects)) as number[];
}
