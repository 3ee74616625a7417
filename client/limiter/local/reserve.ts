import { costAt, type TakeRequest, type TakeResult } from '../request.js';
import type { BucketMeter } from './token-bucket.js';

/** Prepares the buckets to be charged. See lua/limiter/reserve.lua. */
export function reserve(
  request: TakeRequest,
  buckets: BucketMeter[],
  waits: number[],
): Pick<TakeResult, 'replacedIds' | 'paddings'> | undefined {
  const { costs, maxDelayMs = 0 } = request;
  const delayMs = Math.max(...waits);
  const fits = (bucket: BucketMeter, index: number): boolean =>
    costAt(costs, index) === 0 || bucket.canReserve(costAt(costs, index), delayMs);
  if (delayMs > maxDelayMs || !buckets.every(fits)) return undefined;
  const replacedIds = buckets.map(({ chargeId }) => chargeId);
  const paddings = buckets.map((bucket, index) => (costAt(costs, index) > 0 ? bucket.reserve(delayMs) : 0));
  return { replacedIds, paddings };
}
