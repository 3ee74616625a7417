import { Counter, Gauge, Registry } from 'prom-client';
import type { Admin, BreakerInfo, BulkheadInfo, ListQuery, Page } from '../client/admin/index.js';
import { MAX_PAGE_SIZE } from '../client/admin/schemas.js';

type Labels = Record<string, string>;

/** A metric, and how to read its samples off one policy. */
interface Family<Item> {
  name: string;
  help: string;
  /** Besides `name`. */
  label?: string;
  /** One value, or a value for each value of `label`. `null` leaves the sample out. */
  read(item: Item): number | null | undefined | Record<string, number | undefined>;
}

interface Counted {
  name: string;
  counters: Record<string, number>;
}

/** A family with a sample for each of these counters, by label value. */
function counted(name: string, help: string, label: string, counters: Labels): Family<Counted> {
  const pairs = Object.entries(counters);
  return {
    name,
    help,
    label,
    read: (item) => Object.fromEntries(pairs.map(([value, counter]) => [value, item.counters[counter]])),
  };
}

function total(name: string, help: string, counter: string): Family<Counted> {
  return { name, help, read: ({ counters }) => counters[counter] };
}

const oneOf = (values: string[], current: string | undefined): Record<string, number> =>
  Object.fromEntries(values.map((value) => [value, Number(value === current)]));

const REFUSALS = { refused: 'refused', shadow_refused: 'shadowRefused' };

const BREAKERS: Family<BreakerInfo>[] = [
  {
    name: 'breaker_state',
    help: '1 for the state the circuit is in',
    label: 'state',
    read: ({ state }) => oneOf(['closed', 'open', 'half-open'], state),
  },
  {
    name: 'breaker_hold',
    help: "1 while an operator's trip or bypass holds the circuit",
    label: 'hold',
    read: ({ hold }) => oneOf(['trip', 'bypass'], hold?.type),
  },
  counted('breaker_calls_total', 'Calls by outcome', 'outcome', {
    ...{ success: 'successes', failure: 'failures', ignored: 'ignored' },
    ...REFUSALS,
  }),
  total('breaker_slow_calls_total', 'Calls that took at least slowCallMs', 'slow'),
  counted('breaker_transitions_total', 'Transitions by the state entered', 'to', {
    open: 'opened',
    'half-open': 'halfOpened',
    closed: 'closed',
  }),
];

const LIMITERS = [
  counted('limiter_calls_total', 'Takes by outcome', 'outcome', { allowed: 'allowed', ...REFUSALS }),
  total('limiter_degraded_calls_total', 'Takes decided while Redis was down', 'degraded'),
];

const BULKHEADS: Family<BulkheadInfo>[] = [
  { name: 'bulkhead_active', help: 'Permits held', read: ({ active }) => active },
  { name: 'bulkhead_queued', help: 'Calls waiting', read: ({ queued }) => queued },
  { name: 'bulkhead_max_concurrent', help: 'The most permits', read: ({ maxConcurrent }) => maxConcurrent },
  { name: 'bulkhead_max_queue', help: 'The most calls that may wait', read: ({ maxQueue }) => maxQueue },
  counted('bulkhead_calls_total', 'Acquires by outcome', 'outcome', { granted: 'granted', ...REFUSALS }),
  total('bulkhead_leases_lost_total', 'Permits lost while their holders ran', 'leasesLost'),
];

const PIPELINES = [
  total('pipeline_retries_total', 'Retries', 'retries'),
  total('pipeline_timeouts_total', 'Timeouts', 'timeouts'),
  total('pipeline_fallbacks_total', 'Calls answered by a fallback', 'fallbacks'),
  total('pipeline_sheds_total', 'Calls shed', 'sheds'),
];

/** Reads the whole fleet's metrics. A registry serves one scrape, so scrapes share nothing and no series outlives its policy. */
export async function collectMetrics(admin: Admin): Promise<Registry> {
  const registry = new Registry();
  const { items: replicas, revision } = await admin.replicas();
  const gauge = (name: string, help: string, value: number): void => metric(registry, name, help, []).inc(value);
  gauge('replicas', 'Live replicas', replicas.length);
  gauge(
    'replicas_behind',
    'Replicas not on the newest patch revision',
    replicas.filter((one) => one.revision !== revision).length,
  );
  gauge(
    'replicas_ignoring_patches',
    'Replicas with a declaration that its patch does not fit',
    replicas.filter((one) => one.ignoredPatches.length > 0).length,
  );

  await collect(registry, admin.breakers.list, BREAKERS);
  await collect(registry, admin.limiters.list, LIMITERS);
  await collect(registry, admin.bulkheads.list, BULKHEADS);
  await collect(registry, admin.pipelines, PIPELINES);
  return registry;
}

function metric(registry: Registry, name: string, help: string, labelNames: string[]): Pick<Counter, 'inc'> {
  const Metric = name.endsWith('_total') ? Counter : Gauge;
  return new Metric({ name: `switchgear_${name}`, help, labelNames, registers: [registry] });
}

async function collect<Item extends Counted>(
  registry: Registry,
  list: (query: ListQuery) => Promise<Page<Item>>,
  families: Family<Item>[],
): Promise<void> {
  const recorders = families.map(({ name, help, label, read }) => {
    const samples = metric(registry, name, help, label ? ['name', label] : ['name']);
    return (item: Item): void => {
      const found = read(item);
      if (typeof found === 'number') samples.inc({ name: item.name }, found);
      else if (label)
        for (const [value, count] of Object.entries(found ?? {}))
          samples.inc({ name: item.name, [label]: value }, count ?? 0);
    };
  });
  let cursor: string | undefined;
  do {
    const { items, nextCursor } = await list({ cursor, limit: MAX_PAGE_SIZE });
    for (const record of recorders) items.forEach(record);
    cursor = nextCursor ?? undefined;
  } while (cursor !== undefined);
}
