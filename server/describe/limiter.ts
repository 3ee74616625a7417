// A limiter's rules and state, and one subject's usage, in words. No limit is worked out here: they come from the API.
import type { LimiterInfo, SubjectControls, TopSubjects, Usage } from '../admin/schemas.js';
import { count, joinPresent, number, percent, period, span, type TimeFormat } from './format.js';
import { NOTABLE_SHARE, NOTHING_STORED, type RecentCalls, type Status, shareOf } from './status.js';

export function ruleText(rule: Usage['limits'][string]): string {
  const { limit, windowMs, burst, period: calendarPeriod, timeZone = 'UTC', anchorDay = 1 } = rule;
  if (calendarPeriod) {
    return `${number(limit)} per calendar ${calendarPeriod}${anchorDay > 1 ? ` from day ${anchorDay}` : ''} (${timeZone})`;
  }
  return `${number(limit)} per ${period(windowMs)}${burst === undefined || burst === limit ? '' : `, burst ${number(burst)}`}`;
}

export function rulesText({ rules }: Pick<LimiterInfo, 'rules'>): string {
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

const LIMIT_SOURCES: Record<Usage['limitsFrom'], string> = {
  declaration: "These limits are the limiter's declared ones.",
  patch: "These limits come from the limiter's patch.",
  plan: '',
  call: 'The application passed limits of its own with the last call.',
  override: "These limits include an operator's override.",
};

const UNKNOWN_LIMITS =
  'Its limits cannot be known: Redis has no record of the plan or limits that its calls bring. A plain call brings neither.';

/** A subject's plan, and where its limits come from. */
export function sourceText({ plan, planFrom, assignment, limitsKnown, limitsFrom }: Usage): string {
  const origin = planFrom === 'assignment' ? 'an operator assigned' : 'its last call named';
  const sentences = [
    assignment &&
      planFrom !== 'assignment' &&
      `The assigned plan ${assignment.plan} is not declared, so it is ignored.`,
    plan !== null && `It is on the plan ${plan}, which ${origin}.`,
    limitsKnown ? LIMIT_SOURCES[limitsFrom] : UNKNOWN_LIMITS,
  ];
  return joinPresent(sentences, ' ');
}

export interface RuleRow {
  rule: string;
  limitText: string;
  used: number;
  /** The most that can be spent at once. This and `left` are `null` if the subject's limits are not known. */
  capacity: number | null;
  left: number | null;
  restoredIn: string | undefined;
}

export function ruleRows({ rules, limits, used, limitsKnown }: Usage): RuleRow[] {
  return Object.entries(rules).map(([rule, { limit, remaining, resetAfterMs }]) => {
    const text = ruleText(limits[rule] as Usage['limits'][string]);
    return {
      rule,
      limitText: limitsKnown ? text : `Unknown (${text} for a plain call)`,
      used: used[rule] ?? 0,
      capacity: limitsKnown ? limit : null,
      left: limitsKnown ? remaining : null,
      restoredIn: limitsKnown && resetAfterMs > 0 ? span(resetAfterMs) : undefined,
    };
  });
}

/** A call's own limits can move the day on which a quota resets, so unknown limits give none. */
export const knownQuotas = ({ quotas, limitsKnown }: Usage): [rule: string, Usage['quotas'][string]][] =>
  limitsKnown ? Object.entries(quotas) : [];

export const quotaName = (rule: string): string => (rule === 'default' ? 'the quota' : `the ${rule} quota`);

export function quotaTexts(usage: Usage, time: TimeFormat): string[] {
  return knownQuotas(usage).map(([rule, { resetsAt, previousUsed }]) => {
    const before = previousUsed === null ? 'No usage is on record for' : `It used ${number(previousUsed)} in`;
    return `The next reset of ${quotaName(rule)} is at ${time(resetsAt)}. ${before} the previous period.`;
  });
}

export type Layer = 'temporary' | 'permanent';
export type Override = SubjectControls['override'];

/** A subject's overrides, the one on top first. */
export function layersOf({ override, baseOverride }: SubjectControls): Record<Layer, Override> {
  if (override?.expiresAt === null) return { temporary: null, permanent: override };
  return { temporary: override, permanent: baseOverride };
}

/** What a change to one layer sends as `expectedOverride`, so that it fails if a colleague's came first. */
export function expectedOverride(controls: SubjectControls, layer: Layer): { at: number } | null {
  const seen = layersOf(controls)[layer] ?? controls.override;
  return seen && { at: seen.at };
}

/** How an override in this layer stands to the one in the other, if there is one. */
export function layeringText(controls: SubjectControls, layer: Layer): string | undefined {
  const { temporary, permanent } = layersOf(controls);
  if (layer === 'temporary')
    return permanent ? 'The permanent override stays under it, and returns when it ends.' : undefined;
  return temporary ? 'The temporary override stays on top, and its numbers hold until it ends.' : undefined;
}

export const BANNED: Status = { tone: 'bad', label: 'Banned' };

/** What the subject's next call would get. */
export function verdictOf({
  allowed,
  reason,
  retryAfterMs,
  ban,
  shadow,
  member,
  lockouts,
  limitsKnown,
}: Usage): Status {
  const why = lockouts > 0 ? `${count(lockouts, 'lockout')} in a row` : undefined;
  if (ban) return { ...BANNED, why: member ? 'So is every member of its subject' : undefined };
  if (allowed === null) return { tone: 'idle', label: 'No rule applies' };
  if (!limitsKnown && reason !== 'blocked') return { tone: 'idle', label: 'Limits unknown', why };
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
  return usage.allowed && !usage.stored ? NOTHING_STORED : verdictOf(usage);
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
