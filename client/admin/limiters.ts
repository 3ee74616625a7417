import { effectiveOptions } from '../limiter/control.js';
import { type LimiterSettings, limiterKind } from '../limiter/options.js';
import type { Entry } from './catalog.js';
import type { Desk } from './desk.js';
import { describePolicy, type Family } from './policy.js';
import type { LimiterInfo } from './schemas.js';

const RULE_NUMBERS = ['limit', 'windowMs', 'burst'];

export const limiters: Family<LimiterSettings> = {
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
  const { rules, blockMs, shadow, whenRedisDown, ...only } = effectiveOptions(settings);
  return { rules: (rules ?? { default: only }) as LimiterInfo['rules'], own: { blockMs, shadow, whenRedisDown } };
}

export function limiterInfo(desk: Desk, entry: Entry): LimiterInfo {
  const { info, settings } = describePolicy(desk, limiters, entry);
  return { ...info, rules: settings ? partsOf(settings).rules : {} };
}
