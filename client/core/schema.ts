import { type TInteger, type TObject, type TProperties, Type } from '@sinclair/typebox';
import { MAX_COUNT, MAX_DURATION_MS } from './validate.js';

/** An object that rejects unknown fields. */
export function Strict<Properties extends TProperties>(properties: Properties): TObject<Properties> {
  return Type.Object(properties, { additionalProperties: false });
}

export function Count(minimum = 0, maximum = MAX_COUNT): TInteger {
  return Type.Integer({ minimum, maximum });
}

export function Duration(minimum = 1, maximum = MAX_DURATION_MS): TInteger {
  return Type.Integer({ minimum, maximum });
}

/** What a policy does while Redis is down: decide in this process, let everything through, or refuse everything. */
export type WhenRedisDown = 'local' | 'allow' | 'deny';

export const WhenRedisDownSchema = Type.Union([Type.Literal('local'), Type.Literal('allow'), Type.Literal('deny')]);

/** The options that breakers, limiters and bulkheads all take. */
export interface SharedOptions {
  /** Decide and count as usual, but let every call through, except against an operator's hold or ban. */
  shadow?: boolean | undefined;
  /** Overrides the client's setting for this policy. */
  whenRedisDown?: WhenRedisDown | undefined;
}

export const sharedProperties = {
  shadow: Type.Optional(Type.Boolean()),
  whenRedisDown: Type.Optional(WhenRedisDownSchema),
};
