// The changes that the page offers for one subject of a limiter: bans, overrides, and forgetting its usage.

import type { LimiterInfo, Usage } from '../../../admin/schemas.js';
import { author, number } from '../../../describe/format.js';
import { BAN_OBSTACLE, lockoutObstacle, ruleObstacle } from '../../../describe/limiter.js';
import type { Target } from '../../../describe/status.js';
import { type Edit, type Field, textOf } from './fields.js';
import type { Advice, Proposal, Trace } from './proposal.js';

const BAN_MS = 60 * 60_000;

const traceOf = (part: 'ban' | 'override'): Trace<Usage> => ({
  route: '/usage',
  markOf: (usage) => usage[part]?.at,
});

/** Bans and overrides belong to a subject, whichever of its members is on screen. */
const wholeSubject = (target: Target): Target => ({ ...target, member: undefined });

export const ban = (target: Target, current?: Usage['ban']): Proposal => ({
  target: wholeSubject(target),
  verb: 'Ban',
  done: 'Banned',
  method: 'PUT',
  route: '/ban',
  danger: true,
  consequence: [
    'Every call of this subject is refused, even in shadow mode.',
    target.member && `That covers all of its members, not only ${target.member}.`,
    current && `It replaces the ban by ${author(current.by)}.`,
  ]
    .filter(Boolean)
    .join(' '),
  lasts: { forever: 'Until lifted', ...(current ? { endsAt: current.expiresAt } : { defaultMs: BAN_MS }) },
  trace: traceOf('ban'),
});

export const liftBan = (target: Target): Proposal => ({
  target: wholeSubject(target),
  verb: 'Lift ban',
  link: 'on',
  done: 'Lifted the ban on',
  method: 'DELETE',
  route: '/ban',
  trace: traceOf('ban'),
  consequence: "The subject's calls are counted against its limits again.",
});

export const clearUsage = (target: Target): Proposal => ({
  target,
  verb: 'Forget usage',
  link: 'of',
  done: 'Forgot the usage of',
  method: 'DELETE',
  route: '/usage',
  consequence: target.member
    ? `What this member has spent, and its lockout, is forgotten. What ${target.subject} has spent as a whole stays.`
    : 'What the subject has spent, and any lockout, is forgotten. A ban or override stays.',
});

export const clearOverride = (target: Target): Proposal => ({
  target: wholeSubject(target),
  verb: 'Remove override',
  link: 'of',
  done: 'Removed the override of',
  method: 'DELETE',
  route: '/override',
  trace: traceOf('override'),
  consequence: 'The subject goes back to its usual limits, and keeps what it has spent.',
});

type Rules = LimiterInfo['rules'];

/** Starts from the limits that the subject is judged by. A rule that was not read, for lack of a member, is as declared. */
function fieldsOf(rules: Rules, { limits, override: current }: Usage): Field[] {
  return Object.entries(rules).flatMap(([rule, declared]) =>
    (['limit', 'windowMs', 'burst'] as const)
      // A calendar rule's `windowMs` only reports the length of the present period.
      .filter((option) => (declared.period ? option === 'limit' : declared[option] !== undefined))
      .map((option): Field => {
        const path = [rule, option];
        const own = current?.limits[rule]?.[option];
        if (own !== undefined) return { path, initial: own, hint: 'as usual', resend: true };
        const usual = (limits[rule] ?? declared)[option];
        return { path, initial: usual, hint: usual === undefined ? 'same as limit' : textOf(path, usual) };
      }),
  );
}

/** What would keep the subject refused, although its limit is changed. */
function adviceOn(edits: Edit[], { limits, used }: Usage): Advice[] {
  const typed = (rule: string, option: string): number | undefined =>
    edits.find(([path]) => path[0] === rule && path[1] === option)?.[1] as number | undefined;
  return Object.entries(limits).flatMap(([rule, before]): Advice[] => {
    const limit = typed(rule, 'limit');
    if (!limit || limit === before.limit) return [];
    const burst = typed(rule, 'burst') ?? before.burst;
    const keepsBurst = limit > before.limit && burst === before.burst;
    const obstacle = ruleObstacle(rule, { limit, burst, keepsBurst, used: used[rule] ?? 0 });
    if (!obstacle) return [];
    const { cause, text } = obstacle;
    if (cause === 'usage') return [{ text }];
    return [{ text, fix: { label: `Set burst to ${number(limit)}`, path: [rule, 'burst'], value: limit } }];
  });
}

function stepsOf(target: Target, { lockedUntil, ban, now }: Usage): NonNullable<Proposal['steps']> {
  const steps = [];
  if (lockedUntil !== null) {
    const label = 'Also end the lockout, and forget its usage';
    steps.push({ why: lockoutObstacle(lockedUntil, now), label, change: clearUsage(target) });
  }
  if (ban) steps.push({ why: BAN_OBSTACLE, label: 'Also lift the ban', change: liftBan(target) });
  return steps;
}

export const override = (target: Target, rules: Rules, usage: Usage): Proposal => ({
  target: wholeSubject(target),
  verb: 'Override',
  link: 'the limits of',
  done: 'Overrode the limits of',
  method: 'PUT',
  route: '/override',
  trace: traceOf('override'),
  steps: stepsOf(target, usage),
  consequence: 'These are the limits it has now. The numbers that you change beat any plan or patch.',
  lasts: { forever: 'Until removed', endsAt: usage.override?.expiresAt },
  form: {
    key: 'limits',
    fields: fieldsOf(rules, usage),
    whenBlank: usage.override ? 'Fill in a number, or use Remove override.' : 'Change at least one number.',
    advise: (edits) => adviceOn(edits, usage),
  },
});
