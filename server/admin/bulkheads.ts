import { type BulkheadSettings, bulkheadKind } from '../../client/bulkhead/options.js';
import { Strict } from '../../client/core/options.js';
import { checkSubject } from '../../client/core/validate.js';
import { audited } from './audit.js';
import { inspectBulkhead, readLimit, revokePermit } from './bulkhead-calls.js';
import { findBusySubjects } from './busy-subjects.js';
import { type Entry, findEntry } from './catalog.js';
import type { AdminContext } from './context.js';
import { NotFoundError } from './errors.js';
import { type AdminKind, describePolicy } from './policy.js';
import { type BulkheadDetail, type BulkheadInfo, ChangeBody } from './schemas.js';
import { splitOptions } from './target.js';

const MAX_PERMITS_SHOWN = 1000;

export const bulkheads: AdminKind<BulkheadSettings> = {
  name: 'bulkhead',
  kind: bulkheadKind,
  withDefaults: ({ settings: { queueSize: _, ...options } }) => options,
};

export async function bulkheadInfo(context: AdminContext, entry: Entry): Promise<BulkheadInfo> {
  const { permits: _, ...info } = await bulkheadDetail(context, entry, undefined, 0);
  return info;
}

export async function bulkheadDetail(
  context: AdminContext,
  entry: Entry,
  subject?: string,
  maxPermits = MAX_PERMITS_SHOWN,
): Promise<BulkheadDetail> {
  const { info, settings } = describePolicy(context, bulkheads, entry);
  const [{ active, queued, holders }, { counts }, limit] = await Promise.all([
    inspectBulkhead(context, entry.name, subject, maxPermits),
    findBusySubjects(context, entry),
    settings ? readLimit(context, entry.name, subject, settings) : null,
  ]);
  const labels = new Map(entry.declarations.flatMap(({ replicas }) => replicas.map(({ id, label }) => [id, label])));
  const { maxConcurrent = null, maxQueue = null } = settings ?? {};
  const permits = holders.map((holder) => ({ ...holder, replica: labels.get(holder.replica) ?? holder.replica }));
  return { ...info, subject: subject ?? null, active, queued, limit, maxConcurrent, maxQueue, ...counts, permits };
}

export async function getBulkhead(context: AdminContext, name: string, options: unknown): Promise<BulkheadDetail> {
  const [subject] = splitOptions(Strict({}), 'subject', options);
  return bulkheadDetail(context, await findEntry(context, 'bulkhead', name), subject);
}

export async function revoke(
  context: AdminContext,
  name: string,
  permitId: string,
  options: unknown,
): Promise<BulkheadDetail> {
  const [subject, body] = splitOptions(ChangeBody, 'subject', options);
  const id = checkSubject(permitId, 'id');
  const entry = await findEntry(context, 'bulkhead', name);
  return audited(context, {
    ...{ action: 'revoke', kind: 'bulkhead', name, subject, body: { ...body, id } },
    before: await bulkheadDetail(context, entry, subject),
    async apply() {
      if (await revokePermit(context, name, subject, id)) return;
      throw new NotFoundError(`permit ${JSON.stringify(id)} held in bulkhead ${JSON.stringify(name)}`);
    },
    conclude: () => bulkheadDetail(context, entry, subject),
    summarise: ({ active, queued, permits }) => ({
      active,
      queued,
      permit: permits.find((held) => held.id === id) ?? null,
    }),
  });
}
