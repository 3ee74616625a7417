// A token bucket's arithmetic, as in lua/limiter/bucket-math.lua.
import { MAX_DURATION_MS } from '../core/validate.js';
import type { ResolvedRule } from './rules.js';

export const MAX_REFILL_MS = 2 * MAX_DURATION_MS;

/** Quotient and remainder of (a * b + c) / d, for a sum that is not negative. */
export function muldiv(a: number, b: number, c: number, d: number): [number, number] {
  const sum = BigInt(a) * BigInt(b) + BigInt(c);
  return [Number(sum / BigInt(d)), Number(sum % BigInt(d))];
}

/** The time from a bucket's last refill until `tokens` have flowed back. */
export function refillMs(
  { windowMs, limit }: Pick<ResolvedRule, 'windowMs' | 'limit'>,
  tokens: number,
  credit: number,
): number {
  const rounding = limit - 1 - credit;
  const sum = windowMs * tokens + rounding;
  // Below 2^52 a double is exact, and far quicker than a BigInt.
  const ms = sum < 2 ** 52 ? Math.floor(sum / limit) : muldiv(windowMs, tokens, rounding, limit)[0];
  return Math.min(ms, MAX_REFILL_MS);
}
