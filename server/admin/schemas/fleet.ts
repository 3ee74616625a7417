// Replicas, the audit log and events.
import { type Static, Type } from '@sinclair/typebox';
import type { BreakerState } from '../../../client/core/events.js';
import { Strict } from '../../../client/core/options.js';
import { KindSchema, Nullable, OneOf, Options, PageQuery, Time } from './common.js';

const PolicyRef = Type.Object({ kind: KindSchema, name: Type.String() });

export const ReplicaInfo = Type.Object({
  id: Type.String(),
  label: Type.String(),
  startedAt: Time,
  lastSeenAt: Time,
  revision: Type.Integer({ description: 'The patch revision it runs' }),
  policies: Type.Integer(),
  ignoredPatches: Type.Array(PolicyRef, { description: 'Policies whose patch does not fit its declaration' }),
  configProblem: Type.Optional(
    Type.String({ description: 'Why it could not load its new policies, such as a bad file' }),
  ),
  differences: Type.Array(PolicyRef, {
    description: 'Policies that another replica declares differently; 100 at most',
  }),
});
/** A live replica. */
export type ReplicaInfo = Static<typeof ReplicaInfo>;

export const VanishedReplica = Type.Object({
  ...Type.Pick(ReplicaInfo, ['id', 'label', 'startedAt', 'lastSeenAt']).properties,
  declared: Type.Union([Type.Array(PolicyRef), Type.Null()], {
    description: 'Its policies. null if they are not known, so that it may have declared any',
  }),
});
/** A replica whose heartbeat lapsed in the last 10 minutes. It has died, or it still runs and cannot reach Redis. */
export type VanishedReplica = Static<typeof VanishedReplica>;

export const ReplicaList = Type.Object({
  items: Type.Array(ReplicaInfo),
  nextCursor: Type.Null(),
  revision: Type.Integer({ description: 'The newest patch revision' }),
  vanished: Type.Array(VanishedReplica, { description: 'Most recently seen first' }),
  dataId: Type.String({ description: 'Changes when Redis loses data' }),
  dataLostAt: Type.Union([Time, Type.Null()], {
    description: "When Redis was last found empty, or without some of the operators' changes",
  }),
  restoredFrom: Type.Union([Time, Type.Null()], {
    description: 'If an export from before that loss has been imported since: when the export was made',
  }),
  now: Time,
});
/** Every live replica, by label. */
export type ReplicaList = Static<typeof ReplicaList>;

export const AuditQuery = Strict({
  ...PageQuery.properties,
  kind: Type.Optional(KindSchema),
  name: Type.Optional(Type.String()),
  subject: Type.Optional(Type.String()),
  actor: Type.Optional(Type.String()),
  partial: Type.Optional(Type.Boolean({ description: 'name, subject and actor match any part, in either case' })),
});
/**
 * A page of the audit log. `kind` and `name`, which go together, keep one policy's records. The filters match exactly,
 * unless `partial`.
 */
export type AuditQuery = Static<typeof AuditQuery>;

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
    'assign-plan',
    'clear-plan',
    'clear-usage',
    'revoke',
    'import',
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
/** Who changed what, and why. If nobody records how it ended, `pending` becomes `unknown` after a minute. */
export type AuditRecord = Static<typeof AuditRecord>;

/** Something that happened in the fleet. Over SSE, `type` is also the event's name. Delivery is best effort. */
export type AdminEvent = { now: number } & (
  | { type: 'stateChange'; name: string; subject: string | null; from: BreakerState; to: BreakerState; cause: string }
  | { type: 'audit'; record: AuditRecord }
  /** A patch changed; or replicas came, went or declared more. */
  | { type: 'config' | 'fleet' }
  /** Redis went down. */
  | { type: 'degraded'; reason: string }
  /** Redis is back, or the stream has begun, so anything may have been missed. */
  | { type: 'ready' }
);
