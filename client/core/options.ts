// The client's options, the options that the three shared policies have in common, and the parts of their schemas.

import { type TInteger, type TObject, type TProperties, type TSchema, Type } from '@sinclair/typebox';
import { ConfigError } from './errors.js';
import type { Logger } from './events.js';
import { checkName, hasMethod, MAX_COUNT, MAX_DURATION_MS, MAX_QUOTA, validate } from './validate.js';

/** An object that rejects unknown fields. */
export function Strict<Properties extends TProperties>(properties: Properties): TObject<Properties> {
  return Type.Object(properties, { additionalProperties: false });
}

/** The name of every field of the schemas, at any depth. */
export function fieldNames(...schemas: TSchema[]): string[] {
  const names = schemas.flatMap(({ properties = {}, patternProperties = {}, anyOf = [] }) => [
    ...Object.keys(properties),
    ...fieldNames(...Object.values<TSchema>({ ...properties, ...patternProperties }), ...anyOf),
  ]);
  return [...new Set(names)];
}

export function Count(minimum = 0, maximum = MAX_COUNT): TInteger {
  return Type.Integer({ minimum, maximum });
}

export function Duration(minimum = 1, maximum = MAX_DURATION_MS): TInteger {
  return Type.Integer({ minimum, maximum });
}

export const CallbackSchema = Type.Function([], Type.Unknown());

// Policies' options

/** What a policy does while Redis is down: decide in this process, let everything through, or refuse everything. */
export type WhenRedisDown = 'local' | 'allow' | 'deny';

const WhenRedisDownSchema = Type.Union([Type.Literal('local'), Type.Literal('allow'), Type.Literal('deny')]);

/** The options that breakers, limiters and bulkheads all take. */
export interface SharedOptions {
  /** Decide and count as usual, but let every call through, unless an operator's trip or ban refuses it. */
  shadow?: boolean | undefined;
  /** Overrides the client's setting for this policy. */
  whenRedisDown?: WhenRedisDown | undefined;
}

export const sharedProperties = {
  shadow: Type.Optional(Type.Boolean()),
  whenRedisDown: Type.Optional(WhenRedisDownSchema),
};

/** TypeBox's default pattern for keys passes over any that holds a line break, leaving its value unchecked. */
export const RuleName = Type.String({ pattern: '^[\\s\\S]*$' });

/** The numbers of a limiter's rule that a customer's plan or an operator's override may replace. */
export const limitProperties = {
  limit: Type.Optional(Count()),
  windowMs: Type.Optional(Duration()),
  burst: Type.Optional(Count()),
};

/** An override's numbers by rule name. Only a calendar quota takes a limit above `MAX_COUNT`, which is checked later. */
export const LimitsSchema = Type.Record(
  RuleName,
  Strict({ ...limitProperties, limit: Type.Optional(Count(0, MAX_QUOTA)) }),
);

// The client's options

/** An ioredis `Redis` or `Cluster`, version 5 or 6. Described by shape, so that either version's types fit. */
interface IoredisClient {
  readonly isCluster: boolean;
  duplicate(): unknown;
}

/** Options of `createSwitchgear`. */
export interface SwitchgearOptions {
  /**
   * A `redis://`, `rediss://`, `redis+cluster://` or `redis+sentinel://` URL; an ioredis client, whose settings are
   * copied; or `'memory'`, for tests and local work.
   */
  redis: string | IoredisClient;
  /** The prefix of every key and channel. Default `'sg'`. */
  namespace?: string | undefined;
  /** How long Redis may stay silent before it counts as down. Default 200. */
  timeoutMs?: number | undefined;
  /** Default `'local'`. Each policy can override it. */
  whenRedisDown?: WhenRedisDown | undefined;
  /** The label operators see. Default: host name and process id. */
  replica?: string | undefined;
  logger?: Logger | undefined;
  /** For tests: milliseconds that decisions use in place of Redis's clock. */
  clock?: (() => number) | undefined;
}

const OptionsSchema = Strict({
  redis: Type.Unknown(),
  namespace: Type.Optional(Type.String({ pattern: '^[A-Za-z0-9_.-]{1,64}$' })),
  timeoutMs: Type.Optional(Duration(10, 600_000)),
  whenRedisDown: Type.Optional(WhenRedisDownSchema),
  replica: Type.Optional(Type.String()),
  logger: Type.Optional(Type.Unknown()),
  clock: Type.Optional(CallbackSchema),
});

export function checkOptions(options: SwitchgearOptions): void {
  validate(OptionsSchema, options);
  const { replica, logger } = options;
  if (replica !== undefined) checkName(replica, 'replica');
  if (logger !== undefined && !hasMethod(logger, 'warn')) {
    throw new ConfigError('logger', 'must have debug, info, warn and error methods, as pino does');
  }
}

/** Stored times have 48 bits. */
const MAX_TIME_MS = 2 ** 46;

/** Reads an injected clock in whole milliseconds. It is read once here, so that a broken one fails early. */
export function checkedClock(clock: () => number): () => number {
  const read = (): number => {
    const now = clock();
    if (typeof now === 'number' && now >= 0 && now < MAX_TIME_MS) return Math.floor(now);
    throw new ConfigError('clock', 'must return milliseconds since the epoch');
  };
  read();
  return read;
}
