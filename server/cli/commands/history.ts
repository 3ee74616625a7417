// The commands that look back: breakers' outages, and a policy's traffic.
import { type Command, InvalidArgumentError } from 'commander';
import type { Outage, PolicyInfo, Traffic } from '../../admin/schemas.js';
import { DAY_MS, readDuration } from '../../describe/duration.js';
import { number, period } from '../../describe/format.js';
import { countersShown, outageLength, outageRefusals, outageStory, totalOf } from '../../describe/history.js';
import type { Kind } from '../../describe/status.js';
import { call, Failure, list, pathOf } from '../api.js';
import { type Flags, kindArgument, parseCount, reading } from '../input.js';
import { show } from '../output.js';
import { titled } from '../policy.js';
import { type Line, type Part, styled, table, timestamp } from '../terminal.js';

const MAX_ROWS = 30;
const ROW_LENGTHS_MS = [5, 10, 30, 60, 120, 300, 600, 1800, 3600].map((seconds) => seconds * 1000);

export function outageTable(outages: readonly Outage[]): Line[] {
  return table(outages, {
    OUTAGE: titled,
    BEGAN: ({ at }) => timestamp(at),
    LENGTH: (outage) => styled(outage.ongoing ? 'red' : 'dim', outageLength(outage).label),
    REFUSED: outageRefusals,
    CAUSE: outageStory,
  });
}

/** Steps are added together, so that any length of time fits on a screen. */
function trafficTable(kind: Kind, traffic: Traffic, spanMs: number): Part[] {
  const { stepMs, steps } = traffic;
  if (steps.length === 0) return [`No calls are on record for the last ${period(spanMs)}.`];
  const rowMs = ROW_LENGTHS_MS.find((ms) => ms >= stepMs && spanMs / ms <= MAX_ROWS) as number;
  const startOf = ({ at }: { at: number }): number => at - (at % rowMs);
  const rows = [...new Set(steps.map(startOf))].map((start) => ({
    title: timestamp(Math.max(start, traffic.from)),
    steps: steps.filter((step) => startOf(step) === start),
  }));
  const columns = countersShown(kind, traffic).map(({ label, counter }) => [
    label.toUpperCase(),
    (row: Pick<Traffic, 'steps'>) => number(totalOf(row.steps, counter)),
  ]);
  return [
    `Calls in each ${period(rowMs)} of the last ${period(spanMs)}. Times with no calls are left out.`,
    ...table([...rows, { title: 'Total', steps }], { FROM: ({ title }) => title, ...Object.fromEntries(columns) }),
  ];
}

function parseSpan(typed: string): number {
  try {
    const spanMs = readDuration(typed);
    if (spanMs > DAY_MS) throw new RangeError('It can be 24h at most, since no more is kept.');
    return spanMs;
  } catch (error) {
    throw new InvalidArgumentError((error as Error).message);
  }
}

async function showTraffic(kind: Kind, name: string, flags: Flags & { last?: number }): Promise<void> {
  const { last: trafficMs = DAY_MS } = flags;
  const { traffic } = await call<Required<PolicyInfo>>('GET', pathOf(kind, name), { query: { trafficMs } });
  show(flags, traffic, () => trafficTable(kind, traffic, trafficMs));
}

async function showOutages(name: string | undefined, flags: Flags & { limit: number }): Promise<void> {
  const { subject, limit } = flags;
  if (subject !== undefined && name === undefined) throw new Failure('USAGE', '--subject needs the name of a breaker');
  show(flags, await list<Outage>('/v1/outages', { name, subject }, limit), ({ items, nextCursor }) => {
    if (items.length === 0) return ['No outage is on record.'];
    return [...outageTable(items), ...(nextCursor ? [styled('dim', 'There are more: raise -n to see them.')] : [])];
  });
}

export function addHistory(program: Command): void {
  reading(program, 'outages [breaker]', 'when circuits were open, why, and how many calls they refused')
    .option('--subject <subject>', "one subject's outages")
    .option('-n, --limit <count>', 'the most outages to show', parseCount, 20)
    .action(showOutages);
  reading(program, 'traffic', "a policy's calls over the last 24 hours")
    .addArgument(kindArgument('<kind>'))
    .argument('<name>')
    .option('--last <duration>', 'a shorter time, such as 15m or 2h', parseSpan)
    .action(showTraffic);
}
