import { type Static, type TObject, Type } from '@sinclair/typebox';
import { checkSubject, validate } from '../../client/core/validate.js';

/** Splits an action's options into its request body, and the one field that HTTP carries in the query. */
export function splitOptions<Body extends TObject>(
  schema: Body,
  field: 'subject' | 'member',
  options: unknown,
): [target: string | undefined, body: Static<Body>] {
  const whole = Type.Object(
    { ...schema.properties, [field]: Type.Optional(Type.Unknown()) },
    { additionalProperties: false },
  );
  const { [field]: target, ...body } = validate(whole, options) as Record<string, unknown>;
  return [target === undefined ? undefined : checkSubject(target, field), body];
}
