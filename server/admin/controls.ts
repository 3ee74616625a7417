// Sets, clears and lists a limiter's controls: the overrides, the ban and the plan that operators can put on a subject.
import { ConfigError, SwitchgearError } from '../../client/core/errors.js';
import { checkSubject, MAX_DURATION_MS, validate } from '../../client/core/validate.js';
import { applyLimits, checkLimits } from '../../client/limiter/options.js';
import { rulesOfPlan } from '../../client/limiter/plans.js';
import type { ControlPart, RuleSet } from '../../client/limiter/rules.js';
import * as script from '../../client/limiter/script.js';
import { audited } from './audit.js';
import { findPolicy, type StoredPolicy } from './catalog.js';
import type { AdminContext } from './context.js';
import { changedNothing } from './errors.js';
import { addMark, lastExpiry, type Mark, readMarkedSubjects, updateMark } from './indexes.js';
import { limiters } from './limiters.js';
import { everyRunning, orConfigError, undeclared } from './policy.js';
import {
  AssignPlanBody,
  BanBody,
  ClearBanBody,
  ClearOverrideBody,
  ClearPlanBody,
  ControlsQuery,
  OverrideBody,
  type Page,
  type SubjectControls,
  type Usage,
} from './schemas.js';
import { describeControls, describeUsage, locate, readControl, type SubjectTarget } from './usage.js';

const ACTIONS = {
  override: { part: 'override', schema: OverrideBody, sets: true },
  'clear-override': { part: 'override', schema: ClearOverrideBody, sets: false },
  ban: { part: 'ban', schema: BanBody, sets: true },
  'clear-ban': { part: 'ban', schema: ClearBanBody, sets: false },
  'assign-plan': { part: 'assignment', schema: AssignPlanBody, sets: true },
  'clear-plan': { part: 'assignment', schema: ClearPlanBody, sets: false },
} as const;

type Part = script.ControlChange['part'];

export async function changeControl(
  context: AdminContext,
  action: keyof typeof ACTIONS,
  name: string,
  subject: unknown,
  options: unknown,
): Promise<Usage> {
  const { part, schema, sets } = ACTIONS[action];
  const given: Partial<OverrideBody & ClearOverrideBody & AssignPlanBody & BanBody> = validate(schema, options);
  const { expectedOverride, expectedAssignment, expectedBan, ...body } = given;
  const { limits, plan, reason, forMs, expiresAt, layer } = body;
  const target = { name, subject: checkSubject(subject) };
  const policy = await findPolicy(context, 'limiter', name);
  checkEnd(body, context.runtime.now());
  const error = misfit(policy, body);
  if (error) throw error;

  const expected = { override: expectedOverride, assignment: expectedAssignment, ban: expectedBan }[part];
  const value = { limits, plan, reason, expiresAt, by: context.actor };
  const change = { part, expected, ...(sets ? { value, forMs } : { layer }) };
  const before = summarise(part, describeControls(target.subject, await readControl(context, target)));
  return audited(context, { action, kind: 'limiter', ...target, body, before }, async (record) => {
    const written = await writeControl(context, target, change);
    record.outcome = 'applied';
    record.before = summarise(part, describeControls(target.subject, written.before));
    record.after = summarise(part, describeControls(target.subject, written.after));
    const [usage] = await Promise.all([
      describeUsage(context, policy, target),
      updateControlMark(context, target, part),
    ]);
    return usage;
  });
}

/** What an audit record keeps of a subject's controls. */
function summarise(part: Part, controls: SubjectControls): Record<string, unknown> {
  const { baseOverride } = controls;
  return { [part]: controls[part], ...(part === 'override' && baseOverride && { baseOverride }) };
}

function checkEnd({ forMs, expiresAt }: Partial<OverrideBody>, now: number): void {
  if (expiresAt === undefined) return;
  if (forMs !== undefined) throw new ConfigError('expiresAt', 'cannot go with forMs');
  if (expiresAt <= now || expiresAt > now + MAX_DURATION_MS) {
    throw new ConfigError('expiresAt', 'must be a time within the next 366 days, in milliseconds since the epoch');
  }
}

/** Why an override's limits or an assignment's plan fit none of the limiter's declarations, if that is so. */
export function misfit(
  policy: StoredPolicy,
  { limits, plan }: { limits?: OverrideBody['limits'] | undefined; plan?: string | undefined },
): ConfigError | undefined {
  if (plan !== undefined) return errorOfRules(policy, 'plan', (ruleSet) => rulesOfPlan(ruleSet, plan));
  if (limits === undefined) return undefined;
  if (Object.keys(limits).length === 0) return new ConfigError('limits', 'must name at least one rule');
  const [empty] = Object.entries(limits).find(([, numbers]) => Object.keys(numbers).length === 0) ?? [];
  if (empty !== undefined) return new ConfigError(`limits.${empty}`, 'must set limit, windowMs or burst');
  return errorOfRules(policy, 'limits', ({ rules }) => applyLimits(rules, checkLimits(rules, limits)));
}

/** What `check` throws, unless it passes for the rules of at least one declaration. */
function errorOfRules(
  policy: StoredPolicy,
  field: string,
  check: (ruleSet: RuleSet) => unknown,
): ConfigError | undefined {
  const results = everyRunning(limiters, policy).map(({ settings }) => orConfigError(() => check(settings.ruleSet)));
  if (!results.every((result) => result instanceof ConfigError)) return undefined;
  return results[0] ?? undeclared(field, 'limiter');
}

/**
 * Sets one part, or without a `value` clears it. `updateControlMark` must follow. The limiter need not be declared.
 * Throws `CONFLICT` if what it would replace is not what was expected.
 */
export async function writeControl(
  context: AdminContext,
  target: SubjectTarget,
  change: script.ControlChange,
): ReturnType<typeof script.control> {
  if (change.value) await addMark(context, markOf(target, change.part));
  const written = await script.control(context.store, locate(context, target), change);
  if (written.conflict === undefined) return written;
  // The mark that was just added would have no end.
  await updateControlMark(context, target, change.part).catch(changedNothing);
  throw conflict(change.part, written.conflict);
}

function conflict(part: Part, { at, by, expiresAt }: Partial<ControlPart>): SwitchgearError {
  const author = by === undefined ? '' : ` by ${JSON.stringify(by)}`;
  const kind = expiresAt === undefined ? 'permanent' : 'temporary';
  const found = at === undefined ? 'none' : `a ${kind} one${author} since ${new Date(at).toISOString()}`;
  return new SwitchgearError(
    'CONFLICT',
    `The ${part} is not the expected one, so nothing was changed. There is now ${found}`,
  );
}

export function updateControlMark(context: AdminContext, target: SubjectTarget, part: Part): Promise<void> {
  return updateMark(context, markOf(target, part), async () => {
    const { override, baseOverride, ban, assignment } = await readControl(context, target);
    const marked = part === 'assignment' ? [assignment] : [override, baseOverride, ban];
    return lastExpiry(marked.filter((each) => each !== undefined));
  });
}

/** Assignments have marks of their own, so that nothing which looks for bans has to pass them. */
function markOf({ name, subject }: { name: string; subject?: string }, part: Part): Mark {
  return { kind: 'limiter', name, what: part === 'assignment' ? 'plan' : 'subject', subject };
}

export async function listControls(
  context: AdminContext,
  name: string,
  query: ControlsQuery,
): Promise<Page<SubjectControls>> {
  const part = validate(ControlsQuery, query).type === 'assignments' ? 'assignment' : 'override';
  await findPolicy(context, 'limiter', name);
  const { members, nextCursor } = await readMarkedSubjects(context, markOf({ name }, part), query);
  const reads = members
    .map(decodeURIComponent)
    .map(async (subject) => describeControls(subject, await readControl(context, { name, subject })));
  const items = (await Promise.all(reads)).filter(({ override, ban, assignment }) =>
    part === 'assignment' ? assignment : override || ban,
  );
  return { items, nextCursor, now: context.runtime.now() };
}
