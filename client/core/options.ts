import { Type } from '@sinclair/typebox';
import { ConfigError } from './errors.js';
import type { Logger } from './events.js';
import { Duration, Strict, type WhenRedisDown, WhenRedisDownSchema } from './schema.js';
import { checkName, validate } from './validate.js';

/** An ioredis `Redis` or `Cluster`, version 5 or 6. Described by shape, so that either version's types fit. */
export interface IoredisClient {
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

const Method = Type.Function([], Type.Unknown());

const OptionsSchema = Strict({
  redis: Type.Unknown(),
  namespace: Type.Optional(Type.String({ pattern: '^[A-Za-z0-9_.-]{1,64}$' })),
  timeoutMs: Type.Optional(Duration(10, 600_000)),
  whenRedisDown: Type.Optional(WhenRedisDownSchema),
  replica: Type.Optional(Type.String()),
  logger: Type.Optional(Type.Unknown()),
  clock: Type.Optional(Method),
});

export function checkOptions(options: SwitchgearOptions): void {
  validate(OptionsSchema, options);
  const { replica, logger } = options;
  if (replica !== undefined) checkName(replica, 'replica');
  if (logger !== undefined && typeof logger?.warn !== 'function') {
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
