import { Type } from '@sinclair/typebox';
import { ConfigError } from '../core/errors.js';
import { Count, Duration, fieldNames, Strict, sharedProperties } from '../core/options.js';
import { validate } from '../core/validate.js';
import type { SharedKind, SharedPolicy, SharedSettings } from '../fleet/shared-policy.js';
import type { BulkheadOptions } from './types.js';

/** A shorter lease would be lost to an ordinary pause for garbage collection. */
const MIN_LEASE_MS = 100;

const BulkheadOptionsSchema = Strict({
  maxConcurrent: Count(),
  maxQueue: Type.Optional(Count()),
  maxWaitMs: Type.Optional(Duration(0)),
  leaseMs: Type.Optional(Duration(MIN_LEASE_MS)),
  maxHoldMs: Type.Optional(Duration()),
  order: Type.Optional(Type.Union([Type.Literal('fifo'), Type.Literal('fair')])),
  adaptive: Type.Optional(Type.Boolean()),
  minConcurrent: Type.Optional(Count(1)),
  isOverload: Type.Optional(Type.Function([Type.Unknown()], Type.Unknown())),
  ...sharedProperties,
});

export interface BulkheadSettings extends SharedSettings {
  readonly maxConcurrent: number;
  readonly maxQueue: number;
  readonly maxWaitMs: number;
  readonly leaseMs: number;
  readonly maxHoldMs: number;
  /** `undefined` is first in, first out. */
  readonly order: 'fifo' | 'fair' | undefined;
  /** These three are absent unless the cap is adaptive. */
  readonly adaptive?: true;
  readonly minConcurrent?: number;
  readonly isOverload?: BulkheadOptions['isOverload'];
  /** How many calls may really wait. None do when waiting is not allowed, or cannot help. */
  readonly queueSize: number;
}

export function queueSizeOf(
  maxConcurrent: number,
  { maxQueue, maxWaitMs }: Pick<BulkheadSettings, 'maxQueue' | 'maxWaitMs'>,
): number {
  return maxConcurrent === 0 || maxWaitMs === 0 ? 0 : maxQueue;
}

function adaptiveSettings(options: BulkheadOptions): Partial<BulkheadSettings> {
  const { adaptive, maxConcurrent, minConcurrent = 1, isOverload } = options;
  if (!adaptive) {
    const stray = (['minConcurrent', 'isOverload'] as const).find((name) => options[name] !== undefined);
    if (stray) throw new ConfigError(stray, 'applies only with adaptive: true');
    return {};
  }
  // A cap of 0 refuses every call, which an operator must be able to ask for by itself.
  if (minConcurrent > maxConcurrent && maxConcurrent > 0) {
    throw new ConfigError('minConcurrent', `must be at most maxConcurrent (${maxConcurrent})`);
  }
  return { adaptive, minConcurrent, isOverload };
}

type BulkheadCounter = 'granted' | 'leasesLost';

export type BulkheadPolicy = SharedPolicy<BulkheadSettings, BulkheadCounter>;

export const bulkheadKind: SharedKind<BulkheadSettings, BulkheadCounter> = {
  name: 'bulkhead',
  admitted: 'granted',
  counters: ['granted', 'refused', 'shadowRefused', 'leasesLost'],
  optionNames: fieldNames(BulkheadOptionsSchema),
  resolve(given: unknown): BulkheadSettings {
    const options = validate(BulkheadOptionsSchema, given) as BulkheadOptions;
    const {
      maxConcurrent,
      maxQueue = 100,
      maxWaitMs = 10_000,
      leaseMs = 10_000,
      maxHoldMs = 600_000,
      order,
      shadow = false,
      whenRedisDown,
    } = options;
    const queueSize = queueSizeOf(maxConcurrent, { maxQueue, maxWaitMs });
    const fixed = { maxConcurrent, maxQueue, maxWaitMs, leaseMs, maxHoldMs, order, queueSize, shadow, whenRedisDown };
    return { ...fixed, ...adaptiveSettings(options) };
  },
};
