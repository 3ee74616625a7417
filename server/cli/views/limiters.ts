import type { LimiterInfo, Page, SubjectControls, Usage } from '../../../client/admin/schemas.js';
import { exactly, roughly } from '../duration.js';
import { facts, sections, table } from '../table.js';
import { joined, Line, type Part, styled } from '../text.js';
import { assignments, count, notes, policyDetail, signed, titled } from './common.js';

function rulesOf({ rules }: LimiterInfo): Line {
  const described = Object.entries(rules).map(([name, { limit, windowMs, burst = limit }]) =>
    Line.of(
      name !== 'default' && `${name}: `,
      `${count(limit)} per ${exactly(windowMs)}`,
      burst !== limit && ` (burst ${count(burst)})`,
    ),
  );
  return joined(described);
}

export function limiterTable(limiters: readonly LimiterInfo[], empty = ''): Line[] {
  return table(
    limiters,
    {
      LIMITER: ({ name }) => name,
      RULES: rulesOf,
      REPLICAS: ({ replicas }) => count(replicas),
      ALLOWED: ({ counters }) => count(counters.allowed),
      REFUSED: ({ counters }) => count(counters.refused),
      NOTES: notes,
    },
    empty,
  );
}

export function limiterDetail(limiter: LimiterInfo): Part[] {
  return sections([Line.of(styled('bold', limiter.name), ' allows ', rulesOf(limiter))], policyDetail(limiter));
}

function controlsOf({ override, ban }: SubjectControls, now: number): { Ban: Part; Override: Part } {
  return {
    Ban: ban && signed(ban, now),
    Override: override && Line.of(assignments(override.limits), ' ', signed(override, now)),
  };
}

function verdict({ ban, allowed, reason, retryAfterMs }: Usage): Part {
  if (ban) return styled('red', 'BANNED');
  if (allowed === null) return 'not counted by any rule; for perMember rules, give --member';
  if (allowed) return styled('green', 'allowed');
  const refusal = styled('red', reason === 'blocked' ? 'LOCKED OUT' : 'REFUSED');
  return Line.of(refusal, retryAfterMs !== null && ` for ${roughly(retryAfterMs)}`);
}

export function usageDetail(usage: Usage): Part[] {
  const title = titled(usage.name, usage.member ? `${usage.subject}, ${usage.member}` : usage.subject);
  return sections(
    [Line.of(styled('bold', title), ' is ', verdict(usage)), ...facts(controlsOf(usage, usage.now))],
    table(Object.entries(usage.rules), {
      RULE: ([name]) => name,
      LEFT: ([, { remaining, limit }]) => `${count(remaining)} of ${count(limit)}`,
      'FULL IN': ([, { resetAfterMs }]) => resetAfterMs > 0 && roughly(resetAfterMs),
    }),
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
