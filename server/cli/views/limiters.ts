import type { LimiterInfo, TopSubjects, Usage } from '../../admin/schemas.js';
import { exactly, timestamp } from '../duration.js';
import { sections, table } from '../table.js';
import { joined, Line, type Part, shellWord, styled } from '../text.js';
import { count, counted, notes, policyDetail } from './common.js';

export function describeRule(rule: Usage['limits'][string]): string {
  const { limit, windowMs, burst = limit, period, timeZone, anchorDay } = rule;
  const details = [burst !== limit && `burst ${count(burst)}`, anchorDay && `from day ${anchorDay}`, timeZone];
  const detail = details.filter(Boolean).join(', ');
  return `${count(limit)} per ${period ? `calendar ${period}` : exactly(windowMs)}${detail && ` (${detail})`}`;
}

function rulesOf({ rules }: LimiterInfo): Line {
  return joined(
    Object.entries(rules).map(([name, rule]) => Line.of(name !== 'default' && `${name}: `, describeRule(rule))),
  );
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
      'WOULD REFUSE': ({ counters }) => Boolean(counters.shadowRefused) && count(counters.shadowRefused),
      NOTES: notes,
    },
    empty,
  );
}

export function limiterDetail(limiter: LimiterInfo): Part[] {
  return sections([Line.of(styled('bold', limiter.name), ' allows ', rulesOf(limiter))], policyDetail(limiter));
}

export function topTable(name: string, { items, by, since, replicas, reporting }: TopSubjects): Part[] {
  const outcome = by === 'shadowRefused' ? 'over the limit in shadow' : by;
  const rows = table(items, {
    SUBJECT: ({ subject }) => subject,
    ALLOWED: ({ allowed }) => count(allowed),
    REFUSED: ({ refused }) => count(refused),
    'WOULD REFUSE': ({ shadowRefused }) => shadowRefused > 0 && count(shadowRefused),
  });
  const footnotes = [
    rows.length > 0
      ? `Counted since ${timestamp(since)}. For one subject: switchgear usage ${shellWord(name)} <subject>`
      : `No subject was counted as ${outcome} since ${timestamp(since)}.`,
    reporting < replicas &&
      styled(
        'yellow',
        `Only ${reporting} of ${counted(replicas, 'live replica')} count subjects. ` +
          'The others have topSubjects: false.',
      ),
  ];
  return sections(rows, footnotes.filter(Boolean));
}
