import { type Static, type TNull, type TSchema, type TUnion, type TUnsafe, Type } from '@sinclair/typebox';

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
