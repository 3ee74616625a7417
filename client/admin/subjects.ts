import { ConfigError } from '../core/errors.js';
import { Strict } from '../core/schema.js';
import { checkSubject, validate } from '../core/validate.js';
import { type ControlChange, control, readUsage, resetUsage, type Target } from '../limiter/control.js';
import { applyLimits, type LimiterSettings } from '../limiter/options.js';
import type { Control, Mandate } from '../limiter/outcome.js';
import { audited } from './audit.js';
import { type Entry, findEntry } from './catalog.js';
import type { Desk } from './desk.js';
import { limiters } from './limiters.js';
import { addMark, type Lapse, markedSubjects, settleMark } from './marks.js';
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

const NO_DECISION = {
  ...{ allowed: null, limit: null, remaining: null, retryAfterMs: null, resetAfterMs: null },
  ...{ rule: null, rules: {}, reason: null },
};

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

async function find(desk: Desk, name: string, subject: unknown, member?: string): Promise<Found> {
  const target = { name, subject: checkSubject(subject), member };
  const entry = await findEntry(desk, 'limiter', name);
  return { entry, target, settings: everyRunning(limiters, entry).map(({ settings }) => settings) };
}

function describeControls(subject: string, { override, ban }: Control): SubjectControls {
  const provenance = ({ at, by, reason, expiresAt }: Mandate): NonNullable<SubjectControls['ban']> => ({
    ...{ at, by: by ?? null, reason: reason ?? null, expiresAt: expiresAt ?? null },
  });
  return {
    subject,
    override: override ? { limits: override.limits, ...provenance(override) } : null,
    ban: ban ? provenance(ban) : null,
  };
}

async function usageOf({ runtime }: Desk, { target, settings: [settings] }: Found): Promise<Usage> {
  const { name, subject, member = null } = target;
  if (!settings || (member === null && settings.plan.rules.every(({ perMember }) => perMember))) {
    const { after } = await control(runtime, target);
    return { name, member, ...NO_DECISION, ...describeControls(subject, after), now: runtime.now() };
  }
  const read = await readUsage(runtime, settings, target);
  const { degraded: _, ...decision } = read.decision;
  return { name, member, ...decision, ...describeControls(subject, read.control), now: runtime.now() };
}

export async function getUsage(desk: Desk, name: string, subject: unknown, options: unknown): Promise<Usage> {
  const [member] = splitOptions(Strict({}), 'member', options);
  return usageOf(desk, await find(desk, name, subject, member));
}

export async function clearUsage(desk: Desk, name: string, subject: unknown, options: unknown): Promise<Usage> {
  const [member, body] = splitOptions(ChangeBody, 'member', options);
  const found = await find(desk, name, subject, member);
  const { target, settings } = found;
  if (settings.length === 0) throw undeclared('name', 'limiter');
  return audited(desk, {
    ...{ action: 'clear-usage', kind: 'limiter', name, subject: target.subject, body: { ...body, member } },
    before: await usageOf(desk, found),
    // During a deploy, declarations may keep their counts under different keys.
    apply: () =>
      Promise.all(
        settings
          .filter(({ plan }) => member === undefined || plan.hasMembers)
          .map((declared) => resetUsage(desk.runtime, declared, target)),
      ),
    conclude: () => usageOf(desk, found),
    summarise: ({ allowed, limit, remaining, rule, reason }) => ({ allowed, limit, remaining, rule, reason }),
  });
}

/** Throws unless the limits fit at least one declaration. */
function checkLimits(limits: OverrideBody['limits'], settings: LimiterSettings[]): void {
  const empty = Object.entries(limits).find(([, numbers]) => Object.keys(numbers).length === 0);
  if (empty) throw new ConfigError(`limits.${empty[0]}`, 'must set limit, windowMs or burst');
  if (Object.keys(limits).length === 0) throw new ConfigError('limits', 'must name at least one rule');
  const problems: unknown[] = [];
  for (const { plan } of settings) {
    try {
      applyLimits(plan, limits);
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
  desk: Desk,
  action: keyof typeof ACTIONS,
  name: string,
  subject: unknown,
  options: unknown,
): Promise<Usage> {
  const { part, schema, sets } = ACTIONS[action];
  const body: Partial<OverrideBody> = validate(schema, options);
  const { limits, reason, forMs } = body;
  const found = await find(desk, name, subject);
  const { entry, target, settings } = found;
  if (limits) checkLimits(limits, settings);
  const change: ControlChange = sets ? { part, value: { limits, reason, by: desk.actor }, forMs } : { part };
  const marked = { policy: entry.id, what: 'subject', subject: target.subject } as const;
  const lapse = async (): Promise<Lapse> => lapseOf((await control(desk.runtime, target)).after);

  return audited(desk, {
    ...{ action, kind: 'limiter', name, subject: target.subject, body },
    before: await usageOf(desk, found),
    async apply() {
      if (sets) await addMark(desk, marked);
      await control(desk.runtime, target, change);
    },
    async conclude() {
      const [after] = await Promise.all([usageOf(desk, found), settleMark(desk, marked, lapse)]);
      return after;
    },
    summarise: (usage) => ({ [part]: usage[part] }),
  });
}

export async function listControls(desk: Desk, name: string, query: PageQuery): Promise<Page<SubjectControls>> {
  validate(PageQuery, query);
  const { id } = await findEntry(desk, 'limiter', name);
  const { subjects, nextCursor } = await markedSubjects(desk, { policy: id, what: 'subject' }, query);
  const found = await Promise.all(
    subjects.map(async (subject) => describeControls(subject, (await control(desk.runtime, { name, subject })).after)),
  );
  return { items: found.filter(({ override, ban }) => override ?? ban), nextCursor, now: desk.runtime.now() };
}
