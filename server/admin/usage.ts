// One subject of a limiter: which limits hold for it, what it has used, and clearing that. The figures come from a
// real peek, so they are what the subject's next take would meet.
import { ConfigError } from '../../client/core/errors.js';
import { checkSubject } from '../../client/core/validate.js';
import { calendarOptions } from '../../client/limiter/calendar.js';
import { toDecision } from '../../client/limiter/decision.js';
import { applyLimits, type LimiterSettings } from '../../client/limiter/options.js';
import { makeRequest, type TakeRequest, type TakeResult } from '../../client/limiter/request.js';
import { type Control, type ControlPart, inForce, type ResolvedRule, RuleSet } from '../../client/limiter/rules.js';
import * as script from '../../client/limiter/script.js';
import type { Decision, RuleLimits } from '../../client/limiter/types.js';
import { audited } from './audit.js';
import { findPolicy, type StoredPolicy } from './catalog.js';
import { type AdminContext, splitOptions } from './context.js';
import { limiters, RULE_NUMBERS } from './limiters.js';
import { everyRunning, orConfigError, patchError, undeclared } from './policy.js';
import { ChangeBody, NoFields, type SubjectControls, type Usage } from './schemas.js';

/** One subject of a limiter, or one member of it. */
export interface SubjectTarget {
  name: string;
  subject: string;
  member?: string | undefined;
}

/** What Redis holds for a subject, judged by the limits under which it was last charged. */
interface SubjectState {
  /** What a take of 1 would answer without `shadow`. Absent if no rule applies. */
  decision: Decision | undefined;
  /** Each rule as it holds for this subject, with any plan and override. */
  rules: { rule: ResolvedRule; used: number }[];
  control: Control;
  lockedUntil: number | null;
  hasMembers: boolean;
}

const NO_DECISION = {
  allowed: null,
  limit: null,
  remaining: null,
  retryAfterMs: null,
  resetAfterMs: null,
  rule: null,
  rules: {},
  reason: null,
  degraded: false,
};

export async function getUsage(
  context: AdminContext,
  name: string,
  subject: unknown,
  options: unknown,
): Promise<Usage> {
  const [member] = splitOptions(options, 'member', NoFields);
  const target = { name, subject: checkSubject(subject), member };
  return describeUsage(context, await findPolicy(context, 'limiter', name), target);
}

/** Forgets usage and lockout. An override or ban stays. */
export async function clearUsage(
  context: AdminContext,
  name: string,
  subject: unknown,
  options: unknown,
): Promise<Usage> {
  const [member, body] = splitOptions(options, 'member', ChangeBody);
  const target = { name, subject: checkSubject(subject), member };
  const summarise = ({ allowed, limit, remaining, rule, reason }: Usage): Record<string, unknown> => {
    return { allowed, limit, remaining, rule, reason };
  };

  const policy = await findPolicy(context, 'limiter', name);
  // During a deploy, declarations may keep their counts under different keys, so each one is cleared.
  const ruleSets = everyRunning(limiters, policy).map(({ settings }) => settings.ruleSet);
  if (ruleSets.length === 0) throw undeclared('name', 'limiter');
  const before = summarise(await describeUsage(context, policy, target));
  const change = { action: 'clear-usage', kind: 'limiter', ...target, body: { ...body, member }, before } as const;
  return audited(context, change, async (record) => {
    const resets = ruleSets
      .filter(({ hasMembers }) => member === undefined || hasMembers)
      .map((ruleSet) =>
        script.reset(context.store, ruleSet, { ...locate(context, target), member: ruleSet.checkMember(member) }),
      );
    await Promise.all(resets);
    record.outcome = 'applied';
    const after = await describeUsage(context, policy, target);
    record.after = summarise(after);
    return after;
  });
}

export async function describeUsage(
  context: AdminContext,
  policy: StoredPolicy,
  target: SubjectTarget,
): Promise<Usage> {
  const { name, subject, member = null } = target;
  const [running] = everyRunning(limiters, policy);
  const state = running ? await readState(context, running.settings, target) : await readUndeclared(context, target);
  const { rules, lockedUntil } = state;
  const { degraded: _, ...decision } = state.decision ?? NO_DECISION;
  const controls = describeControls(subject, state.control);
  const isUsed = rules.some(({ used }) => used > 0) || (member === null && state.hasMembers);
  return {
    name,
    member,
    ...decision,
    ...controls,
    limitsFrom: sourceOfLimits(state, running !== undefined && patchesLimits(policy, running.options)),
    limits: Object.fromEntries(rules.map(({ rule }) => [rule.name, describeLimits(rule, decision.rules)])),
    used: Object.fromEntries(rules.map(({ rule, used }) => [rule.name, used])),
    lockedUntil,
    shadow: running?.settings.shadow ?? false,
    stored: isUsed || lockedUntil !== null || controls.override !== null || controls.ban !== null,
    now: context.runtime.now(),
  };
}

export function describeControls(subject: string, { override, ban }: Control): SubjectControls {
  return {
    subject,
    override: override ? { limits: override.limits, ...provenanceOf(override) } : null,
    ban: ban ? provenanceOf(ban) : null,
  };
}

function provenanceOf({ at, by, reason, expiresAt }: ControlPart): NonNullable<SubjectControls['ban']> {
  return { at, by: by ?? null, reason: reason ?? null, expiresAt: expiresAt ?? null };
}

function describeLimits(rule: ResolvedRule, decided: Decision['rules']): Usage['limits'][string] {
  const { name, limit, windowMs, burst, calendar } = rule;
  if (calendar) return { limit, windowMs: decided[name]?.windowMs ?? windowMs, ...calendarOptions(calendar) };
  return { limit, windowMs, ...(burst !== undefined && { burst }) };
}

function sourceOfLimits({ rules, control: { override } }: SubjectState, isPatched: boolean): Usage['limitsFrom'] {
  if (override && rules.some(({ rule }) => Object.hasOwn(override.limits, rule.name))) return 'override';
  if (rules.some(({ rule }) => rule.plan)) return 'call';
  return isPatched ? 'patch' : 'declaration';
}

function patchesLimits({ patch }: StoredPolicy, options: object): boolean {
  return patch.some(({ path }) => RULE_NUMBERS.includes(path.at(-1) ?? '')) && !patchError(limiters, options, patch);
}

export function locate({ runtime }: AdminContext, { name, subject }: SubjectTarget): script.Target {
  return { name, subject, baseKey: runtime.keys.of('limiter', name, subject) };
}

/** The override and ban in force. */
export async function readControl(context: AdminContext, target: SubjectTarget): Promise<Control> {
  return (await script.control(context.store, locate(context, target))).after;
}

/** Without a declaration, the keys of the subject's usage are not known. */
async function readUndeclared(context: AdminContext, target: SubjectTarget): Promise<SubjectState> {
  const control = await readControl(context, target);
  return { decision: undefined, rules: [], control, lockedUntil: null, hasMembers: false };
}

/** Reads the plans that the subject was last charged under, and then peeks under them. */
async function readState(
  context: AdminContext,
  settings: LimiterSettings,
  target: SubjectTarget,
): Promise<SubjectState> {
  const { store, runtime } = context;
  const { subject, member } = target;
  const { rules, blockMs } = settings.ruleSet;
  const applicable = rules.filter(({ perMember }) => !perMember || member !== undefined);
  const declared = new RuleSet(applicable, blockMs);
  const peekUnder = (limits?: Record<string, RuleLimits>): TakeRequest =>
    makeRequest(declared, subject, locate(context, target).baseKey, { member, limits }, true);

  const plans = plansThatFit(declared, await script.inspect(store, peekUnder(), runtime.now()));
  const request = peekUnder(plans);
  const [inspection, result] = await Promise.all([
    script.inspect(store, request, runtime.now()),
    new Promise<TakeResult>((resolve, reject) => script.take(store, request, runtime, resolve, reject)),
  ]);
  const partsInForce = Object.entries(result.control ?? {}).filter(([, part]) => inForce(part, result.at));
  return {
    decision: result.rules.length > 0 ? toDecision(result, request, false) : undefined,
    rules: result.rules.map(({ rule }, index) => ({ rule, used: inspection.rules[index]?.used ?? 0 })),
    control: Object.fromEntries(partsInForce),
    lockedUntil: lockoutEnd(inspection.lockedUntil, blockMs, result.at),
    hasMembers: inspection.hasMembers,
  };
}

/** A stored plan may have been made for an earlier declaration. */
function plansThatFit(declared: RuleSet, { rules }: script.Inspection): Record<string, RuleLimits> {
  const plans = declared.ruleNames.flatMap((name, index) => {
    const plan = rules[index]?.plan;
    if (!plan) return [];
    const applied = orConfigError(() => applyLimits(declared, { [name]: plan }));
    return applied instanceof ConfigError ? [] : [[name, plan] as const];
  });
  return Object.fromEntries(plans);
}

/** As the take script judges it: a lockout of more than twice `blockMs` is cut to `blockMs`. */
function lockoutEnd(storedEnd: number, blockMs: number, now: number): number | null {
  if (blockMs === 0 || storedEnd <= now) return null;
  return storedEnd - now <= 2 * blockMs ? storedEnd : now + blockMs;
}
