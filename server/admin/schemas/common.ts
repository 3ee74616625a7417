// The parts that other schemas are made of, and the requests and responses that every kind of policy has.
import { type Static, type TNull, type TSchema, type TUnion, type TUnsafe, Type } from '@sinclair/typebox';
import { Count, Duration, Strict } from '../../../client/core/options.js';

export function Nullable<Schema extends TSchema>(schema: Schema): TUnion<[Schema, TNull]> {
  return Type.Union([schema, Type.Null()]);
}

export function OneOf<const Value extends string>(...values: Value[]): TUnsafe<Value> {
  return Type.Unsafe<Value>(Type.Union(values.map((value) => Type.Literal(value))));
}

export const Time = Type.Integer({ description: "Milliseconds since the epoch, on Redis's clock" });

export const Options = Type.Unsafe<Record<string, unknown>>(Type.Object({}, { additionalProperties: true }));

export const KindSchema = OneOf('breaker', 'limiter', 'bulkhead');

/** Who set something, when and why, and when it lapses (`null` for never). */
export const provenance = {
  by: Nullable(Type.String()),
  reason: Nullable(Type.String()),
  at: Time,
  expiresAt: Nullable(Time),
};

/** One page of a list. Pass `nextCursor` back as `cursor` until it is `null`; a page before that may be short. */
export interface Page<Item> {
  items: Item[];
  nextCursor: string | null;
  now: number;
}

export function PageOf<Item extends TSchema>(item: Item): TUnsafe<Page<Static<Item>>> {
  return Type.Unsafe(Type.Object({ items: Type.Array(item), nextCursor: Nullable(Type.String()), now: Time }));
}

export const ErrorBody = Type.Object({
  error: Type.Object({
    code: Type.String({
      description:
        'INVALID_CONFIG, BAD_REQUEST, UNAUTHORIZED, FORBIDDEN, NOT_FOUND, CONFLICT, PAYLOAD_TOO_LARGE, ' +
        'STORE_UNAVAILABLE, OUTCOME_UNKNOWN, OVERLOADED or INTERNAL',
    }),
    message: Type.String(),
    field: Type.Optional(Type.String({ description: 'With INVALID_CONFIG: the field at fault' })),
    suggestions: Type.Optional(Type.Array(Type.String(), { description: 'With NOT_FOUND: close names' })),
  }),
});
/** The body of every response that is not 2xx. */
export type ErrorBody = Static<typeof ErrorBody>;

export const Identity = Type.Object({
  name: Type.String(),
  role: OneOf('viewer', 'operator'),
  namespace: Type.String(),
  tokenProblems: Type.Array(Type.String(), {
    description: "The lines of this server's tokens file that it skips, and why",
  }),
});
/** `GET /v1/whoami`: the token's name and role, and the namespace the server looks after. */
export type Identity = Static<typeof Identity>;

export const DEFAULT_PAGE_SIZE = 100;
export const MAX_PAGE_SIZE = 500;

const paging = {
  cursor: Type.Optional(Type.String({ maxLength: 8192 })),
  limit: Type.Optional(Count(1, MAX_PAGE_SIZE)),
};

export const NoFields = Strict({});

export const PageQuery = Strict(paging);
/** Where a page starts, and its most items: 100 by default, 500 at most. */
export type PageQuery = Static<typeof PageQuery>;

export const ListQuery = Strict({ ...paging, prefix: Type.Optional(Type.String({ maxLength: 256 })) });
/** A page of policies or subjects, or of those whose names start with `prefix`. */
export type ListQuery = Static<typeof ListQuery>;

export const TrafficQuery = Strict({ trafficMs: Type.Optional(Duration(1, 24 * 3_600_000)) });
/** Asks for a policy's `traffic` over this much of the past: 24 hours at most. */
export type TrafficQuery = Static<typeof TrafficQuery>;

export const Traffic = Type.Object({
  from: Time,
  to: Time,
  stepMs: Type.Integer({ description: '5 seconds for up to 15 minutes of traffic, and a minute for more' }),
  steps: Type.Array(Type.Object({ at: Time, counts: Type.Record(Type.String(), Type.Integer()) }), {
    description: 'Oldest first. A step with no calls is left out, and so is a count of 0',
  }),
});
/** The fleet's calls over time, of all subjects together. The last step may be in progress. */
export type Traffic = Static<typeof Traffic>;

export const ChangeBody = Strict({
  reason: Type.Optional(Type.String({ maxLength: 1000, description: 'Kept in the audit log' })),
});
/** What every change takes. */
export type ChangeBody = Static<typeof ChangeBody>;

export const TimedBody = Strict({ ...ChangeBody.properties, forMs: Type.Optional(Duration()) });
/** A trip, bypass or ban. Without `forMs` it lasts until it is cleared. */
export type TimedBody = Static<typeof TimedBody>;

export const PatchBody = Strict({ options: Options, ...TimedBody.properties });
/** Numbers and `shadow`, nested as in the declaration. `null` takes one field out of the patch. */
export type PatchBody = Static<typeof PatchBody>;

export const Declaration = Type.Object({
  options: Options,
  replicas: Type.Array(Type.String(), { description: 'Labels of the live replicas that declare it' }),
  patchIgnored: Type.Boolean({ description: 'The patch does not fit, so these replicas run without it' }),
  patchProblem: Type.Optional(Type.String({ description: 'With patchIgnored: why the patch does not fit' })),
});
/** One distinct way in which a policy is declared. */
export type Declaration = Static<typeof Declaration>;

export const PatchedField = Type.Object({
  field: Type.String({ description: 'A dotted path, such as trip.consecutiveFailures' }),
  value: Type.Union([Type.Number(), Type.Boolean()]),
  ...provenance,
});
/** One option that an operator has changed. */
export type PatchedField = Static<typeof PatchedField>;

export const LivePatch = Type.Object({ options: Options, fields: Type.Array(PatchedField) });
/** An operator's changes: nested in `options`, and one by one in `fields`. */
export type LivePatch = Static<typeof LivePatch>;

export const PolicyInfo = Type.Object({
  name: Type.String(),
  options: Nullable(Options),
  declarations: Type.Array(Declaration, { description: 'Commonest first; the last known if no replica is live' }),
  replicas: Type.Integer({ description: 'How many live replicas declare it' }),
  patch: Nullable(LivePatch),
  counters: Type.Record(Type.String(), Type.Integer(), { description: "The fleet's running totals" }),
  traffic: Type.Optional(Traffic),
  now: Time,
});
/** What is known of any policy. `options` is the commonest declaration, with defaults and the patch applied. */
export type PolicyInfo = Static<typeof PolicyInfo>;

export const PipelineInfo = Type.Pick(PolicyInfo, ['name', 'replicas', 'counters', 'now']);
/** A named pipeline, whose counters are `retries`, `timeouts`, `fallbacks` and `sheds`. */
export type PipelineInfo = Static<typeof PipelineInfo>;
