import type { Command } from 'commander';
import type { BreakerInfo, BulkheadInfo, Identity, LimiterInfo, ReplicaList } from '../../../client/admin/schemas.js';
import { call, list } from '../api.js';
import { type Flags, reading } from '../input.js';
import { show } from '../output.js';
import { sections } from '../table.js';
import { joined, Line, type Part, styled } from '../text.js';
import { breakerTable, needsAttention } from '../views/breakers.js';
import { bulkheadTable, isFull } from '../views/bulkheads.js';
import { counted } from '../views/common.js';
import { limiterTable } from '../views/limiters.js';

/** Of each kind, so that healthy policies cannot scroll the open ones off the screen. */
const QUIET_ROWS = 10;

interface Status {
  namespace: string;
  breakers: BreakerInfo[];
  limiters: LimiterInfo[];
  bulkheads: BulkheadInfo[];
  replicas: ReplicaList['items'];
}

async function readStatus(): Promise<Status> {
  const [{ namespace }, breakers, limiters, bulkheads, replicas] = await Promise.all([
    call<Identity>('GET', '/v1/whoami'),
    list<BreakerInfo>('/v1/breakers'),
    list<LimiterInfo>('/v1/limiters'),
    list<BulkheadInfo>('/v1/bulkheads'),
    call<ReplicaList>('GET', '/v1/replicas'),
  ]);
  return {
    namespace,
    breakers: breakers.items,
    limiters: limiters.items,
    bulkheads: bulkheads.items,
    replicas: replicas.items,
  };
}

function abridged<Item>(
  group: string,
  items: Item[],
  urgent: (item: Item) => boolean,
  view: (items: Item[]) => Line[],
): Part[] {
  const shown = [...items.filter(urgent), ...items.filter((item) => !urgent(item)).slice(0, QUIET_ROWS)];
  const hidden = items.length - shown.length;
  return [...view(shown), ...(hidden > 0 ? [styled('dim', `and ${hidden} more: switchgear ${group}`)] : [])];
}

function statusView({ namespace, breakers, limiters, bulkheads, replicas }: Status): Part[] {
  const fleet = `${counted(replicas.length, 'live replica')} in namespace ${namespace}.`;
  if (breakers.length + limiters.length + bulkheads.length === 0) {
    return [
      `No policies, and ${fleet}`,
      'They appear once an application on the same Redis and namespace declares them.',
    ];
  }
  const tally = (found: unknown[], noun: string, state: string): Part =>
    found.length > 0 && `${counted(found.length, noun)} ${state}`;
  const trouble = joined([
    ...['open', 'half-open'].map((wanted) =>
      tally(
        breakers.filter(({ state }) => state === wanted),
        'breaker',
        wanted,
      ),
    ),
    tally(
      breakers.filter(({ hold }) => hold?.type === 'bypass'),
      'breaker',
      'bypassed',
    ),
    tally(bulkheads.filter(isFull), 'bulkhead', 'full'),
  ]);
  return sections(
    [Line.of(trouble.printable ? styled('red', trouble) : styled('green', 'No breaker is open'), `. ${fleet}`)],
    abridged('breakers', breakers, needsAttention, breakerTable),
    abridged('bulkheads', bulkheads, isFull, bulkheadTable),
    abridged('limiters', limiters, ({ patch }) => patch !== null, limiterTable),
  );
}

export function addStatus(program: Command): void {
  reading(program, 'status', 'what is open, and why').action(async (flags: Flags) =>
    show(flags, await readStatus(), statusView),
  );
}
