// One subject of a limiter: which limits hold for it, what it has used, and clearing that. The figures come from a
// real peek, so they are what the subject's next take would meet.
import { ConfigError } from '../../client/core/errors.js';
import { checkSubject } from '../../client/core/validate.js';
import { calendarOptions } from '../../client/limiter/calendar.js';
import { toDecision } from '../../client/limiter/decision.js';
import { decodeNote, isWholeNote, rulesFor, type Terms } from '../../client/limiter/plans.js';
import { makeRequest, type TakeRequest, type TakeResult } from '../../client/limiter/request.js';
import {
  assignedPlan,
  type Control,
  type ControlPart,
  type Override,
  type ResolvedRule,
  type RuleSet,
} from '../../client/limiter/rules.js';
import * as script from '../../client/limiter/script.js';
import { sendTake } from '../../client/limiter/take-call.js';
import type { Decision } from '../../client/limiter/types.js';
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

/** What Redis holds for a subject, judged by the limits that its last take came with. */
interface SubjectState {
  /** What a take of 1 would answer without `shadow`. Absent if no rule applies. */
  decision: Decision | undefined;
  /** Each rule as it holds for this subject, with any plan and override. */
  rules: (script.InspectedRule & { rule: ResolvedRule })[];
  /** What its last take came with, as far as that is on record. */
  terms: Terms;
  /** The whole of that is on record. */
  areTermsKnown: boolean;
  assignedPlan: string | undefined;
  control: Control;
  lockedUntil: number | null;
  lockouts: number;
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

/** Forgets usage and lockout. An override, ban or assigned plan stays. */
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
  const state = running
    ? await readState(context, running.settings.ruleSet, target)
    : await readUndeclared(context, target);
  const { rules, lockedUntil, lockouts, terms } = state;
  const { degraded: _, ...decision } = state.decision ?? NO_DECISION;
  const controls = describeControls(subject, state.control);
  const isUsed = rules.some(({ used }) => used > 0) || (member === null && state.hasMembers);
  const plan = state.assignedPlan ?? terms.plan ?? null;
  const quotas = rules.filter(({ rule }) => rule.calendar);
  return {
    name,
    member,
    ...decision,
    ...controls,
    plan,
    planFrom: plan === null ? null : state.assignedPlan === undefined ? 'call' : 'assignment',
    limitsKnown: running !== undefined && areLimitsKnown(state, running.settings.ruleSet, policy),
    limitsFrom: sourceOfLimits(state, running !== undefined && patchesLimits(policy, running.options)),
    limits: Object.fromEntries(rules.map(({ rule }) => [rule.name, describeLimits(rule, decision.rules)])),
    used: Object.fromEntries(rules.map(({ rule, used }) => [rule.name, used])),
    quotas: Object.fromEntries(
      quotas.map(({ rule, resetsAt, previousUsed }) => [rule.name, { resetsAt, previousUsed: previousUsed || null }]),
    ),
    lockedUntil,
    lockouts,
    shadow: running?.settings.shadow ?? false,
    stored: isUsed || lockouts > 0 || Object.keys(state.control).length > 0,
    now: context.runtime.now(),
  };
}

export function describeControls(subject: string, control: Control): SubjectControls {
  const { override, baseOverride, assignment, ban } = control;
  return {
    subject,
    override: describeOverride(override),
    baseOverride: describeOverride(baseOverride),
    assignment: assignment ? { plan: assignment.plan, ...provenanceOf(assignment) } : null,
    ban: ban ? provenanceOf(ban) : null,
  };
}

function describeOverride(override: Override | undefined): SubjectControls['override'] {
  return override ? { limits: override.limits, ...provenanceOf(override) } : null;
}

function provenanceOf({ at, by, reason, expiresAt }: ControlPart): NonNullable<SubjectControls['ban']> {
  return { at, by: by ?? null, reason: reason ?? null, expiresAt: expiresAt ?? null };
}

function describeLimits(rule: ResolvedRule, decided: Decision['rules']): Usage['limits'][string] {
  const { name, limit, windowMs, burst, calendar } = rule;
  if (calendar) return { limit, windowMs: decided[name]?.windowMs ?? windowMs, ...calendarOptions(calendar) };
  return { limit, windowMs, ...(burst !== undefined && { burst }) };
}

function sourceOfLimits(state: SubjectState, isPatched: boolean): Usage['limitsFrom'] {
  const { rules, control, terms } = state;
  const setsAny = (limits = {}): boolean => rules.some(({ rule }) => Object.hasOwn(limits, rule.name));
  if (setsAny(control.override?.limits) || setsAny(control.baseOverride?.limits)) return 'override';
  if (setsAny(terms.limits)) return 'call';
  if ((state.assignedPlan ?? terms.plan) !== undefined) return 'plan';
  return isPatched ? 'patch' : 'declaration';
}

/** With no record of a subject's last take, its limits are known only if a call could not change them. */
function areLimitsKnown(state: SubjectState, { plans }: RuleSet, { counters }: StoredPolicy): boolean {
  if (state.areTermsKnown) return true;
  const hasPartialRecord = state.rules.some(({ note }) => note);
  const isPlanKnown = plans.size === 0 || state.assignedPlan !== undefined;
  return isPlanKnown && !counters.withLimits && !hasPartialRecord;
}

function patchesLimits({ patch }: StoredPolicy, options: object): boolean {
  return patch.some(({ path }) => RULE_NUMBERS.includes(path.at(-1) ?? '')) && !patchError(limiters, options, patch);
}

export function locate({ runtime }: AdminContext, { name, subject }: SubjectTarget): script.Target {
  return { name, subject, baseKey: runtime.keys.of('limiter', name, subject) };
}

/** What operators have set, and is still in force. */
export async function readControl(context: AdminContext, target: SubjectTarget): Promise<Control> {
  return (await script.control(context.store, locate(context, target))).after;
}

/** Without a declaration, the keys of the subject's usage are not known. */
async function readUndeclared(context: AdminContext, target: SubjectTarget): Promise<SubjectState> {
  const control = await readControl(context, target);
  return {
    decision: undefined,
    rules: [],
    terms: {},
    areTermsKnown: false,
    assignedPlan: undefined,
    control,
    lockedUntil: null,
    lockouts: 0,
    hasMembers: false,
  };
}

/** Reads what the subject's last take came with, and then peeks with the same. */
async function readState(context: AdminContext, declared: RuleSet, target: SubjectTarget): Promise<SubjectState> {
  const { store, runtime } = context;
  const { subject, member } = target;
  const applicable = (rules: readonly ResolvedRule[]): ResolvedRule[] =>
    rules.filter(({ perMember }) => !perMember || member !== undefined);
  const peekWith = (terms: Terms): TakeRequest => {
    const { rules, plans } = rulesFor(declared, terms);
    const ruleSet = declared.withRules(
      applicable(rules),
      new Map([...plans].map(([plan, ofPlan]) => [plan, applicable(ofPlan)])),
    );
    return makeRequest(ruleSet, subject, locate(context, target).baseKey, { member }, true);
  };

  const plain = peekWith({});
  const { terms, areTermsKnown } = lastTerms(
    declared,
    plain.ruleSet,
    await script.inspect(store, plain, runtime.now()),
  );
  const request = peekWith(terms);
  const [inspection, result, control] = await Promise.all([
    script.inspect(store, request, runtime.now()),
    new Promise<TakeResult>((resolve, reject) => sendTake(store, request, runtime, resolve, reject)),
    readControl(context, target),
  ]);
  return {
    decision: result.rules.length > 0 ? toDecision(result, request, false) : undefined,
    rules: result.rules.map(({ rule }, index) => ({ ...(inspection.rules[index] as script.InspectedRule), rule })),
    terms,
    areTermsKnown,
    assignedPlan: assignedPlan(declared, result.control, result.at),
    control,
    ...lastLockout(result),
    hasMembers: inspection.hasMembers,
  };
}

/** Reads the notes of the `inspected` rules. They may have been made for an earlier declaration: what does not fit is left out. */
function lastTerms(
  declared: RuleSet,
  inspected: RuleSet,
  inspection: script.Inspection,
): Pick<SubjectState, 'terms' | 'areTermsKnown'> {
  const notes = inspected.rules.flatMap((rule, index) => {
    const note = inspection.rules[index]?.note;
    return note === undefined ? [] : [{ rule, note }];
  });
  // Every take updates the keys that all members share, so those have the newest note.
  const newest = notes.find(({ rule }) => !rule.perMember) ?? notes[0];
  const whole = newest && isWholeNote(newest.note) ? [newest] : undefined;
  const partial = notes.filter(({ note }) => note !== '' && !isWholeNote(note));
  const decoded = (whole ?? partial).map(({ rule, note }) => decodeNote(note, rule.name));
  const isComplete = newest !== undefined && (whole || partial.length === 0 || notes.length === inspected.rules.length);

  const fits = (terms: Terms): boolean => !(orConfigError(() => rulesFor(declared, terms)) instanceof ConfigError);
  const notedPlan = decoded[0]?.plan;
  const notedLimits = decoded.flatMap(({ limits = {} }) => Object.entries(limits));
  const plan = fits({ plan: notedPlan }) ? notedPlan : undefined;
  const limits = notedLimits.filter(([rule, numbers]) => fits({ plan, limits: { [rule]: numbers } }));
  const allFits = plan === notedPlan && limits.length === notedLimits.length;
  return { terms: { plan, limits: Object.fromEntries(limits) }, areTermsKnown: Boolean(isComplete) && allFits };
}

/** Of the subject's lockout and the member's, the one that ends last. */
function lastLockout({ lockouts, at }: TakeResult): Pick<SubjectState, 'lockedUntil' | 'lockouts'> {
  if (lockouts === undefined) return { lockedUntil: null, lockouts: 0 };
  const { until, count } = lockouts.member.until > lockouts.subject.until ? lockouts.member : lockouts.subject;
  return { lockedUntil: until > at ? until : null, lockouts: count };
}
