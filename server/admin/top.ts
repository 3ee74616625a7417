import { validate } from '../../client/core/validate.js';
import { type Outcome, TopScripts } from '../../client/fleet/top-subjects.js';
import { findEntry, liveReplicas } from './catalog.js';
import type { AdminContext } from './context.js';
import { DEFAULT_TOP_SUBJECTS, TopQuery, type TopSubjects } from './schemas.js';

export async function listTopSubjects(context: AdminContext, name: string, query: TopQuery): Promise<TopSubjects> {
  const { by = 'refused', limit = DEFAULT_TOP_SUBJECTS } = validate(TopQuery, query);
  const entry = await findEntry(context, 'limiter', name);
  const now = context.runtime.now();
  const top = new TopScripts(context.store, context.runtime.fleetKeys, entry.id, now);

  const subjects = await heaviest(top, by, limit);
  const [allowed, refused, shadowRefused] = await Promise.all([
    top.counts('allowed', subjects),
    top.counts('refused', subjects),
    top.counts('shadowRefused', subjects),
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
  return { items, nextCursor: null, by, since: top.since, replicas, reporting, now };
}

async function heaviest(top: TopScripts, by: Outcome, limit: number): Promise<string[]> {
  const candidates = (await top.candidates(by)).sort();
  const counts = await top.counts(by, candidates);
  const counted = candidates.map((subject, i) => ({ subject, count: counts[i] as number }));
  counted.sort((a, b) => b.count - a.count);
  return counted.slice(0, limit).map(({ subject }) => subject);
}
