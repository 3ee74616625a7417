import { validate } from '../../client/core/validate.js';
import { HEAVIEST_OF_A_PERIOD, type Outcome, TOP_PERIOD_MS, TOP_WINDOW_MS } from '../../client/fleet/top-subjects.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import type { Store } from '../../client/redis/store.js';
import { findEntry, liveReplicas } from './catalog.js';
import type { AdminContext } from './context.js';
import { DEFAULT_TOP_SUBJECTS, TopQuery, type TopSubjects } from './schemas.js';

/**
 * Where a subject is not among a period's first 128, it has under 0.78% of its calls. So one with 1% of the window has
 * over 0.22% in the periods where it is, and fewer than this many subjects can have that.
 */
const MAX_CANDIDATES = 512;

export async function listTopSubjects(context: AdminContext, name: string, query: TopQuery): Promise<TopSubjects> {
  const { by = 'refused', limit = DEFAULT_TOP_SUBJECTS } = validate(TopQuery, query);
  const entry = await findEntry(context, 'limiter', name);
  const now = context.runtime.now();
  const { store, runtime } = context;
  const first = Math.floor((now - TOP_WINDOW_MS) / TOP_PERIOD_MS);
  const periods = Array.from({ length: Math.floor(now / TOP_PERIOD_MS) - first + 1 }, (_, i) => first + i);
  const keysOf = (outcome: Outcome): string[] => periods.map((each) => runtime.fleetKeys.top(entry.id, outcome, each));

  const subjects = await readHeaviest(store, keysOf(by), limit);
  const [allowed, refused, shadowRefused] = await Promise.all([
    readCounts(store, keysOf('allowed'), subjects),
    readCounts(store, keysOf('refused'), subjects),
    readCounts(store, keysOf('shadowRefused'), subjects),
  ]);
  const items = subjects.map((subject, i) => ({
    subject,
    allowed: allowed[i] as number,
    refused: refused[i] as number,
    shadowRefused: shadowRefused[i] as number,
  }));
  // More counts may have arrived between the two reads.
  items.sort((a, b) => b[by] - a[by]);

  const counting = entry.declarations.filter(
    ({ options }) => !('topSubjects' in options && options.topSubjects === false),
  );
  const [replicas, reporting] = [liveReplicas(entry), liveReplicas({ ...entry, declarations: counting })];
  return { items, nextCursor: null, by, since: first * TOP_PERIOD_MS, replicas, reporting, now };
}

/** Finds the subjects that lead some period, then ranks those by their counts over all periods. */
async function readHeaviest(store: Store, keys: string[], limit: number): Promise<string[]> {
  const [text] = await store.call(scripts.fleetReadHeaviest, keys, 0, HEAVIEST_OF_A_PERIOD);
  const partialCounts = Object.entries<number>(JSON.parse(String(text))).sort(([, a], [, b]) => b - a);
  const candidates = partialCounts.slice(0, MAX_CANDIDATES).map(([subject]) => subject);
  candidates.sort();
  const counts = await readCounts(store, keys, candidates);
  const counted = candidates.map((subject, i) => ({ subject, count: counts[i] as number }));
  counted.sort((a, b) => b.count - a.count);
  return counted.slice(0, limit).map(({ subject }) => subject);
}

/** Each subject's count over all periods, in order. */
async function readCounts(store: Store, keys: string[], subjects: string[]): Promise<number[]> {
  if (subjects.length === 0) return [];
  return (await store.call(scripts.fleetSumTop, keys, 0, subjects)) as number[];
}
