import { type Static, Type } from '@sinclair/typebox';
import { Count, Duration, LimitsSchema, Strict } from '../../../client/core/options.js';
import { KindSchema, OneOf, Options, Time } from './common.js';

export const DEFAULT_PAGE_SIZE = 100;
export const MAX_PAGE_SIZE = 500;

const reason = Type.Optional(Type.String({ maxLength: 1000, description: 'Kept in the audit log' }));
const forMs = Type.Optional(Duration());
const paging = {
  cursor: Type.Optional(Type.String({ maxLength: 8192 })),
  limit: Type.Optional(Count(1, MAX_PAGE_SIZE)),
};

export const PageQuery = Strict(paging);
/** Where a page starts, and its most items: 100 by default, 500 at most. */
export type PageQuery = Static<typeof PageQuery>;

export const ListQuery = Strict({ ...paging, prefix: Type.Optional(Type.String({ maxLength: 256 })) });
/** A page of policies, or of those whose names start with `prefix`. */
export type ListQuery = Static<typeof ListQuery>;

export const AuditQuery = Strict({
  ...paging,
  kind: Type.Optional(KindSchema),
  name: Type.Optional(Type.String()),
  subject: Type.Optional(Type.String()),
  actor: Type.Optional(Type.String()),
});
/** A page of the audit log. `kind` and `name`, which go together, keep one policy's records. The filters match exactly. */
export type AuditQuery = Static<typeof AuditQuery>;

export const ChangeBody = Strict({ reason });
/** What every change takes. */
export type ChangeBody = Static<typeof ChangeBody>;

export const TimedBody = Strict({ reason, forMs });
/** A trip, bypass or ban. Without `forMs` it lasts until it is cleared. */
export type TimedBody = Static<typeof TimedBody>;

const breakerCommand = {
  allSubjects: Type.Optional(
    Type.Boolean({
      description: 'Makes a reset close every subject and clear its hold. A hold always covers subjects',
    }),
  ),
  expectedHold: Type.Optional(
    Type.Union([Type.Null(), Type.Object({ type: OneOf('trip', 'bypass'), since: Time })], {
      description:
        'The hold that this change replaces, or null for none. If another is in force, the answer is CONFLICT',
    }),
  ),
};

export const HoldBody = Strict({ reason, forMs, ...breakerCommand });
/** A trip or bypass. Without `forMs` it lasts until it is reset. */
export type HoldBody = Static<typeof HoldBody>;

export const ResetBody = Strict({ reason, ...breakerCommand });
/** A reset of a circuit, or of all of a breaker's subjects. */
export type ResetBody = Static<typeof ResetBody>;

export const PatchBody = Strict({ options: Options, reason, forMs });
/** Numbers and `shadow`, nested as in the declaration. `null` takes one field out of the patch. */
export type PatchBody = Static<typeof PatchBody>;

export const OverrideBody = Strict({ limits: LimitsSchema, reason, forMs });
/** One subject's own limits, by rule name. It replaces the subject's earlier override. */
export type OverrideBody = Static<typeof OverrideBody>;
