// The export file, and what an import answers.
import { type Static, Type } from '@sinclair/typebox';
import { Count, LimitsSchema, Strict } from '../../../client/core/options.js';
import { ChangeBody, KindSchema, Nullable, OneOf, Time } from './common.js';

/** Redis's JSON keeps 14 digits. */
const Moment = Count(0, 1e14 - 1);

export const ExportEntry = Strict({
  type: OneOf('trip', 'bypass', 'patch', 'override', 'ban', 'assignment'),
  kind: KindSchema,
  name: Type.String(),
  subject: Type.Optional(
    Type.String({ description: "Of an override, a ban or an assignment, or of one subject's hold" }),
  ),
  allSubjects: Type.Optional(Type.Boolean({ description: 'Of a hold on the subjects of a breaker alone' })),
  path: Type.Optional(
    Type.Array(Type.String(), { minItems: 1, description: 'Of a patch: its option, such as ["rules","day","limit"]' }),
  ),
  value: Type.Optional(Type.Union([Type.Number({ minimum: 0 }), Type.Boolean()], { description: 'Of a patch' })),
  limits: Type.Optional(LimitsSchema),
  plan: Type.Optional(Type.String({ description: 'Of an assignment' })),
  by: Nullable(Type.String()),
  reason: Nullable(Type.String({ maxLength: 1000 })),
  at: Moment,
  expiresAt: Nullable(Moment),
});
/** One hold, patched option, override, ban or assignment. A hold with no `subject` or `allSubjects` is on the whole breaker. */
export type ExportEntry = Static<typeof ExportEntry>;

export const ExportDocument = Strict({
  version: Type.Literal(1),
  exportedAt: Type.Optional(Time),
  entries: Type.Array(ExportEntry),
});
/** Everything that operators have set. It is the answer of `GET /v1/export`, and the body of `POST /v1/import`. */
export type ExportDocument = Static<typeof ExportDocument>;

export const ImportOptions = Strict({
  ...ChangeBody.properties,
  dryRun: Type.Optional(Type.Boolean({ description: 'Change nothing, and answer what an import would do' })),
  replace: Type.Optional(Type.Boolean({ description: 'Also replace what is newer than its entry' })),
  previewedAt: Type.Optional(
    Type.Integer({ minimum: 0, description: "A dry run's `now`. What was set since is kept, even under `replace`" }),
  ),
});
/** Over HTTP these go in the query, so that the body is the export as it was saved. */
export type ImportOptions = Static<typeof ImportOptions>;

export const ImportedEntry = Type.Object({
  entry: ExportEntry,
  outcome: OneOf('restored', 'replaced', 'kept', 'unchanged', 'ended'),
  replaced: Nullable(ExportEntry),
  kept: Nullable(ExportEntry),
  warning: Nullable(Type.String({ description: 'Why replicas will not follow it, if that is known' })),
});
/** What an import did with one entry. A different entry that stood in its place was either `replaced` or `kept`. */
export type ImportedEntry = Static<typeof ImportedEntry>;

export const ImportResult = Type.Object({
  dryRun: Type.Boolean(),
  exportedAt: Nullable(Time),
  counts: Type.Object({
    restored: Type.Integer(),
    replaced: Type.Integer(),
    kept: Type.Integer({ description: 'Skipped, because something newer is in force' }),
    unchanged: Type.Integer(),
    ended: Type.Integer({ description: 'Skipped, because their end time has passed' }),
  }),
  items: Type.Array(ImportedEntry, { description: "In the document's order" }),
  now: Time,
});
/** What an import did, or under `dryRun` what it would do. */
export type ImportResult = Static<typeof ImportResult>;
