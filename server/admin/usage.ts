// One subject of a limiter, as operators are shown it.

import { calendarOptions } from '../../client/limiter/calendar.js';
import type { Control, ControlPart, ResolvedRule } from '../../client/limiter/rules.js';
import type { Decision } from '../../client/limiter/types.js';
import type { Entry } from './catalog.js';
import type { AdminContext } from './context.js';
import { control, readUsage, type SubjectUsage, type Target } from './limiter-calls.js';
import { limiters, RULE_NUMBERS } from './limiters.js';
import { everyRunning, misfit } from './policy.js';
import type { SubjectControls, Usage } from './schemas.js';

const NO_DECISION = {
  ...{ allowed: null, limit: null, remaining: null, retryAfterMs: null, resetAfterMs: null },
  ...{ rule: null, rules: {}, reason: null },
};

export function describeControls(subject: string, { override, ban }: Control): SubjectControls {
  const provenance = ({ at, by, reason, expiresAt }: ControlPart): NonNullable<SubjectControls['ban']> => ({
    ...{ at, by: by ?? null, reason: reason ?? null, expiresAt: expiresAt ?? null },
  });
  return {
    subject,
    override: override ? { limits: override.limits, ...provenance(override) } : null,
    ban: ban ? provenance(ban) : null,
  };
}

export async function describeUsage(context: AdminContext, entry: Entry, target: Target): Promise<Usage> {
  const { name, subject, member = null } = target;
  const [running] = everyRunning(limiters, entry);
  const usage = running ? await readUsage(context, running.settings, target) : await controlOnly(context, target);
  const { rules, lockedUntil } = usage;
  const { degraded: _, ...decision } = usage.decision ?? { ...NO_DECISION, degraded: false };
  const controls = describeControls(subject, usage.control);
  const isUsed = rules.some(({ used }) => used > 0) || (member === null && usage.hasMembers);
  return {
    ...{ name, member, ...decision, ...controls },
    limitsFrom: sourceOf(usage, running !== undefined && patchesLimits(entry, running.options)),
    limits: Object.fromEntries(rules.map(({ rule }) => [rule.name, describeLimits(rule, decision.rules)])),
    used: Object.fromEntries(rules.map(({ rule, used }) => [rule.name, used])),
    lockedUntil,
    shadow: running?.settings.shadow ?? false,
    stored: isUsed || (lockedUntil ?? controls.override ?? controls.ban) !== null,
    now: context.runtime.now(),
  };
}

/** Without a declaration, the keys of the subject's usage cannot be named. */
async function controlOnly(context: AdminContext, target: Target): Promise<SubjectUsage> {
  const { after } = await control(context, target);
  return { decision: undefined, rules: [], control: after, lockedUntil: null, hasMembers: false };
}

function describeLimits(rule: ResolvedRule, decided: Decision['rules']): Usage['limits'][string] {
  const { name, limit, windowMs, burst, calendar } = rule;
  if (calendar) return { limit, windowMs: decided[name]?.windowMs ?? windowMs, ...calendarOptions(calendar) };
  return { limit, windowMs, ...(burst !== undefined && { burst }) };
}

function patchesLimits({ patch }: Entry, options: object): boolean {
  return patch.some(({ path }) => RULE_NUMBERS.includes(path.at(-1) ?? '')) && !misfit(limiters.kind, options, patch);
}

function sourceOf({ rules, control: { override } }: SubjectUsage, isPatched: boolean): Usage['limitsFrom'] {
  if (override && rules.some(({ rule }) => Object.hasOwn(override.limits, rule.name))) return 'override';
  if (rules.some(({ rule }) => rule.plan)) return 'call';
  return isPatched ? 'patch' : 'declaration';
}
