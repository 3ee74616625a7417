import type { BreakerDetail, BreakerInfo, HeldSubject, Page } from '../../../client/admin/schemas.js';
import { roughly, timestamp } from '../duration.js';
import { facts, sections, table } from '../table.js';
import { joined, Line, type Part, quoted, shellWord, styled } from '../text.js';
import { ago, count, notes, policyDetail, signed, titled } from './common.js';

const HISTORY_SHOWN = 10;

const CAUSES: Record<string, string> = {
  'consecutive-failures': 'too many failures in a row',
  failures: 'too many failures in the window',
  'failure-rate': 'failure rate too high',
  'slow-call-rate': 'too many slow calls',
  'probe-failed': 'a probe failed',
  'probe-slow': 'a probe was slow',
  'probes-succeeded': 'probes succeeded',
  'open-elapsed': 'the open period ended',
  'hold-expired': 'the hold expired',
  trip: 'tripped',
  bypass: 'bypassed',
};

export const causeOf = (cause: string): string => CAUSES[cause] ?? cause;

export function stateOf({ state, hold }: Pick<BreakerInfo, 'state' | 'hold'>): Line {
  if (hold?.type === 'bypass') return styled('yellow', 'BYPASSED');
  if (state === 'closed') return styled('green', state);
  return styled(state === 'open' ? 'red' : 'yellow', state.toUpperCase());
}

export const needsAttention = ({ state, hold }: BreakerInfo): boolean => state !== 'closed' || hold !== null;

function held({ type, since, ...hold }: HeldSubject['hold'], now: number): Line {
  return Line.of(causeOf(type), ' ', signed({ ...hold, at: since }, now));
}

function lastTrip({ lastTrip: trip, now }: BreakerInfo): Part {
  if (!trip) return null;
  const culprit = joined([trip.error, trip.replica && `on ${trip.replica}`], ' ');
  return Line.of(`${causeOf(trip.cause)} ${ago(trip.at, now)}`, culprit.printable && Line.of(' (', culprit, ')'));
}

function why(breaker: BreakerInfo): Part {
  const { state, hold, now, consecutiveFailures, retryAfterMs, probes, options } = breaker;
  if (hold) return held(hold, now);
  if (state === 'closed') return consecutiveFailures > 0 && `last ${count(consecutiveFailures)} failed`;
  const progress = `${probes.successes} of ${options?.successesToClose ?? '?'} probes passed`;
  return joined([lastTrip(breaker), state === 'open' ? `probes in ${roughly(retryAfterMs ?? 0)}` : progress], '; ');
}

/** Open circuits come first. */
export function breakerTable(breakers: readonly BreakerInfo[], empty = ''): Line[] {
  const rank = (breaker: BreakerInfo): number => (breaker.state === 'open' ? 0 : needsAttention(breaker) ? 1 : 2);
  return table(
    breakers.toSorted((a, b) => rank(a) - rank(b)),
    {
      BREAKER: ({ name }) => name,
      STATE: stateOf,
      REPLICAS: ({ replicas }) => count(replicas),
      REFUSED: ({ counters }) => count(counters.refused),
      WHY: (breaker) => joined([why(breaker), notes(breaker)], '; '),
    },
    empty,
  );
}

/** Where a circuit stands, and how to undo a hold. */
export function breakerSummary(breaker: BreakerInfo): Part[] {
  const { name, subject, hold, replicas } = breaker;
  const undo = `switchgear reset ${shellWord(name)}${subject ? ` --subject ${shellWord(subject)}` : ''}`;
  return [
    Line.of(styled('bold', titled(name, subject)), ' is ', joined([stateOf(breaker), why(breaker)], ': ')),
    ...(replicas === 0 ? ['No live replica declares this breaker.'] : []),
    ...(hold ? [`To undo: ${undo}`] : []),
  ];
}

export function breakerDetail(breaker: BreakerDetail): Part[] {
  const { calls, failures, slow } = breaker.window;
  const window = calls > 0 && `${count(calls)} calls, ${count(failures)} failed, ${count(slow)} slow`;
  return sections(
    [
      ...breakerSummary(breaker),
      ...facts({ 'Last trip': (breaker.state === 'closed' || breaker.hold) && lastTrip(breaker), Window: window }),
    ],
    policyDetail(breaker),
    table(breaker.history.slice(0, HISTORY_SHOWN), {
      TIME: ({ at }) => timestamp(at),
      CHANGE: ({ from, to }) => `${from} -> ${to}`,
      BY: ({ by, replica }) => by ?? replica,
      CAUSE: ({ cause, error, reason }) => joined([causeOf(cause), error, reason && quoted(reason)], ': '),
    }),
  );
}

export function holdTable({ items, now }: Page<HeldSubject>): Line[] {
  const spec = {
    SUBJECT: (item: HeldSubject) => item.subject,
    STATE: stateOf,
    WHY: (item: HeldSubject) => held(item.hold, now),
  };
  return table(items, spec, 'No subject is held.');
}
