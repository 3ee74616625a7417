import type { Page, SubjectControls, Usage } from '../../admin/schemas.js';
import { roughly } from '../duration.js';
import { facts, sections, table } from '../table.js';
import { Line, type Part, shellWord, styled } from '../text.js';
import { assignments, count, nothingStored, signed, titled } from './common.js';
import { describeRule } from './limiters.js';

const SOURCES: Record<Usage['limitsFrom'], string> = {
  declaration: "the code's declaration",
  patch: "an operator's patch",
  call: "the application's plan, at the last charge",
  override: "an operator's override",
};

export function controlsOf({ override, ban }: SubjectControls, now: number): { Ban: Part; Override: Part } {
  return {
    Ban: ban && signed(ban, now),
    Override: override && Line.of(assignments(override.limits), ' ', signed(override, now)),
  };
}

function verdict({ ban, allowed, reason, retryAfterMs, shadow, member }: Usage): Part {
  if (ban) return Line.of('is ', styled('red', 'BANNED'), member !== null && ', with every member of its subject');
  if (allowed === null) return 'is not counted by any rule; for perMember rules, give --member';
  if (allowed) return Line.of('is ', styled('green', 'allowed'));
  const refusal = reason === 'blocked' ? 'locked out' : 'refused';
  const wait = retryAfterMs !== null && ` for ${roughly(retryAfterMs)}`;
  if (shadow) return Line.of(styled('yellow', `would be ${refusal}`), wait, ', but shadow lets its calls through');
  return Line.of('is ', styled('red', refusal.toUpperCase()), wait);
}

/** What keeps a subject refused in spite of an override, and the step that ends it. */
function advice(usage: Usage): string[] {
  const { name, subject, member, override, ban, lockedUntil, limits, used } = usage;
  const target = `${shellWord(name)} ${shellWord(subject)}`;
  const clearUsage = `switchgear clear-usage ${target}${member === null ? '' : ` --member ${shellWord(member)}`}`;
  const ofRules = Object.entries(limits).flatMap(([rule, { limit, burst }]) => {
    const given = override?.limits[rule];
    if (!given) return [];
    const option = rule === 'default' ? '' : `${rule}.`;
    if (given.burst === undefined && burst !== undefined && burst < limit) {
      return `Its burst stays at ${count(burst)}. To raise that too, add ${shellWord(`${option}burst=${limit}`)} to the override.`;
    }
    const spent = used[rule] ?? 0;
    if (spent === 0 || spent < (burst ?? limit)) return [];
    return `It has used ${count(spent)}, so this override leaves it nothing. Raise it, or run: ${clearUsage}`;
  });
  return [
    ...(ban && override ? [`An override does not lift a ban. To lift it: switchgear clear-ban ${target}`] : []),
    ...(lockedUntil !== null ? [`An override does not end a lockout. To end it: ${clearUsage}`] : []),
    ...ofRules,
  ];
}

/** A subject with nothing stored is shown as that, unless the command has just removed what was. */
export function usageDetail(usage: Usage, isKnown = usage.stored): Part[] {
  const title = titled(usage.name, usage.member ? `${usage.subject}, member ${usage.member}` : usage.subject);
  const headline = isKnown ? [Line.of(styled('bold', title), ' ', verdict(usage))] : nothingStored('limiter', usage);
  const source = usage.allowed !== null && SOURCES[usage.limitsFrom];
  return sections(
    [
      ...headline,
      ...(!isKnown && usage.allowed === null ? [Line.of('It ', verdict(usage), '.')] : []),
      ...facts({ ...controlsOf(usage, usage.now), 'Limits from': source }),
    ],
    table(Object.entries(usage.rules), {
      RULE: ([name]) => name,
      LIMIT: ([name]) => usage.limits[name] && describeRule(usage.limits[name]),
      USED: ([name]) => count(usage.used[name]),
      LEFT: ([, { remaining, limit }]) => `${count(remaining)} of ${count(limit)}`,
      'FULL IN': ([, { resetAfterMs }]) => resetAfterMs > 0 && roughly(resetAfterMs),
    }),
    advice(usage),
  );
}

export function overrideTable({ items, now }: Page<SubjectControls>): Line[] {
  return table(
    items,
    {
      SUBJECT: ({ subject }) => subject,
      BAN: (item) => controlsOf(item, now).Ban,
      OVERRIDE: (item) => controlsOf(item, now).Override,
    },
    'No subject has an override or a ban.',
  );
}
