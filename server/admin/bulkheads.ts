// Operators' actions on a bulkhead: how full it is, who holds its permits, which subjects are busy, and revoking.

import { type ReportedSubject, readReports } from '../../client/bulkhead/busy-reports.js';
import { withinBounds } from '../../client/bulkhead/local/adaptive-cap.js';
import { type BulkheadSettings, bulkheadKind } from '../../client/bulkhead/options.js';
import { capKey, replicaOfPermit } from '../../client/bulkhead/script.js';
import { checkSubject, validate } from '../../client/core/validate.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import { audited } from './audit.js';
import { countReplicas, findPolicy, type StoredPolicy } from './catalog.js';
import { type AdminContext, splitOptions } from './context.js';
import { NotFoundError } from './errors.js';
import { type AdminKind, describePolicy, everyRunning } from './policy.js';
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
  type TenantLoad,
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

type SubjectCounts = Pick<BulkheadInfo, 'busySubjects' | 'queuedSubjects' | 'subjectCalls' | 'subjectsComplete'>;
type Cap = Pick<BulkheadInfo, 'limit' | 'maxConcurrent' | 'capFrom' | 'plan'>;
type Tenants = Pick<BulkheadDetail, 'tenants' | 'tenantsComplete'> & { byPermit: Record<string, string> };
type SubjectOrder = NonNullable<BusySubjectsQuery['by']>;

const NO_TENANTS: Tenants = { tenants: [], tenantsComplete: true, byPermit: {} };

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
  const { permits, tenants, tenantsComplete, ...info } = await bulkheadDetail(context, policy, undefined, 0);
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
  const isFair = everyRunning(bulkheads, policy).some((running) => running.settings.order === 'fair');
  const [{ active, queued, permits }, { counts, reported }, { byPermit, ...tenants }] = await Promise.all([
    readLoad(context, target, maxPermits),
    findBusySubjects(context, policy),
    isFair && maxPermits > 0 ? readTenants(context, target) : NO_TENANTS,
  ]);
  const cap = await describeCap(context, target, settings, subject === undefined ? undefined : reported.get(subject));
  const replicas = policy.declarations.flatMap((declaration) => declaration.replicas);
  const labels = new Map(replicas.map(({ id, label }) => [id, label]));
  return {
    ...info,
    subject: subject ?? null,
    active,
    queued,
    ...cap,
    maxQueue: settings?.maxQueue ?? null,
    ...counts,
    permits: permits.map((permit) => ({
      ...permit,
      replica: labels.get(permit.replica) ?? permit.replica,
      tenant: byPermit[permit.id] || null,
    })),
    ...tenants,
  };
}

export async function listBusySubjects(
  context: AdminContext,
  name: string,
  query: BusySubjectsQuery,
): Promise<BusySubjects> {
  const { limit = DEFAULT_PAGE_SIZE, by = 'calls' } = validate(BusySubjectsQuery, query);
  const policy = await findPolicy(context, 'bulkhead', name);
  const settings = everyRunning(bulkheads, policy)[0]?.settings;
  const { busy, counts, reported } = await findBusySubjects(context, policy, by);
  const reads = busy.slice(0, limit).map(async ({ subject }): Promise<BusySubject> => {
    const [{ active, queued, permits }, cap] = await Promise.all([
      readLoad(context, { name, subject }, MAX_PERMITS_READ),
      describeCap(context, { name, subject }, settings, reported.get(subject)),
    ]);
    const [oldest] = permits;
    const oldestPermitAgeMs = oldest ? Math.max(0, context.runtime.now() - oldest.acquiredAt) : null;
    return { subject, active, queued, ...cap, oldestPermitAgeMs };
  });
  const items = busiestFirst(await Promise.all(reads), ({ subject }) => subject);
  if (by === 'oldest') items.sort((a, b) => (b.oldestPermitAgeMs ?? -1) - (a.oldestPermitAgeMs ?? -1));
  return {
    items,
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
  by: SubjectOrder = 'calls',
): Promise<{ busy: (Load & { subject: string })[]; counts: SubjectCounts; reported: Map<string, ReportedSubject> }> {
  const { subjects: reported, complete } = await readReports(context, id);
  const ranked = [...reported.values()].sort((a, b) =>
    by === 'oldest' ? a.heldSince - b.heldSince : b.calls - a.calls,
  );
  const reads = ranked.slice(0, MAX_SUBJECTS_READ).map(async ({ subject }) => {
    const { active, queued } = await readLoad(context, { name, subject });
    return { subject, active, queued };
  });
  const loads = (await Promise.all(reads)).filter((load) => callsOf(load) > 0);
  const total = (part: keyof Load): number => loads.reduce((sum, load) => sum + load[part], 0);
  const counts = {
    busySubjects: loads.length,
    queuedSubjects: loads.filter(({ queued }) => queued > 0).length,
    subjectCalls: { active: total('active'), queued: total('queued') },
    subjectsComplete: complete && reported.size <= MAX_SUBJECTS_READ,
  };
  return { busy: by === 'oldest' ? loads : busiestFirst(loads, ({ subject }) => subject), counts, reported };
}

const callsOf = ({ active, queued }: Load): number => active + queued;

/** Leaves out those that have no calls. */
function busiestFirst<Item extends Load>(items: Item[], nameOf: (item: Item) => string): Item[] {
  const busy = items.filter((item) => callsOf(item) > 0);
  return busy.sort((a, b) => callsOf(b) - callsOf(a) || (nameOf(a) < nameOf(b) ? -1 : 1));
}

/** A subject's cap is the one that replicas say they apply. If they differ, the highest is what it can reach. */
async function describeCap(
  context: AdminContext,
  target: BulkheadTarget,
  settings: BulkheadSettings | undefined,
  reported: ReportedSubject | undefined,
): Promise<Cap> {
  if (!settings) return { limit: null, maxConcurrent: null, capFrom: 'unknown', plan: null };
  const usual = settings.maxConcurrent;
  const [highest] = reported?.caps.toSorted((a, b) => (b.maxConcurrent ?? usual) - (a.maxConcurrent ?? usual)) ?? [];
  const { maxConcurrent = usual, plan = null } = highest ?? {};
  const limit = await readCap(context, target, { ...settings, maxConcurrent });

  let capFrom: Cap['capFrom'] = 'bulkhead';
  if (target.subject !== undefined && !highest) capFrom = 'unknown';
  else if (highest?.maxConcurrent !== undefined) capFrom = plan === null ? 'call' : 'plan';
  return { limit, maxConcurrent, capFrom, plan };
}

async function readTenants(context: AdminContext, target: BulkheadTarget): Promise<Tenants> {
  const [text] = await context.store.call(scripts.bulkheadReadTenants, [keyOf(context, target)], 0, MAX_PERMITS_READ);
  const found: { holders: Tenants['byPermit']; waiting: Record<string, number>; complete: boolean } = JSON.parse(
    String(text),
  );
  const loads = new Map<string, TenantLoad>();
  for (const [name, queued] of Object.entries(found.waiting))
    loads.set(name, { tenant: name || null, active: 0, queued });
  for (const name of Object.values(found.holders)) {
    const load = loads.get(name) ?? { tenant: name || null, active: 0, queued: 0 };
    load.active++;
    loads.set(name, load);
  }
  const tenants = busiestFirst([...loads.values()], ({ tenant }) => tenant ?? '');
  return { tenants, tenantsComplete: found.complete, byPermit: found.holders };
}

/** How full a bulkhead is, and up to `maxPermits` of its permits, oldest first. Their `replica` is an id. */
export async function readLoad(
  context: AdminContext,
  target: BulkheadTarget,
  maxPermits = 0,
): Promise<Load & { permits: Omit<PermitInfo, 'tenant'>[] }> {
  const reply = await context.store.call(scripts.bulkheadInspect, [keyOf(context, target)], 0, maxPermits);
  const [active, queued, ...rows] = reply;
  const permits: Omit<PermitInfo, 'tenant'>[] = [];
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
