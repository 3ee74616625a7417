// A limiter's rules and state, and one subject's usage, in words.
import type { LimiterInfo, TopSubjects, Usage } from '../admin/schemas.js';
import { count, joinPresent, number, percent, period, span } from './format.js';
import { NOTABLE_SHARE, NOTHING_STORED, type RecentCalls, type Status, shareOf } from './status.js';

export function ruleText(rule: Usage['limits'][string]): string {
  const { limit, windowMs, burst, period: calendarPeriod, timeZone = 'UTC', anchorDay = 1 } = rule;
  if (calendarPeriod) {
    return `${number(limit)} per calendar ${calendarPeriod}${anchorDay > 1 ? ` from day ${anchorDay}` : ''} (${timeZone})`;
  }
  return `${number(limit)} per ${period(windowMs)}${burst === undefined || burst === limit ? '' : `, burst ${number(burst)}`}`;
}

export function rulesText({ rules }: LimiterInfo): string {
  const textOf = (rule: LimiterInfo['rules'][string]): string =>
    rule.warnAt ? `${ruleText(rule)}, warning at ${percent(rule.warnAt)}` : ruleText(rule);
  return Object.entries(rules)
    .map(([name, rule]) => (name === 'default' ? textOf(rule) : `${name}: ${textOf(rule)}`))
    .join('; ');
}

export function limiterStatus({ options }: LimiterInfo, recent?: RecentCalls): Status {
  const refused = shareOf(recent, 'refused', 'allowed');
  if (options?.shadow) {
    const wouldRefuse = shareOf(recent, 'shadowRefused', 'allowed');
    if (wouldRefuse === 0) return { tone: 'ok', label: 'Shadow' };
    return { tone: 'note', label: 'Would limit', why: `${percent(wouldRefuse)} of calls would be limited` };
  }
  if (refused === 0) return { tone: 'ok', label: 'Enforcing' };
  const tone = refused >= NOTABLE_SHARE ? 'warn' : 'note';
  return { tone, label: 'Limiting', why: `${percent(refused)} of calls are refused` };
}

/** Where a subject's limits come from. */
export const LIMIT_SOURCES: Record<Usage['limitsFrom'], string> = {
  declaration: "These limits are the limiter's declared ones.",
  patch: "These limits come from the limiter's patch.",
  plan: "These limits are those of the subject's plan.",
  call: 'These limits are the plan that the application passed with its last call.',
  override: "These limits come from an operator's override.",
};

/** What the subject's next call would get. */
export function verdictOf({ allowed, reason, retryAfterMs, ban, shadow, member, lockouts }: Usage): Status {
  const why = lockouts > 0 ? `${count(lockouts, 'lockout')} in a row` : undefined;
  if (ban) return { tone: 'bad', label: 'Banned', why: member ? 'So is every member of its subject' : undefined };
  if (allowed === null) return { tone: 'idle', label: 'No rule applies' };
  if (allowed) return { tone: 'ok', label: 'Allowed', why };
  const wait = retryAfterMs === null ? '' : ` for ${span(retryAfterMs)}`;
  const refusal = reason === 'blocked' ? 'Locked out' : 'Limited';
  if (!shadow) return { tone: 'warn', label: refusal + wait, why };
  return {
    tone: 'note',
    label: `Would be ${refusal.toLowerCase()}${wait}`,
    why: joinPresent(['Shadow mode lets its calls through', why], '. '),
  };
}

/** The verdict, unless it is only the default for a subject of which nothing is known. */
export function usageStatus(usage: Usage): Status {
  return usage.allowed && !usage.stored && !usage.override ? NOTHING_STORED : verdictOf(usage);
}

export const BAN_OBSTACLE = 'It is banned, and a ban beats an override.';

export function lockoutObstacle(lockedUntil: number, now: number): string {
  return `It is locked out for another ${span(lockedUntil - now)}, and an override does not end that.`;
}

interface OverriddenRule {
  limit: number;
  burst: number | undefined;
  /** The override leaves `burst` as it was. */
  keepsBurst: boolean;
  used: number;
}

/** What keeps a subject refused by one rule, although an override changes that rule. */
export function ruleObstacle(
  rule: string,
  { limit, burst, keepsBurst, used }: OverriddenRule,
): { cause: 'burst' | 'usage'; text: string } | undefined {
  if (keepsBurst && burst !== undefined && burst < limit) {
    const text = `${rule}.burst stays at ${number(burst)}, so calls beyond ${number(burst)} at once are still refused.`;
    return { cause: 'burst', text };
  }
  if (used === 0 || used < (burst ?? limit)) return undefined;
  const text = `It has already used ${number(used)} of ${rule}, so it is refused until some of that is restored.`;
  return { cause: 'usage', text };
}

/** How far a list of top subjects can be trusted. */
export function coverageText({ replicas, reporting }: TopSubjects): string {
  const partial =
    reporting < replicas &&
    `Only ${number(reporting)} of ${count(replicas, 'replica')} count subjects: the others have topSubjects: false.`;
  return joinPresent(['Calls in the last five minutes. A count may be too low, and is never too high.', partial], ' ');
}

export function noTopSubjectText({ by, reporting }: TopSubjects): string {
  if (reporting === 0) return 'No live replica counts subjects.';
  return by === 'shadowRefused' ? 'No call over the limit was counted.' : `No ${by} call was counted.`;
}
