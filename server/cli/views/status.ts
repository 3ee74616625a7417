import type { BreakerInfo, BulkheadInfo, LimiterInfo, ReplicaList } from '../../admin/schemas.js';
import { subjectsOnlyHold } from '../read-outage.js';
import { sections } from '../table.js';
import { joined, Line, type Part, shellWord, styled } from '../text.js';
import { breakerTable, needsAttention } from './breakers.js';
import { bulkheadTable, isFull } from './bulkheads.js';
import { counted, isPatchIgnored, type PolicyInfo } from './common.js';
import { fleetNotices } from './fleet.js';
import { limiterTable } from './limiters.js';

/** Of each kind, so that healthy policies cannot scroll the open ones off the screen. */
const QUIET_ROWS = 10;
const HINTS_SHOWN = 3;

export interface Status extends Pick<ReplicaList, 'vanished' | 'dataLostAt' | 'now'> {
  namespace: string;
  tokenProblems: string[];
  breakers: BreakerInfo[];
  limiters: LimiterInfo[];
  bulkheads: BulkheadInfo[];
  replicas: ReplicaList['items'];
}

function abridged<Item extends PolicyInfo>(
  group: string,
  items: Item[],
  view: (items: Item[]) => Line[],
  isUrgent: (item: Item) => boolean = () => false,
): Part[] {
  const isShown = (item: Item): boolean => item.patch !== null || isUrgent(item);
  const shown = [...items.filter(isShown), ...items.filter((item) => !isShown(item)).slice(0, QUIET_ROWS)];
  const hidden = items.length - shown.length;
  return [...view(shown), ...(hidden > 0 ? [styled('dim', `and ${hidden} more: switchgear ${group}`)] : [])];
}

function troubles({ breakers, limiters, bulkheads }: Status): Line {
  const tally = <Item>(items: Item[], amount: (item: Item) => number | boolean, noun: string, state: string): Part => {
    const total = items.reduce((sum, item) => sum + Number(amount(item)), 0);
    return total > 0 && `${counted(total, noun)} ${state}`;
  };
  return joined([
    tally(breakers, ({ state }) => state === 'open', 'breaker', 'open'),
    tally(breakers, ({ state }) => state === 'half-open', 'breaker', 'half-open'),
    tally(breakers, ({ hold }) => hold?.type === 'bypass', 'breaker', 'bypassed'),
    tally(breakers, (breaker) => subjectsOnlyHold(breaker) !== null, 'breaker', 'held for all subjects'),
    tally(breakers, ({ openSubjects }) => openSubjects, 'subject', 'open or half-open'),
    tally(breakers, ({ heldSubjects }) => heldSubjects, 'subject', 'held'),
    tally(bulkheads, isFull, 'bulkhead', 'full'),
    tally(bulkheads, ({ queuedSubjects }) => queuedSubjects, 'subject', 'queuing'),
    tally<PolicyInfo>([...breakers, ...limiters, ...bulkheads], isPatchIgnored, 'patch', 'ignored'),
  ]);
}

/** The commands that name the subjects behind the counts. */
function nextSteps({ breakers, limiters, bulkheads }: Status): Part[] {
  const steps = <Item extends PolicyInfo>(items: Item[], has: (item: Item) => unknown, command: string, flags = '') =>
    items
      .filter(has)
      .slice(0, HINTS_SHOWN)
      .map(({ name }) => `  switchgear ${command} ${shellWord(name)}${flags}`);
  const commands = [
    ...steps(breakers, ({ openSubjects, heldSubjects }) => openSubjects + heldSubjects, 'subjects breaker'),
    ...steps(bulkheads, ({ busySubjects }) => busySubjects, 'subjects bulkhead'),
    ...steps(limiters, ({ counters }) => counters.refused, 'top'),
    ...steps(
      limiters,
      ({ counters, options }) => options?.shadow && counters.shadowRefused,
      'top',
      ' --by shadow-refused',
    ),
  ];
  return commands.length > 0 ? ['To see which subjects:', ...commands] : [];
}

export function statusView(status: Status): Part[] {
  const { namespace, breakers, bulkheads, replicas } = status;
  const limiters = status.limiters.toSorted((a, b) => (b.counters.refused ?? 0) - (a.counters.refused ?? 0));
  const fleet = `${counted(replicas.length, 'live replica')} in namespace ${namespace}.`;
  const skipped = status.tokenProblems.map((problem) => styled('yellow', `Skipped in the tokens file: ${problem}.`));
  const notices = [...fleetNotices(status), ...skipped];
  if (breakers.length + limiters.length + bulkheads.length === 0) {
    return [
      `No policies, and ${fleet}`,
      'They appear once an application on the same Redis and namespace declares them.',
      ...notices,
    ];
  }
  const trouble = troubles(status);
  const calm = styled(notices.length > 0 ? 'yellow' : 'green', 'No breaker is open');
  return sections(
    [Line.of(trouble.printable ? styled('red', trouble) : calm, `. ${fleet}`), ...notices],
    abridged('breakers', breakers, breakerTable, needsAttention),
    abridged('bulkheads', bulkheads, bulkheadTable, (bulkhead) => isFull(bulkhead) || bulkhead.busySubjects > 0),
    abridged('limiters', limiters, limiterTable),
    nextSteps({ ...status, limiters }),
  );
}
