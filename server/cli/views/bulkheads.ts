import type { BulkheadDetail, BulkheadInfo, BusySubjects } from '../../admin/schemas.js';
import { roughly } from '../duration.js';
import { facts, sections, table } from '../table.js';
import { joined, Line, type Part, styled } from '../text.js';
import { count, notes, nothingStored, policyDetail, titled } from './common.js';

/** The application may give a subject a cap of its own, so only waiting calls show that a subject is full. */
export const isFull = ({ subject, active, queued, limit }: BulkheadInfo): boolean =>
  subject === null ? active >= (limit ?? Infinity) : queued > 0;

function occupancy(bulkhead: BulkheadInfo): Line {
  const { subject, active, limit, maxConcurrent, options } = bulkhead;
  return Line.of(
    subject === null || options?.adaptive
      ? `${count(active)} of ${count(limit)}`
      : `${count(active)} (the usual cap is ${count(limit)})`,
    Boolean(options?.adaptive) && ` (adaptive, up to ${count(maxConcurrent)})`,
    isFull(bulkhead) && styled('yellow', ' FULL'),
  );
}

const queue = ({ queued, maxQueue }: BulkheadInfo): string => `${count(queued)} of ${count(maxQueue)}`;

function subjectsOf({ busySubjects, queuedSubjects, subjectsComplete }: BulkheadInfo): Line {
  return joined([
    busySubjects > 0 && `${subjectsComplete ? '' : 'at least '}${count(busySubjects)} busy`,
    queuedSubjects > 0 && styled('yellow', `${count(queuedSubjects)} queuing`),
  ]);
}

export function bulkheadTable(bulkheads: readonly BulkheadInfo[], empty = ''): Line[] {
  return table(
    bulkheads,
    {
      BULKHEAD: ({ name }) => name,
      ACTIVE: occupancy,
      QUEUED: queue,
      SUBJECTS: subjectsOf,
      REPLICAS: ({ replicas }) => count(replicas),
      NOTES: notes,
    },
    empty,
  );
}

export function bulkheadOccupancy(bulkhead: BulkheadDetail): Part[] {
  const title = styled('bold', titled(bulkhead.name, bulkhead.subject));
  return sections(
    [Line.of(title, ': active ', occupancy(bulkhead), `, queued ${queue(bulkhead)}`)],
    table(bulkhead.permits, {
      PERMIT: ({ id }) => id,
      REPLICA: ({ replica }) => replica,
      'HELD FOR': ({ acquiredAt }) => roughly(bulkhead.now - acquiredAt),
    }),
  );
}

export function bulkheadDetail(bulkhead: BulkheadDetail): Part[] {
  const { subject, active, queued } = bulkhead;
  const isIdleSubject = subject !== null && active + queued === 0;
  return sections(
    isIdleSubject ? nothingStored('bulkhead', bulkhead) : bulkheadOccupancy(bulkhead),
    facts({ Subjects: subject === null && subjectsOf(bulkhead) }),
    policyDetail(bulkhead),
  );
}

export function revoked(id: string, { permits, now }: BulkheadDetail): string {
  const permit = permits.find((held) => held.id === id);
  return `Revoked ${id}${permit ? `, which ${permit.replica} had held for ${roughly(now - permit.acquiredAt)}` : ''}.`;
}

export function busySubjectTable({ items, busySubjects, subjectsComplete }: BusySubjects): Part[] {
  const rows = table(
    items,
    {
      SUBJECT: ({ subject }) => subject,
      ACTIVE: ({ active }) => count(active),
      QUEUED: ({ queued }) => count(queued),
      'OLDEST PERMIT': ({ oldestPermitAgeMs }) => oldestPermitAgeMs !== null && roughly(oldestPermitAgeMs),
    },
    'No subject is known to hold a permit or wait for one.',
  );
  const footnotes = [
    busySubjects > items.length && `and ${count(busySubjects - items.length)} that are less busy`,
    !subjectsComplete && styled('yellow', 'There may be more: too many subjects are busy.'),
  ];
  return [...rows, ...footnotes.filter(Boolean)];
}
