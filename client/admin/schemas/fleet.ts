import { type Static, Type } from '@sinclair/typebox';
import type { BreakerState } from '../../core/events.js';
import { KindSchema, Nullable, OneOf, Options, Time } from './common.js';

const PolicyRef = Type.Object({ kind: KindSchema, name: Type.String() });

export const ReplicaInfo = Type.Object({
  id: Type.String(),
  label: Type.String(),
  startedAt: Time,
  lastSeenAt: Time,
  revision: Type.Integer({ description: 'The patch revision it runs' }),
  policies: Type.Integer(),
  ignoredPatches: Type.Array(PolicyRef, { description: 'Policies whose patch does not fit its declaration' }),
  differences: Type.Array(PolicyRef, {
    description: 'Policies that another replica declares differently; 100 at most',
  }),
});
/** A live replica. */
export type ReplicaInfo = Static<typeof ReplicaInfo>;

export const ReplicaList = Type.Object({
  items: Type.Array(ReplicaInfo),
  nextCursor: Type.Null(),
  revision: Type.Integer({ description: 'The newest patch revision' }),
  now: Time,
});
/** Every live replica, by label. */
export type ReplicaList = Static<typeof ReplicaList>;

export const AuditRecord = Type.Object({
  id: Type.Integer(),
  at: Time,
  actor: Type.String(),
  action: OneOf(
    'trip',
    'bypass',
    'reset',
    'patch',
    'clear-patch',
    'override',
    'clear-override',
    'ban',
    'clear-ban',
    'clear-usage',
    'revoke',
  ),
  kind: KindSchema,
  name: Type.String(),
  subject: Nullable(Type.String()),
  reason: Nullable(Type.String()),
  request: Options,
  before: Nullable(Options),
  after: Nullable(Options),
  outcome: OneOf('applied', 'failed', 'unknown', 'pending'),
  error: Nullable(Type.String()),
});
/** Who changed what, and why. It stays `pending` if whoever made the change could not record how it ended. */
export type AuditRecord = Static<typeof AuditRecord>;

/** Something that happened in the fleet. Over SSE, `type` is also the event's name. Delivery is best effort. */
export type AdminEvent = { now: number } & (
  | { type: 'stateChange'; name: string; subject: string | null; from: BreakerState; to: BreakerState; cause: string }
  | { type: 'audit'; record: AuditRecord }
  /** A patch changed; or replicas came, went or declared more. */
  | { type: 'config' | 'fleet' }
  /** Redis went down; or it is back, or the stream has begun, so that anything may have been missed. */
  | { type: 'degraded' | 'ready' }
);
