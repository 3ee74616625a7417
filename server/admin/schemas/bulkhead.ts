// Requests and responses about bulkheads.
import { type Static, Type } from '@sinclair/typebox';
import { Count, Strict } from '../../../client/core/options.js';
import { MAX_PAGE_SIZE, Nullable, OneOf, PolicyInfo, Time } from './common.js';

const capProperties = {
  maxConcurrent: Nullable(Type.Integer({ description: "A subject's own, or the bulkhead's if `capFrom` is unknown" })),
  capFrom: Type.Union(OneOf('bulkhead', 'plan', 'call', 'unknown').anyOf, {
    description: "Calls give a subject its cap, so it is unknown until a replica reports one of the subject's calls",
  }),
  plan: Nullable(Type.String({ description: 'The plan that the cap comes from' })),
};

export const BulkheadInfo = Type.Object({
  ...PolicyInfo.properties,
  subject: Nullable(Type.String()),
  active: Type.Integer(),
  queued: Type.Integer(),
  limit: Nullable(Type.Integer({ description: 'The cap in force. It differs from maxConcurrent if it is adaptive' })),
  ...capProperties,
  maxQueue: Nullable(Type.Integer()),
  busySubjects: Type.Integer({ description: 'How many subjects hold a permit or wait for one' }),
  queuedSubjects: Type.Integer({ description: 'How many subjects have calls waiting' }),
  subjectCalls: Type.Object(
    { active: Type.Integer(), queued: Type.Integer() },
    { description: 'The calls of those subjects, which `active` and `queued` leave out' },
  ),
  subjectsComplete: Type.Boolean({
    description: 'If false, there may be more: too many subjects are busy',
  }),
});
/** How full a bulkhead is, or one subject's. The limits are `null` if no declaration is known. */
export type BulkheadInfo = Static<typeof BulkheadInfo>;

export const PermitInfo = Type.Object({
  id: Type.String(),
  replica: Type.String({ description: "The holder's label, or its id if it is no longer live" }),
  tenant: Nullable(Type.String({ description: 'Known only in fair order' })),
  acquiredAt: Time,
  leaseExpiresAt: Time,
});
/** A permit that is held. */
export type PermitInfo = Static<typeof PermitInfo>;

export const TenantLoad = Type.Object({
  tenant: Nullable(Type.String({ description: 'null for the calls that name none' })),
  active: Type.Integer(),
  queued: Type.Integer(),
});
/** One tenant's part of a fair bulkhead. */
export type TenantLoad = Static<typeof TenantLoad>;

export const BulkheadDetail = Type.Object({
  ...BulkheadInfo.properties,
  permits: Type.Array(PermitInfo),
  tenants: Type.Array(TenantLoad, { description: 'In fair order: who holds and who waits, busiest first' }),
  tenantsComplete: Type.Boolean({ description: 'If false, there are too many permits or tenants to count them all' }),
});
/** A bulkhead with up to 1,000 of its permits, oldest first. */
export type BulkheadDetail = Static<typeof BulkheadDetail>;

export const BusySubjectsQuery = Strict({
  limit: Type.Optional(Count(1, MAX_PAGE_SIZE)),
  by: Type.Optional(OneOf('calls', 'oldest')),
});
/** The most subjects to list (100 by default, 500 at most), and whether most calls or the oldest permit comes first. */
export type BusySubjectsQuery = Static<typeof BusySubjectsQuery>;

export const BusySubject = Type.Object({
  subject: Type.String(),
  active: Type.Integer(),
  queued: Type.Integer(),
  limit: BulkheadInfo.properties.limit,
  ...capProperties,
  oldestPermitAgeMs: Nullable(Type.Integer()),
});
/** A subject that holds permits, or waits for them. */
export type BusySubject = Static<typeof BusySubject>;

export const BusySubjects = Type.Object({
  items: Type.Array(BusySubject),
  nextCursor: Type.Null(),
  ...Type.Pick(BulkheadInfo, ['busySubjects', 'queuedSubjects', 'subjectsComplete', 'replicas']).properties,
  now: Time,
});
/** A bulkhead's busy subjects. */
export type BusySubjects = Static<typeof BusySubjects>;
