// The commands that show bulkheads, and revoke their permits.
import type { Command } from 'commander';
import type { BulkheadDetail, BulkheadInfo, BusySubjects, PermitInfo } from '../../admin/schemas.js';
import {
  capSourceText,
  NO_BUSY_SUBJECT,
  occupancyText,
  TENANTS_LEFT_OUT,
  tenantText,
} from '../../describe/bulkhead.js';
import { joinPresent, number, span } from '../../describe/format.js';
import { statusOf } from '../../describe/policy.js';
import { call, pathOf } from '../api.js';
import { bodyOf, changing, type Flags, subjectOption } from '../input.js';
import { show } from '../output.js';
import { addBrowse, headline, notesOf, policyDetail, stateOf, titled } from '../policy.js';
import { type Line, type Part, sections, styled, table, timestamp } from '../terminal.js';

export function bulkheadTable(bulkheads: readonly BulkheadInfo[]): Line[] {
  return table(bulkheads, {
    BULKHEAD: ({ name }) => name,
    STATE: stateOf,
    REPLICAS: ({ replicas }) => number(replicas),
    USE: (bulkhead) => notesOf(bulkhead, occupancyText(bulkhead)),
  });
}

function permitTable({ permits, now }: BulkheadDetail): Line[] {
  return table(permits, {
    PERMIT: ({ id }) => id,
    REPLICA: ({ replica }) => replica,
    ...(permits.some(({ tenant }) => tenant) && { TENANT: ({ tenant }: PermitInfo) => tenantText(tenant) }),
    'HELD FOR': ({ acquiredAt }) => span(now - acquiredAt),
  });
}

function tenantTable({ tenants, tenantsComplete }: BulkheadDetail): Line[] {
  const rows = table(tenants, {
    TENANT: ({ tenant }) => tenantText(tenant),
    HELD: ({ active }) => number(active),
    WAITING: ({ queued }) => number(queued),
  });
  return tenantsComplete ? rows : [...rows, styled('yellow', TENANTS_LEFT_OUT)];
}

function bulkheadDetail(bulkhead: BulkheadDetail): Part[] {
  const { name, subject } = bulkhead;
  const notes = notesOf(bulkhead, occupancyText(bulkhead));
  return sections(
    headline({ kind: 'bulkhead', name, subject }, statusOf(bulkhead, timestamp), notes),
    tenantTable(bulkhead),
    permitTable(bulkhead),
    policyDetail(bulkhead),
  );
}

function busySubjectTable({ items, busySubjects, subjectsComplete }: BusySubjects): Part[] {
  const rows = table(
    items,
    {
      SUBJECT: ({ subject }) => subject,
      HELD: ({ active }) => number(active),
      CAP: (item) => joinPresent([item.limit !== null && number(item.limit), capSourceText(item)], ', '),
      WAITING: ({ queued }) => number(queued),
      'OLDEST PERMIT': ({ oldestPermitAgeMs }) => oldestPermitAgeMs !== null && span(oldestPermitAgeMs),
    },
    NO_BUSY_SUBJECT,
  );
  const footnotes = [
    busySubjects > items.length && `and ${number(busySubjects - items.length)} more`,
    !subjectsComplete && styled('yellow', 'There may be more: too many subjects are busy.'),
  ];
  return [...rows, ...footnotes.filter(Boolean)];
}

export async function showBusySubjects(name: string, flags: Flags & { limit?: number; by?: string }): Promise<void> {
  const query = { limit: flags.limit, by: flags.by };
  show(flags, await call<BusySubjects>('GET', pathOf('bulkhead', name, 'subjects'), { query }), busySubjectTable);
}

async function revoke(name: string, id: string, flags: Flags): Promise<void> {
  const query = { subject: flags.subject };
  const before = await call<BulkheadDetail>('GET', pathOf('bulkhead', name), { query });
  const request = { query, body: bodyOf(flags) };
  const after = await call<BulkheadDetail>('DELETE', pathOf('bulkhead', name, 'permits', id), request);
  const permit = before.permits.find((held) => held.id === id);
  const holder = permit ? `, which ${permit.replica} had held for ${span(before.now - permit.acquiredAt)}` : '';
  show(flags, after, () =>
    sections([`Revoked ${id}${holder}.`, `${titled(after)}: ${occupancyText(after)}`], permitTable(after)),
  );
}

export function addBulkheads(program: Command): void {
  addBrowse(program, 'bulkhead', bulkheadTable, bulkheadDetail).addOption(subjectOption());
  changing(program, 'revoke <bulkhead> <permit>', 'take back a stuck permit').addOption(subjectOption()).action(revoke);
}
