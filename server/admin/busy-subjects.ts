import { readReports } from '../../client/bulkhead/busy-reports.js';
import { validate } from '../../client/core/validate.js';
import { inspectBulkhead } from './bulkhead-calls.js';
import { type Entry, findEntry, liveReplicas } from './catalog.js';
import type { AdminContext } from './context.js';
import {
  type BulkheadInfo,
  type BusySubject,
  type BusySubjects,
  BusySubjectsQuery,
  DEFAULT_PAGE_SIZE,
} from './schemas.js';

const MAX_SUBJECTS_CHECKED = 1000;
/** The oldest permit is looked for among this many of a subject's. */
const MAX_PERMITS_READ = 1000;

type SubjectCounts = Pick<BulkheadInfo, 'busySubjects' | 'queuedSubjects' | 'subjectsComplete'>;
type Load = Omit<BusySubject, 'oldestPermitAgeMs'>;

const isBusy = ({ active, queued }: Load): boolean => active + queued > 0;
const busiestFirst = (a: Load, b: Load): number =>
  b.active + b.queued - (a.active + a.queued) || (a.subject < b.subject ? -1 : 1);

/** Asks Redis about the subjects that replicas have reported, and keeps those that are busy now. */
export async function findBusySubjects(
  context: AdminContext,
  entry: Entry,
): Promise<{ busy: Load[]; counts: SubjectCounts }> {
  const { subjects, complete } = await readReports(context, entry.id);
  const checked = await Promise.all(
    subjects.slice(0, MAX_SUBJECTS_CHECKED).map(async (subject) => {
      const { active, queued } = await inspectBulkhead(context, entry.name, subject, 0);
      return { subject, active, queued };
    }),
  );
  const busy = checked.filter(isBusy).sort(busiestFirst);
  const counts = {
    busySubjects: busy.length,
    queuedSubjects: busy.filter(({ queued }) => queued > 0).length,
    subjectsComplete: complete && checked.length === subjects.length,
  };
  return { busy, counts };
}

export async function listBusySubjects(
  context: AdminContext,
  name: string,
  query: BusySubjectsQuery,
): Promise<BusySubjects> {
  const { limit = DEFAULT_PAGE_SIZE } = validate(BusySubjectsQuery, query);
  const entry = await findEntry(context, 'bulkhead', name);
  const { busy, counts } = await findBusySubjects(context, entry);
  const items = await Promise.all(busy.slice(0, limit).map(({ subject }) => describeSubject(context, name, subject)));
  return {
    items: items.filter(isBusy).sort(busiestFirst),
    nextCursor: null,
    ...counts,
    replicas: liveReplicas(entry),
    now: context.runtime.now(),
  };
}

async function describeSubject(context: AdminContext, name: string, subject: string): Promise<BusySubject> {
  const { active, queued, holders } = await inspectBulkhead(context, name, subject, MAX_PERMITS_READ);
  const [oldest] = holders;
  const oldestPermitAgeMs = oldest ? Math.max(0, context.runtime.now() - oldest.acquiredAt) : null;
  return { subject, active, queued, oldestPermitAgeMs };
}
