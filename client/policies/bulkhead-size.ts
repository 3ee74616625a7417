// Works out a bulkhead's `maxConcurrent` from a dependency's traffic.
import { Type } from '@sinclair/typebox';
import { Strict } from '../core/options.js';
import { MAX_COUNT, MAX_DURATION_MS, validate } from '../core/validate.js';

/** Options for `bulkheadSize`. */
export interface BulkheadSizeOptions {
  /** Calls a second at peak, across everything that shares the limit. */
  rps: number;
  /** The dependency's 99th percentile latency when it is healthy. */
  p99Ms: number;
  /** Room for bursts, as a multiple. Default 2. */
  margin?: number | undefined;
}

const BulkheadSizeSchema = Strict({
  rps: Type.Number({ exclusiveMinimum: 0, maximum: MAX_COUNT }),
  p99Ms: Type.Number({ exclusiveMinimum: 0, maximum: MAX_DURATION_MS }),
  margin: Type.Optional(Type.Number({ minimum: 1, maximum: 1000 })),
});

/** A `maxConcurrent` by Little's law: rate times latency times a margin, rounded up. */
export function bulkheadSize(options: BulkheadSizeOptions): number {
  const { rps, p99Ms, margin = 2 } = validate(BulkheadSizeSchema, options);
  // Floating point can give slightly more than a whole number, which must not round up to the next.
  return Math.ceil(Number(((rps * p99Ms * margin) / 1000).toPrecision(15)));
}
