import type { Usage } from '../../../../admin/schemas.js';
import type { Target } from '../../data/route.js';
import type { Change, Trace } from './change.js';

const BAN_MS = 60 * 60_000;

export const traceOf = (part: 'ban' | 'override'): Trace<Usage> => ({
  route: '/usage',
  markOf: (usage) => usage[part]?.at,
});

/** Bans and overrides belong to a subject, whichever of its members is on screen. */
export const wholeSubject = (target: Target): Target => ({ ...target, member: undefined });

export const ban = (target: Target, current?: Usage['ban']): Change => ({
  ...{ target: wholeSubject(target), verb: 'Ban', done: 'Banned', method: 'PUT', route: '/ban', danger: true },
  consequence: [
    'Every call of this subject is refused, even in shadow mode.',
    target.member && `That covers all of its members, not only ${target.member}.`,
    current && `It replaces the ban by ${current.by ?? 'an operator'}.`,
  ]
    .filter(Boolean)
    .join(' '),
  lasts: { forever: 'Until lifted', ...(current ? { endsAt: current.expiresAt } : { defaultMs: BAN_MS }) },
  trace: traceOf('ban'),
});

export const liftBan = (target: Target): Change => ({
  ...{ target: wholeSubject(target), verb: 'Lift ban', link: 'on', done: 'Lifted the ban on' },
  ...{ method: 'DELETE', route: '/ban', trace: traceOf('ban') },
  consequence: "The subject's calls are counted against its limits again.",
});

export const clearUsage = (target: Target): Change => ({
  ...{ target, verb: 'Forget usage', link: 'of', done: 'Forgot the usage of', method: 'DELETE', route: '/usage' },
  consequence: target.member
    ? `What this member has spent, and its lockout, is forgotten. What ${target.subject} has spent as a whole stays.`
    : 'What the subject has spent, and any lockout, is forgotten. A ban or override stays.',
});

export const clearOverride = (target: Target): Change => ({
  ...{ target: wholeSubject(target), verb: 'Remove override', link: 'of', done: 'Removed the override of' },
  ...{ method: 'DELETE', route: '/override', trace: traceOf('override') },
  consequence: 'The subject goes back to its usual limits, and keeps what it has spent.',
});
