// The commands that an incident starts with: what is in trouble, and which subjects are behind it.
import type { Command } from 'commander';
import type {
  BreakerInfo,
  BulkheadInfo,
  Identity,
  LimiterInfo,
  Outage,
  PolicyInfo,
  ReplicaList,
} from '../../admin/schemas.js';
import { isSilent } from '../../admin/silence.js';
import { subjectsOnlyHold } from '../../describe/breaker.js';
import { isFull } from '../../describe/bulkhead.js';
import { count, shortList } from '../../describe/format.js';
import { isRecent } from '../../describe/history.js';
import { isPatchIgnored } from '../../describe/patches.js';
import { silentText } from '../../describe/replicas.js';
import type { Kind } from '../../describe/status.js';
import { call, Failure, list } from '../api.js';
import { type Flags, kindArgument, parseCount, prefixOption, reading } from '../input.js';
import { show } from '../output.js';
import { joined, Line, type Part, sections, shellWord, styled } from '../terminal.js';
import { breakerTable, isOpenOrHeld, showBreakerSubjects } from './breakers.js';
import { bulkheadTable, showBusySubjects } from './bulkheads.js';
import { fleetNotices } from './fleet.js';
import { outageTable } from './history.js';
import { limiterTable, showTop } from './limiters.js';

/** Of each kind, so that healthy policies cannot scroll the open ones off the screen. */
const QUIET_ROWS = 10;
const HINTS_SHOWN = 3;
const OUTAGES_SHOWN = 5;

interface Overview extends Pick<ReplicaList, 'vanished' | 'dataLostAt' | 'restoredFrom' | 'now'> {
  namespace: string;
  tokenProblems: string[];
  breakers: BreakerInfo[];
  limiters: LimiterInfo[];
  bulkheads: BulkheadInfo[];
  replicas: ReplicaList['items'];
  /** The newest of the last 24 hours. */
  outages: Outage[];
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

function troubles({ breakers, limiters, bulkheads }: Overview): Line {
  const tally = <Item>(items: Item[], amount: (item: Item) => number | boolean, noun: string, state: string): Part => {
    const total = items.reduce((sum, item) => sum + Number(amount(item)), 0);
    return total > 0 && `${count(total, noun, noun === 'patch' ? 'patches' : `${noun}s`)} ${state}`;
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
function nextSteps({ breakers, limiters, bulkheads }: Overview): Part[] {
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

function statusView(status: Overview): Part[] {
  const { namespace, breakers, bulkheads, replicas } = status;
  const limiters = status.limiters.toSorted((a, b) => (b.counters.refused ?? 0) - (a.counters.refused ?? 0));
  const fleet = `${count(replicas.length, 'live replica')} in namespace ${namespace}.`;
  const skipped = status.tokenProblems.map((problem) => styled('yellow', `Skipped in the tokens file: ${problem}.`));
  const silent = replicas.filter((replica) => isSilent(replica, status.now)).map(({ label }) => label);
  const silence = silent.length > 0 ? [styled('yellow', `${silentText(silent.length)}: ${shortList(silent)}.`)] : [];
  const notices = [...fleetNotices(status, replicas), ...silence, ...skipped];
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
    abridged('breakers', breakers, breakerTable, isOpenOrHeld),
    abridged('bulkheads', bulkheads, bulkheadTable, (bulkhead) => isFull(bulkhead) || bulkhead.busySubjects > 0),
    abridged('limiters', limiters, limiterTable),
    outageTable(status.outages),
    nextSteps({ ...status, limiters }),
  );
}

async function readStatus(): Promise<Overview> {
  const [{ namespace, tokenProblems }, breakers, limiters, bulkheads, replicas, outages] = await Promise.all([
    call<Identity>('GET', '/v1/whoami'),
    list<BreakerInfo>('/v1/breakers'),
    list<LimiterInfo>('/v1/limiters'),
    list<BulkheadInfo>('/v1/bulkheads'),
    call<ReplicaList>('GET', '/v1/replicas'),
    list<Outage>('/v1/outages', {}, OUTAGES_SHOWN),
  ]);
  return {
    namespace,
    tokenProblems,
    breakers: breakers.items,
    limiters: limiters.items,
    bulkheads: bulkheads.items,
    replicas: replicas.items,
    outages: outages.items.filter((outage) => isRecent(outage, outages.now)),
    vanished: replicas.vanished,
    dataLostAt: replicas.dataLostAt,
    restoredFrom: replicas.restoredFrom,
    now: replicas.now,
  };
}

function showSubjects(kind: Kind, name: string, flags: Flags & { by?: string }): Promise<void> {
  if (kind === 'breaker' && flags.by) throw new Failure('USAGE', "--by does not apply to a breaker's subjects");
  if (kind === 'breaker') return showBreakerSubjects(name, 'subjects', flags);
  if (flags.prefix !== undefined)
    throw new Failure('USAGE', `--prefix is for a breaker's subjects: a ${kind} lists only its busiest`);
  return kind === 'bulkhead' ? showBusySubjects(name, flags) : showTop(name, flags);
}

export function addStatus(program: Command): void {
  reading(program, 'status', 'what is open, and why').action(async (flags: Flags) =>
    show(flags, await readStatus(), statusView),
  );
  reading(program, 'subjects', "list a breaker's open or held subjects, or a bulkhead's busiest")
    .addArgument(kindArgument('<kind>'))
    .argument('<name>')
    .option('-n, --limit <count>', 'the most subjects to show', parseCount)
    .addOption(prefixOption())
    .option('--by <order>', 'for a bulkhead: calls (the default), or oldest for the oldest permit first')
    .action(showSubjects);
}
