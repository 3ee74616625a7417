// Operators' actions on a bulkhead: how full it is, who holds its permits, which subjects are busy, and revoking.

import { readReports } from '../../client/bulkhead/busy-reports.js';
import { withinBounds } from '../../client/bulkhead/local/adaptive-cap.js';
import { type BulkheadSettings, bulkheadKind } from '../../client/bulkhead/options.js';
import { capKey, replicaOfPermit } from '../../client/bulkhead/script.js';
import { checkSubject, validate } from '../../client/core/validate.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { audited } from './audit.js';
import { countReplicas, findPolicy, type StoredPolicy } from './catalog.js';
import { type AdminContext, splitOptions } from './context.js';
import { NotFoundError } from './errors.js';
import { type AdminKind, describePolicy } from './policy.js';
import {
  type BulkheadDetail,
  type BulkheadInfo,
  type BusySubject,
  type BusySubjects,
  BusySubjectsQuery,
  ChangeBody,
  DEFAULT_PAGE_SIZE,
  NoFields,
  type PermitInfo,
} from './schemas.js';

const MAX_PERMITS_READ = 1000;
const MAX_SUBJECTS_READ = 1000;

/** A bulkhead itself, or one subject's. */
interface BulkheadTarget {
  name: string;
  subject?: string | undefined;
}

interface Load {
  active: number;
  queued: number;
}

type SubjectLoad = Load & { subject: string };
type SubjectCounts = Pick<BulkheadInfo, 'busySubjects' | 'queuedSubjects' | 'subjectsComplete'>;

export const bulkheads: AdminKind<BulkheadSettings> = {
  ...bulkheadKind,
  name: 'bulkhead',
  withDefaults: ({ settings: { queueSize: _, ...options } }) => options,
};

export async function getBulkhead(context: AdminContext, name: string, options: unknown): Promise<BulkheadDetail> {
  const [subject] = splitOptions(options, 'subject', NoFields);
  return bulkheadDetail(context, await findPolicy(context, 'bulkhead', name), subject);
}

export async function bulkheadInfo(context: AdminContext, policy: StoredPolicy): Promise<BulkheadInfo> {
  const { permits: _, ...info } = await bulkheadDetail(context, policy, undefined, 0);
  return info;
}

export async function bulkheadDetail(
  context: AdminContext,
  policy: StoredPolicy,
  subject?: string,
  maxPermits = MAX_PERMITS_READ,
): Promise<BulkheadDetail> {
  const target = { name: policy.name, subject };
  const { info, settings } = describePolicy(context, bulkheads, policy);
  const [{ active, queued, permits }, { counts }, limit] = await Promise.all([
    readLoad(context, target, maxPermits),
    findBusySubjects(context, policy),
    settings ? readCap(context, target, settings) : null,
  ]);
  const replicas = policy.declarations.flatMap((declaration) => declaration.replicas);
  const labels = new Map(replicas.map(({ id, label }) => [id, label]));
  return {
    ...info,
    subject: subject ?? null,
    active,
    queued,
    limit,
    maxConcurrent: settings?.maxConcurrent ?? null,
    maxQueue: settings?.maxQueue ?? null,
    ...counts,
    permits: permits.map((permit) => ({ ...permit, replica: labels.get(permit.replica) ?? permit.replica })),
  };
}

export async function listBusySubjects(
  context: AdminContext,
  name: string,
  query: BusySubjectsQuery,
): Promise<BusySubjects> {
  const { limit = DEFAULT_PAGE_SIZE } = validate(BusySubjectsQuery, query);
  const policy = await findPolicy(context, 'bulkhead', name);
  const { busy, counts } = await findBusySubjects(context, policy);
  const reads = busy.slice(0, limit).map(async ({ subject }): Promise<BusySubject> => {
    const { active, queued, permits } = await readLoad(context, { name, subject }, MAX_PERMITS_READ);
    const [oldest] = permits;
    const oldestPermitAgeMs = oldest ? Math.max(0, context.runtime.now() - oldest.acquiredAt) : null;
    return { subject, active, queued, oldestPermitAgeMs };
  });
  return {
    items: busiestFirst(await Promise.all(reads)),
    nextCursor: null,
    ...counts,
    replicas: countReplicas(policy.declarations),
    now: context.runtime.now(),
  };
}

/** Frees a permit's place, and tells its holder. */
export async function revokePermit(
  context: AdminContext,
  name: string,
  permitId: string,
  options: unknown,
): Promise<BulkheadDetail> {
  const [subject, body] = splitOptions(options, 'subject', ChangeBody);
  const id = checkSubject(permitId, 'id');
  const summarise = ({ active, queued, permits }: BulkheadDetail): Record<string, unknown> => ({
    active,
    queued,
    permit: permits.find((permit) => permit.id === id) ?? null,
  });

  const policy = await findPolicy(context, 'bulkhead', name);
  const before = summarise(await bulkheadDetail(context, policy, subject));
  const change = { action: 'revoke', kind: 'bulkhead', name, subject, body: { ...body, id }, before } as const;
  return audited(context, change, async (record) => {
    const [wasHeld] = await context.store.call(scripts.bulkheadRevoke, [keyOf(context, { name, subject })], 0, id);
    if (!wasHeld) throw new NotFoundError(`permit ${JSON.stringify(id)} held in bulkhead ${JSON.stringify(name)}`);
    record.outcome = 'applied';
    const after = await bulkheadDetail(context, policy, subject);
    record.after = summarise(after);
    return after;
  });
}

/** Asks Redis about the subjects that replicas have reported, and keeps those that are busy now. */
async function findBusySubjects(
  context: AdminContext,
  { id, name }: StoredPolicy,
): Promise<{ busy: SubjectLoad[]; counts: SubjectCounts }> {
  const { subjects, complete } = await readReports(context, id);
  const reads = subjects.slice(0, MAX_SUBJECTS_READ).map(async (subject) => {
    const { active, queued } = await readLoad(context, { name, subject });
    return { subject, active, queued };
  });
  const busy = busiestFirst(await Promise.all(reads));
  const counts = {
    busySubjects: busy.length,
    queuedSubjects: busy.filter(({ queued }) => queued > 0).length,
    subjectsComplete: complete && subjects.length <= MAX_SUBJECTS_READ,
  };
  return { busy, counts };
}

/** Leaves out the subjects that have no calls. */
function busiestFirst<Item extends SubjectLoad>(items: Item[]): Item[] {
  const calls = ({ active, queued }: Load): number => active + queued;
  const busy = items.filter((item) => calls(item) > 0);
  return busy.sort((a, b) => calls(b) - calls(a) || (a.subject < b.subject ? -1 : 1));
}

/** How full a bulkhead is, and up to `maxPermits` of its permits, oldest first. Their `replica` is an id. */
export async function readLoad(
  context: AdminContext,
  target: BulkheadTarget,
  maxPermits = 0,
): Promise<Load & { permits: PermitInfo[] }> {
  const reply = await context.store.call(scripts.bulkheadInspect, [keyOf(context, target)], 0, maxPermits);
  const [active, queued, ...rows] = reply;
  const permits: PermitInfo[] = [];
  for (let i = 0; i < rows.length; i += 3) {
    const id = String(rows[i]);
    permits.push({
      id,
      replica: replicaOfPermit(id),
      acquiredAt: Number(rows[i + 1]),
      leaseExpiresAt: Number(rows[i + 2]),
    });
  }
  permits.sort((a, b) => a.acquiredAt - b.acquiredAt);
  return { active: Number(active), queued: Number(queued), permits };
}

/** The cap in force. Only an adaptive one needs a read. */
export async function readCap(
  context: AdminContext,
  target: BulkheadTarget,
  { adaptive, minConcurrent = 1, maxConcurrent }: BulkheadSettings,
): Promise<number> {
  if (!adaptive) return maxConcurrent;
  const [learned] = await context.store.call(scripts.bulkheadReadCap, [capKey(keyOf(context, target))]);
  return withinBounds(learned as number, { minConcurrent, maxConcurrent });
}

function keyOf({ runtime }: AdminContext, { name, subject }: BulkheadTarget): string {
  return runtime.keys.of('bulkhead', name, subject);
}
