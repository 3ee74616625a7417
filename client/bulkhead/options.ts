import { Type } from '@sinclair/typebox';
import { Count, Duration, Strict, sharedProperties, type WhenRedisDown } from '../core/schema.js';
import { validate } from '../core/validate.js';
import type { Kind } from '../fleet/registration.js';

/** A shorter lease would be lost to an ordinary pause for garbage collection. */
const MIN_LEASE_MS = 100;

const BulkheadOptionsSchema = Strict({
  maxConcurrent: Count(),
  maxQueue: Type.Optional(Count()),
  maxWaitMs: Type.Optional(Duration(0)),
  leaseMs: Type.Optional(Duration(MIN_LEASE_MS)),
  maxHoldMs: Type.Optional(Duration()),
  ...sharedProperties,
});

export interface BulkheadSettings {
  readonly maxConcurrent: number;
  readonly maxQueue: number;
  readonly maxWaitMs: number;
  readonly leaseMs: number;
  readonly maxHoldMs: number;
  readonly shadow: boolean;
  /** `undefined` follows the client. */
  readonly whenRedisDown: WhenRedisDown | undefined;
}

export type BulkheadCounter = 'granted' | 'refused' | 'shadowRefused' | 'leasesLost';

export const bulkheadKind: Kind<BulkheadSettings, BulkheadCounter> = {
  name: 'bulkhead',
  counters: ['granted', 'refused', 'shadowRefused', 'leasesLost'],
  resolve(options: unknown): BulkheadSettings {
    const {
      maxConcurrent,
      maxQueue = 100,
      maxWaitMs = 10_000,
      leaseMs = 10_000,
      maxHoldMs = 600_000,
      shadow = false,
      whenRedisDown,
    } = validate(BulkheadOptionsSchema, options);
    return { maxConcurrent, maxQueue, maxWaitMs, leaseMs, maxHoldMs, shadow, whenRedisDown };
  },
};

/** How many calls may wait. None do when waiting is not allowed, or cannot help. */
export function queueSize({ maxConcurrent, maxQueue, maxWaitMs }: BulkheadSettings): number {
  return maxConcurrent === 0 || maxWaitMs === 0 ? 0 : maxQueue;
}
