// A patch is an operator's live change to a policy's options. This is its stored form, and how it is applied.
import { Type } from '@sinclair/typebox';
import { Check } from '@sinclair/typebox/value';

/** One option an operator has changed. Each has its own expiry, so that the end of one change never ends another. */
export interface PatchField {
  /** Where the option is in a declaration: `['rules', 'day', 'limit']`. */
  path: string[];
  value: number | boolean;
  /** In Redis time; `null` for never. */
  expiresAt: number | null;
}

/** A policy's live patch, as stored. Writers may add fields of their own to either level. */
export interface Patch<Field extends PatchField = PatchField> {
  fields: Field[];
}

const PatchSchema = Type.Object({
  fields: Type.Array(
    Type.Object({
      path: Type.Array(Type.String()),
      value: Type.Union([Type.Number(), Type.Boolean()]),
      expiresAt: Type.Union([Type.Number(), Type.Null()]),
    }),
  ),
});

/** Gives `undefined` for text that is no patch. */
export function parsePatch<Field extends PatchField>(text: string): Patch<Field> | undefined {
  try {
    const patch: Patch<Field> = JSON.parse(text);
    return Check(PatchSchema, patch) ? patch : undefined;
  } catch {
    return undefined;
  }
}

export function fieldsInForce<Field extends PatchField>(patch: Patch<Field> | undefined, now: number): Field[] {
  return patch?.fields.filter(({ expiresAt }) => expiresAt === null || expiresAt > now) ?? [];
}

/** A copy of `options` with the fields set. Whether the result makes sense is for the policy's schema to say. */
export function applyFields(options: object, fields: readonly PatchField[]): object {
  return fields.reduce((patched, { path, value }) => withValue(patched, path, value) as object, options);
}

function withValue(target: unknown, [step, ...rest]: readonly string[], value: unknown): unknown {
  if (step === undefined) return value;
  const fields = Object(target) as Record<string, unknown>;
  return { ...fields, [step]: withValue(Object.hasOwn(fields, step) ? fields[step] : undefined, rest, value) };
}
