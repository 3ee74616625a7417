import { type Static, Type } from '@sinclair/typebox';
import { Count, Duration, Strict } from '../../core/schema.js';
import { LimitsSchema } from '../../limiter/options.js';
import { KindSchema, Options } from './common.js';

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

export const AuditQuery = Strict({ ...paging, kind: Type.Optional(KindSchema), name: Type.Optional(Type.String()) });
/** A page of the audit log. `kind` and `name`, which go together, keep one policy's records. */
export type AuditQuery = Static<typeof AuditQuery>;

export const ChangeBody = Strict({ reason });
/** What every change takes. */
export type ChangeBody = Static<typeof ChangeBody>;

export const TimedBody = Strict({ reason, forMs });
/** A trip, bypass or ban. Without `forMs` it lasts until it is cleared. */
export type TimedBody = Static<typeof TimedBody>;

export const PatchBody = Strict({ options: Options, reason, forMs });
/** Numbers and `shadow`, nested as in the declaration. `null` takes one field out of the patch. */
export type PatchBody = Static<typeof PatchBody>;

export const OverrideBody = Strict({ limits: LimitsSchema, reason, forMs });
/** One subject's own limits, by rule name. It replaces the subject's earlier override. */
export type OverrideBody = Static<typeof OverrideBody>;
