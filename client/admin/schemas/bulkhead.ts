import { type Static, Type } from '@sinclair/typebox';
import { Nullable, Time } from './common.js';
import { policyProperties } from './policy.js';

export const BulkheadInfo = Type.Object({
  ...policyProperties,
  subject: Nullable(Type.String()),
  active: Type.Integer(),
  queued: Type.Integer(),
  maxConcurrent: Nullable(Type.Integer()),
  maxQueue: Nullable(Type.Integer()),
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
