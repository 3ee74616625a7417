import { ConfigError } from '../../client/core/errors.js';
import { Strict } from '../../client/core/options.js';
import { checkSubject, validate } from '../../client/core/validate.js';
import { policyId } from '../../client/fleet/keys.js';
import { applyLimits, type LimiterSettings } from '../../client/limiter/options.js';
import type { Control } from '../../client/limiter/rules.js';
import { audited } from './audit.js';
import { type Entry, findEntry } from './catalog.js';
import type { AdminContext } from './context.js';
import { type ControlChange, control, resetUsage, type Target } from './limiter-calls.js';
import { limiters } from './limiters.js';
import { addToIndex, indexedSubjects, type Lapse, updateIndex } from './override-index.js';
import { everyRunning, undeclared } from './policy.js';
import {
  ChangeBody,
  OverrideBody,
  type Page,
  PageQuery,
  type SubjectControls,
  TimedBody,
  type Usage,
} from './schemas.js';
import { splitOptions } from './target.js';
import { describeControls, describeUsage } from './usage.js';

const ACTIONS = {
  override: { part: 'override', schema: OverrideBody, sets: true },
  'clear-override': { part: 'override', schema: ChangeBody, sets: false },
  ban: { part: 'ban', schema: TimedBody, sets: true },
  'clear-ban': { part: 'ban', schema: ChangeBody, sets: false },
} as const;

/** One subject of a known limiter, and the settings of each of its declarations, commonest first. */
interface Found {
  entry: Entry;
  target: Target;
  settings: LimiterSettings[];
}

async function find(context: AdminContext, name: string, subject: unknown, member?: string): Promise<Found> {
  const target = { name, subject: checkSubject(subject), member };
  const entry = await findEntry(context, 'limiter', name);
  return { entry, target, settings: everyRunning(limiters, entry).map(({ settings }) => settings) };
}

const usageOf = (context: AdminContext, { entry, target }: Found): Promise<Usage> =>
  describeUsage(context, entry, target);

export async function getUsage(
  context: AdminContext,
  name: string,
  subject: unknown,
  options: unknown,
): Promise<Usage> {
  const [member] = splitOptions(Strict({}), 'member', options);
  return usageOf(context, await find(context, name, subject, member));
}

export async function clearUsage(
  context: AdminContext,
  name: string,
  subject: unknown,
  options: unknown,
): Promise<Usage> {
  const [member, body] = splitOptions(ChangeBody, 'member', options);
  const found = await find(context, name, subject, member);
  const { target, settings } = found;
  if (settings.length === 0) throw undeclared('name', 'limiter');
  return audited(context, {
    ...{ action: 'clear-usage', kind: 'limiter', name, subject: target.subject, body: { ...body, member } },
    before: await usageOf(context, found),
    // During a deploy, declarations may keep their counts under different keys.
    apply: () =>
      Promise.all(
        settings
          .filter(({ ruleSet }) => member === undefined || ruleSet.hasMembers)
          .map((declared) => resetUsage(context, declared, target)),
      ),
    conclude: () => usageOf(context, found),
    summarise: ({ allowed, limit, remaining, rule, reason }) => ({ allowed, limit, remaining, rule, reason }),
  });
}

/** Throws unless the limits fit at least one declaration. */
export function checkLimits(limits: OverrideBody['limits'], settings: LimiterSettings[]): void {
  const empty = Object.entries(limits).find(([, numbers]) => Object.keys(numbers).length === 0);
  if (empty) throw new ConfigError(`limits.${empty[0]}`, 'must set limit, windowMs or burst');
  if (Object.keys(limits).length === 0) throw new ConfigError('limits', 'must name at least one rule');
  const problems: unknown[] = [];
  for (const { ruleSet } of settings) {
    try {
      applyLimits(ruleSet, limits);
      return;
    } catch (error) {
      problems.push(error);
    }
  }
  throw problems[0] ?? undeclared('limits', 'limiter');
}

function lapseOf({ override, ban }: Control): Lapse {
  const ends = [override, ban].flatMap((part) => (part ? [part.expiresAt ?? Infinity] : []));
  if (ends.length === 0) return undefined;
  return ends.includes(Infinity) ? null : Math.max(...ends);
}

/** Sets or clears an override or a ban. */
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
  const found = await find(context, name, subject);
  const { entry, target, settings } = found;
  if (limits) checkLimits(limits, settings);
  const change: ControlChange = sets ? { part, value: { limits, reason, by: context.actor }, forMs } : { part };
  const indexed = { policy: entry.id, what: 'subject', subject: target.subject } as const;
  const lapse = async (): Promise<Lapse> => lapseOf((await control(context, target)).after);

  return audited(context, {
    ...{ action, kind: 'limiter', name, subject: target.subject, body },
    before: await usageOf(context, found),
    async apply() {
      if (sets) await addToIndex(context, indexed);
      await control(context, target, change);
    },
    async conclude() {
      const [after] = await Promise.all([usageOf(context, found), updateIndex(context, indexed, lapse)]);
      return after;
    },
    summarise: (usage) => ({ [part]: usage[part] }),
  });
}

/** Sets an override or a ban from an export. It needs no declaration, and the caller audits it. */
export async function restoreControl(context: AdminContext, target: Target, change: ControlChange): Promise<void> {
  const indexed = { policy: policyId('limiter', target.name), what: 'subject', subject: target.subject } as const;
  await addToIndex(context, indexed);
  await control(context, target, change);
  await updateIndex(context, indexed, async () => lapseOf((await control(context, target)).after));
}

export async function listControls(
  context: AdminContext,
  name: string,
  query: PageQuery,
): Promise<Page<SubjectControls>> {
  validate(PageQuery, query);
  const { id } = await findEntry(context, 'limiter', name);
  const { subjects, nextCursor } = await indexedSubjects(context, { policy: id, what: 'subject' }, query);
  const found = await Promise.all(
    subjects.map(async (subject) => describeControls(subject, (await control(context, { name, subject })).after)),
  );
  return { items: found.filter(({ override, ban }) => override ?? ban), nextCursor, now: context.runtime.now() };
}
