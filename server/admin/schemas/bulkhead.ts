// Requests and responses about bulkheads.
import { type Static, Type } from '@sinclair/typebox';
import { Count, Strict } from '../../../client/core/options.js';
import { MAX_PAGE_SIZE, Nullable, PolicyInfo, Time } from './common.js';

export const BulkheadInfo = Type.Object({
  ...PolicyInfo.properties,
  subject: Nullable(Type.String()),
  active: Type.Integer(),
  queued: Type.Integer(),
  limit: Nullable(Type.Integer({ description: 'The cap in force. It differs from maxConcurrent if it is adaptive' })),
  maxConcurrent: Nullable(Type.Integer()),
  maxQueue: Nullable(Type.Integer()),
  busySubjects: Type.Integer({ description: 'How many subjects hold a permit or wait for one' }),
  queuedSubjects: Type.Integer({ description: 'How many subjects have calls waiting' }),
  subjectsComplete: Type.Boolean({
    description: 'If false, there may be more: too many subjects are busy',
  }),
});
/** How full a bulkhead is, or one subject's. The limits are `null` if no declaration is known. */
export type BulkheadInfo = Static<typeof BulkheadInfo>;

export const PermitInfo = Type.Object({
  id: Type.String(),
  replica: Type.String({ description: "The holder's label, or its id if it is no longer live" }),
  acquiredAt: Time,
  leaseExpiresAt: Time,
});
/** A permit that is held. */
export type PermitInfo = Static<typeof PermitInfo>;

export const BulkheadDetail = Type.Object({ ...BulkheadInfo.properties, permits: Type.Array(PermitInfo) });
/** A bulkhead with up to 1,000 of its permits, oldest first. */
export type BulkheadDetail = Static<typeof BulkheadDetail>;

export const BusySubjectsQuery = Strict({ limit: Type.Optional(Count(1, MAX_PAGE_SIZE)) });
/** The most subjects to list: 100 by default, 500 at most. */
export type BusySubjectsQuery = Static<typeof BusySubjectsQuery>;

export const BusySubject = Type.Object({
  subject: Type.String(),
  active: Type.Integer(),
  queued: Type.Integer(),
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
/** A bulkhead's busiest subjects, by permits and waiting calls together. */
export type BusySubjects = Static<typeof BusySubjects>;
