import { inspectBulkhead, revokePermit } from '../bulkhead/control.js';
import { type BulkheadSettings, bulkheadKind } from '../bulkhead/options.js';
import { Strict } from '../core/schema.js';
import { checkSubject } from '../core/validate.js';
import { audited } from './audit.js';
import { type Entry, findEntry } from './catalog.js';
import type { Desk } from './desk.js';
import { NotFoundError } from './errors.js';
import { describePolicy, type Family } from './policy.js';
import { type BulkheadDetail, type BulkheadInfo, ChangeBody } from './schemas.js';
import { splitOptions } from './target.js';

const MAX_PERMITS_SHOWN = 1000;

export const bulkheads: Family<BulkheadSettings> = {
  name: 'bulkhead',
  kind: bulkheadKind,
  withDefaults: ({ settings }) => settings,
};

export async function bulkheadInfo(desk: Desk, entry: Entry): Promise<BulkheadInfo> {
  const { permits: _, ...info } = await bulkheadDetail(desk, entry, undefined, 0);
  return info;
}

export async function bulkheadDetail(
  desk: Desk,
  entry: Entry,
  subject?: string,
  maxPermits = MAX_PERMITS_SHOWN,
): Promise<BulkheadDetail> {
  const { active, queued, holders } = await inspectBulkhead(desk.runtime, entry.name, subject, maxPermits);
  const { info, settings } = describePolicy(desk, bulkheads, entry);
  const labels = new Map(entry.declarations.flatMap(({ replicas }) => replicas.map(({ id, label }) => [id, label])));
  const { maxConcurrent = null, maxQueue = null } = settings ?? {};
  const permits = holders.map((holder) => ({ ...holder, replica: labels.get(holder.replica) ?? holder.replica }));
  return { ...info, subject: subject ?? null, active, queued, maxConcurrent, maxQueue, permits };
}

export async function getBulkhead(desk: Desk, name: string, options: unknown): Promise<BulkheadDetail> {
  const [subject] = splitOptions(Strict({}), 'subject', options);
  return bulkheadDetail(desk, await findEntry(desk, 'bulkhead', name), subject);
}

export async function revoke(desk: Desk, name: string, permitId: string, options: unknown): Promise<BulkheadDetail> {
  const [subject, body] = splitOptions(ChangeBody, 'subject', options);
  const id = checkSubject(permitId, 'id');
  const entry = await findEntry(desk, 'bulkhead', name);
  return audited(desk, {
    ...{ action: 'revoke', kind: 'bulkhead', name, subject, body: { ...body, id } },
    before: await bulkheadDetail(desk, entry, subject),
    async apply() {
      if (await revokePermit(desk.runtime, name, subject, id)) return;
      throw new NotFoundError(`permit ${JSON.stringify(id)} held in bulkhead ${JSON.stringify(name)}`);
    },
    conclude: () => bulkheadDetail(desk, entry, subject),
    summarise: ({ active, queued, permits }) => ({
      active,
      queued,
      permit: permits.find((held) => held.id === id) ?? null,
    }),
  });
}
