// Sets, clears and lists a limiter's controls: the override and the ban that operators can put on a subject.
import { ConfigError } from '../../client/core/errors.js';
import { checkSubject, validate } from '../../client/core/validate.js';
import { applyLimits } from '../../client/limiter/options.js';
import * as script from '../../client/limiter/script.js';
import { audited } from './audit.js';
import { findPolicy, type StoredPolicy } from './catalog.js';
import type { AdminContext } from './context.js';
import { addMark, lastExpiry, type Mark, readMarkedSubjects, updateMark } from './indexes.js';
import { limiters } from './limiters.js';
import { everyRunning, orConfigError, undeclared } from './policy.js';
import {
  ChangeBody,
  OverrideBody,
  type Page,
  PageQuery,
  type SubjectControls,
  TimedBody,
  type Usage,
} from './schemas.js';
import { describeControls, describeUsage, locate, readControl, type SubjectTarget } from './usage.js';

const ACTIONS = {
  override: { part: 'override', schema: OverrideBody, sets: true },
  'clear-override': { part: 'override', schema: ChangeBody, sets: false },
  ban: { part: 'ban', schema: TimedBody, sets: true },
  'clear-ban': { part: 'ban', schema: ChangeBody, sets: false },
} as const;

export async function changeControl(
  context: AdminContext,
  action: keyof typeof ACTIONS,
  name: string,
  subject: unknown,
  options: unknown,
): Promise<Usage> {
  const { part, schema, sets } = ACTIONS[action];
  const body: Partial<OverrideBody> = validate(schema, options);
  const { limits, reason, forMs } = body;
  const target = { name, subject: checkSubject(subject) };
  const policy = await findPolicy(context, 'limiter', name);
  const error = limits && overrideError(policy, limits);
  if (error) throw error;

  const before = { [part]: (await describeUsage(context, policy, target))[part] };
  return audited(context, { action, kind: 'limiter', ...target, body, before }, async (record) => {
    await writeControl(
      context,
      target,
      sets ? { part, value: { limits, reason, by: context.actor }, forMs } : { part },
    );
    record.outcome = 'applied';
    const [after] = await Promise.all([describeUsage(context, policy, target), updateControlMark(context, target)]);
    record.after = { [part]: after[part] };
    return after;
  });
}

/** Why the limits fit none of the limiter's declarations, if that is so. */
export function overrideError(policy: StoredPolicy, limits: OverrideBody['limits']): ConfigError | undefined {
  const rules = Object.entries(limits);
  if (rules.length === 0) return new ConfigError('limits', 'must name at least one rule');
  for (const [rule, numbers] of rules) {
    if (Object.keys(numbers).length === 0)
      return new ConfigError(`limits.${rule}`, 'must set limit, windowMs or burst');
  }
  const results = everyRunning(limiters, policy).map(({ settings }) =>
    orConfigError(() => applyLimits(settings.ruleSet, limits)),
  );
  if (!results.every((result) => result instanceof ConfigError)) return undefined;
  return results[0] ?? undeclared('limits', 'limiter');
}

/** Sets one part, or without a `value` clears it. `updateControlMark` must follow. The limiter need not be declared. */
export async function writeControl(
  context: AdminContext,
  target: SubjectTarget,
  change: script.ControlChange,
): Promise<void> {
  if (change.value) await addMark(context, markOf(target));
  await script.control(context.store, locate(context, target), change);
}

export function updateControlMark(context: AdminContext, target: SubjectTarget): Promise<void> {
  return updateMark(context, markOf(target), async () => {
    const { override, ban } = await readControl(context, target);
    return lastExpiry([override, ban].filter((part) => part !== undefined));
  });
}

function markOf({ name, subject }: { name: string; subject?: string }): Mark {
  return { kind: 'limiter', name, what: 'subject', subject };
}

export async function listControls(
  context: AdminContext,
  name: string,
  query: PageQuery,
): Promise<Page<SubjectControls>> {
  validate(PageQuery, query);
  await findPolicy(context, 'limiter', name);
  const { members, nextCursor } = await readMarkedSubjects(context, markOf({ name }), query);
  const reads = members
    .map(decodeURIComponent)
    .map(async (subject) => describeControls(subject, await readControl(context, { name, subject })));
  const items = (await Promise.all(reads)).filter(({ override, ban }) => override || ban);
  return { items, nextCursor, now: context.runtime.now() };
}
