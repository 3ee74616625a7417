import type { LimiterInfo, Usage } from '../../../../admin/schemas.js';
import type { Target } from '../../data/route.js';
import { type Edit, type Field, textOf } from '../fields.js';
import { number, span } from '../format.js';
import type { Advice, Change } from './change.js';
import { clearUsage, liftBan, traceOf, wholeSubject } from './limiter.js';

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
    if (limit > before.limit && burst !== undefined && burst === before.burst && burst < limit) {
      const text = `${rule}.burst stays at ${number(burst)}, so calls beyond ${number(burst)} at once are still refused.`;
      return [{ text, fix: { label: `Set burst to ${number(limit)}`, path: [rule, 'burst'], value: limit } }];
    }
    const spent = used[rule] ?? 0;
    if (spent < (burst ?? limit)) return [];
    return [
      { text: `It has already used ${number(spent)} of ${rule}, so it is refused until some of that is restored.` },
    ];
  });
}

function stepsOf(target: Target, { lockedUntil, ban, now }: Usage): NonNullable<Change['steps']> {
  const steps = [];
  if (lockedUntil !== null) {
    const why = `It is locked out for another ${span(lockedUntil - now)}, and an override does not end that.`;
    steps.push({ why, label: 'Also end the lockout, and forget its usage', change: clearUsage(target) });
  }
  if (ban) {
    steps.push({
      why: 'It is banned, and a ban beats an override.',
      label: 'Also lift the ban',
      change: liftBan(target),
    });
  }
  return steps;
}

export const override = (target: Target, rules: Rules, usage: Usage): Change => ({
  ...{ target: wholeSubject(target), verb: 'Override', link: 'the limits of', done: 'Overrode the limits of' },
  ...{ method: 'PUT', route: '/override', trace: traceOf('override'), steps: stepsOf(target, usage) },
  consequence: 'These are the limits it has now. The numbers that you change beat any plan or patch.',
  lasts: { forever: 'Until removed', endsAt: usage.override?.expiresAt },
  form: {
    key: 'limits',
    fields: fieldsOf(rules, usage),
    whenBlank: usage.override ? 'Fill in a number, or use Remove override.' : 'Change at least one number.',
    advise: (edits) => adviceOn(edits, usage),
  },
});
