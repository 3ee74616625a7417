import type { BulkheadDetail, BulkheadInfo } from '../../../client/admin/schemas.js';
import { roughly } from '../duration.js';
import { sections, table } from '../table.js';
import { Line, type Part, styled } from '../text.js';
import { count, notes, policyDetail, titled } from './common.js';

export const isFull = ({ active, maxConcurrent }: BulkheadInfo): boolean => active >= (maxConcurrent ?? Infinity);

function occupancy(bulkhead: BulkheadInfo): Line {
  return Line.of(
    `${count(bulkhead.active)} of ${count(bulkhead.maxConcurrent)}`,
    isFull(bulkhead) && styled('yellow', ' FULL'),
  );
}

const queue = ({ queued, maxQueue }: BulkheadInfo): string => `${count(queued)} of ${count(maxQueue)}`;

export function bulkheadTable(bulkheads: readonly BulkheadInfo[], empty = ''): Line[] {
  return table(
    bulkheads,
    {
      BULKHEAD: ({ name }) => name,
      ACTIVE: occupancy,
      QUEUED: queue,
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
  return sections(bulkheadOccupancy(bulkhead), policyDetail(bulkhead));
}
