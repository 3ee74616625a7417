import { periodLengthMs } from '../../client/limiter/calendar.js';
import { type LimiterSettings, limiterKind } from '../../client/limiter/options.js';
import type { Entry } from './catalog.js';
import type { AdminContext } from './context.js';
import { effectiveOptions } from './limiter-calls.js';
import { type AdminKind, describePolicy } from './policy.js';
import type { LimiterInfo } from './schemas.js';

export const RULE_NUMBERS = ['limit', 'windowMs', 'burst', 'anchorDay'];

export const limiters: AdminKind<LimiterSettings> = {
  name: 'limiter',
  kind: limiterKind,
  withDefaults({ options, settings }) {
    const { rules, own } = partsOf(settings);
    return { ...('rules' in options ? { rules } : rules.default), ...own };
  },
  /** `limit` and `rules.default.limit` are one option. */
  locate(path, declaration) {
    const [first = '', second] = path;
    if (!('rules' in declaration)) return first === 'rules' && second === 'default' && path[2] ? path.slice(2) : path;
    const onlyDefault = Object.keys(declaration.rules as object).join() === 'default';
    return onlyDefault && RULE_NUMBERS.includes(first) ? ['rules', 'default', ...path] : path;
  },
};

function partsOf(settings: LimiterSettings): { rules: LimiterInfo['rules']; own: object } {
  const { rules, blockMs, consistency, shadow, whenRedisDown, ...only } = effectiveOptions(settings);
  return {
    rules: (rules ?? { default: only }) as LimiterInfo['rules'],
    own: { blockMs, consistency, shadow, whenRedisDown },
  };
}

export function limiterInfo(context: AdminContext, entry: Entry): LimiterInfo {
  const { info, settings } = describePolicy(context, limiters, entry);
  return { ...info, rules: settings ? describeRules(settings, info.now) : {} };
}

function describeRules(settings: LimiterSettings, now: number): LimiterInfo['rules'] {
  const { rules } = partsOf(settings);
  for (const { name, calendar } of settings.ruleSet.rules) {
    const rule = rules[name];
    if (rule && calendar) rule.windowMs = periodLengthMs(calendar, now);
  }
  return rules;
}
