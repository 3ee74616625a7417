// `/metrics`: the fleet's readings in Prometheus's text format. The text is written directly, since a metrics library
// takes most of a second over 10,000 policies.
import { Type } from '@sinclair/typebox';
import type { RegisteredKind } from '../../client/fleet/keys.js';
import type { Switchgear } from '../../client/gear.js';
import { adminContextOf, runAction } from '../admin/context.js';
import { FleetReader, type FleetReadings, type Reading } from '../admin/readings.js';
import { answers, type Routes } from './openapi.js';

const CONTENT_TYPE = 'text/plain; version=0.0.4; charset=utf-8';

const Exposition = Type.String({ content: { 'text/plain': { schema: Type.String() } } });

/** Gives `undefined` for what is not known, which leaves the sample out. */
type Read = (reading: Reading) => number | string | undefined;

/** A metric that each policy of a kind has. */
interface Family {
  name: string;
  help: string;
  /** Each sample's labels besides `name`, as they are written, and how to read its value. */
  samples: [labels: string, read: Read][];
}

function single(name: string, help: string, read: Read): Family {
  return { name, help, samples: [['', read]] };
}

function labelled(name: string, help: string, label: string, reads: Record<string, Read>): Family {
  return { name, help, samples: Object.entries(reads).map(([value, read]) => [`,${label}="${value}"`, read]) };
}

const counter =
  (name: string): Read =>
  ({ counters }) =>
    counters && (counters.get(name) ?? 0);
const isIn =
  (state: string): Read =>
  ({ circuit }) =>
    circuit && Number(circuit.state === state);
const isHeldBy =
  (type: string): Read =>
  ({ circuit }) =>
    circuit && Number(circuit.hold?.type === type);

const REFUSALS = { refused: counter('refused'), shadow_refused: counter('shadowRefused') };

const FAMILIES: Record<RegisteredKind, Family[]> = {
  breaker: [
    labelled('breaker_state', '1 for the state the circuit is in', 'state', {
      closed: isIn('closed'),
      open: isIn('open'),
      'half-open': isIn('half-open'),
    }),
    labelled('breaker_hold', "1 while an operator's trip or bypass holds the circuit", 'hold', {
      trip: isHeldBy('trip'),
      bypass: isHeldBy('bypass'),
    }),
    single('breaker_open_subjects', 'Subjects whose circuits are not closed', ({ openSubjects }) => openSubjects),
    labelled('breaker_calls_total', 'Calls by outcome', 'outcome', {
      success: counter('successes'),
      failure: counter('failures'),
      ignored: counter('ignored'),
      ...REFUSALS,
    }),
    single('breaker_slow_calls_total', 'Calls that took at least slowCallMs', counter('slow')),
    labelled('breaker_transitions_total', 'Transitions by the state entered', 'to', {
      open: counter('opened'),
      'half-open': counter('halfOpened'),
      closed: counter('closed'),
    }),
  ],
  limiter: [
    labelled('limiter_calls_total', 'Takes by outcome', 'outcome', { allowed: counter('allowed'), ...REFUSALS }),
    single('limiter_degraded_calls_total', 'Takes decided while Redis was down', counter('degraded')),
  ],
  bulkhead: [
    single('bulkhead_active', 'Permits held', ({ load }) => load?.active),
    single('bulkhead_queued', 'Calls waiting', ({ load }) => load?.queued),
    single('bulkhead_limit', 'The cap in force, which moves if it is adaptive', ({ cap }) => cap),
    single('bulkhead_max_concurrent', 'The most permits', ({ limits }) => limits?.maxConcurrent),
    single('bulkhead_max_queue', 'The most calls that may wait', ({ limits }) => limits?.maxQueue),
    labelled('bulkhead_calls_total', 'Acquires by outcome', 'outcome', { granted: counter('granted'), ...REFUSALS }),
    single('bulkhead_leases_lost_total', 'Permits lost while their holders ran', counter('leasesLost')),
  ],
  pipeline: [
    single('pipeline_retries_total', 'Retries', counter('retries')),
    single('pipeline_timeouts_total', 'Timeouts', counter('timeouts')),
    single('pipeline_fallbacks_total', 'Calls answered by a fallback', counter('fallbacks')),
    single('pipeline_sheds_total', 'Calls shed', counter('sheds')),
  ],
};

const KINDS = Object.keys(FAMILIES) as RegisteredKind[];

export function metricRoutes(app: Routes, gear: Switchgear): void {
  const context = adminContextOf(gear);
  const reader = new FleetReader(context);

  app.get(
    '/metrics',
    { schema: answers('metrics', "The whole fleet's metrics, for Prometheus", Exposition) },
    async (_request, reply) => {
      const readings = await runAction(context, () => reader.read());
      reply.type(CONTENT_TYPE);
      return formatMetrics(readings);
    },
  );
}

function formatMetrics(fleet: FleetReadings): string {
  const policies = KINDS.flatMap((kind) => formatPolicies(FAMILIES[kind], fleet.kinds[kind].readings));
  return [...formatReplicas(fleet), ...formatGaps(fleet), ...policies].join('\n');
}

/** Each sample is its labels, if it has any, a space and its value. */
function formatFamily(shortName: string, help: string, samples: string[]): string {
  const name = `switchgear_${shortName}`;
  const type = name.endsWith('_total') ? 'counter' : 'gauge';
  return `${[`# HELP ${name} ${help}\n# TYPE ${name} ${type}`, ...samples].join(`\n${name}`)}\n`;
}

function formatReplicas({ roster }: FleetReadings): string[] {
  if (!roster) return [];
  const replicas = [...roster.replicas.values()];
  const behind = replicas.filter(({ revision }) => revision !== roster.revision);
  const ignoring = replicas.filter(({ ignoredPatches }) => ignoredPatches.length > 0);
  return [
    formatFamily('replicas', 'Live replicas', [` ${replicas.length}`]),
    formatFamily('replicas_behind', 'Replicas not on the newest patch revision', [` ${behind.length}`]),
    formatFamily('replicas_ignoring_patches', 'Replicas with a declaration that its patch does not fit', [
      ` ${ignoring.length}`,
    ]),
  ];
}

/** Says what this scrape lacks. */
function formatGaps({ roster, kinds }: FleetReadings): string[] {
  const incomplete = KINDS.map((kind) => `{kind="${kind}"} ${kinds[kind].incomplete}`);
  return [
    formatFamily('fleet_readable', "0 if the Redis node with the fleet's keys did not answer", [` ${roster ? 1 : 0}`]),
    formatFamily('unreadable_policies', 'Policies with samples left out because Redis did not answer', incomplete),
  ];
}

function formatPolicies(families: Family[], readings: Reading[]): string[] {
  const named = readings.map((reading) => ({ reading, opening: `{name="${escapeLabel(reading.name)}"` }));
  return families.map(({ name, help, samples }) => {
    const lines: string[] = [];
    for (const { reading, opening } of named) {
      for (const [labels, read] of samples) {
        const value = read(reading);
        if (value !== undefined) lines.push(`${opening}${labels}} ${value}`);
      }
    }
    return formatFamily(name, help, lines);
  });
}

function escapeLabel(text: string): string {
  return text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n');
}
