// The lockouts of one subject or member, in memory. It mirrors lua/limiter/lock.lua.
import type { Lockout } from '../request.js';
import type { RuleSet } from '../rules.js';
import type { Cell } from './meters.js';

export interface StoredLockout extends Lockout {
  /** By rule: the units that the take which started it lacked, less what has been refunded since. */
  readonly shortfalls?: readonly number[] | undefined;
}

type LockoutCell = Cell<StoredLockout>;

const lengthMs = ({ blockMs, maxBlockMs }: RuleSet, count: number): number =>
  Math.min(blockMs * 2 ** (count - 1), maxBlockMs);

function remembered({ state }: LockoutCell, ruleSet: RuleSet, now: number): StoredLockout | undefined {
  const memoryMs = ruleSet.doublesLockouts ? ruleSet.maxBlockMs : 0;
  return state && state.count > 0 && now < state.until + memoryMs ? state : undefined;
}

/** The time left, or 0. A lockout that is far too long starts again: the clock stepped back, or its length was lowered. */
export function lockedMs(cell: LockoutCell, ruleSet: RuleSet, peek: boolean, now: number): number {
  const lockout = remembered(cell, ruleSet, now);
  if (lockout === undefined) return 0;
  const fullMs = lengthMs(ruleSet, lockout.count);
  if (lockout.until - now <= 2 * fullMs) return Math.max(lockout.until - now, 0);
  if (!peek) cell.save({ ...lockout, until: now + fullMs });
  return fullMs;
}

/** Starts the next lockout, and gives its length. */
export function startLockout(cell: LockoutCell, ruleSet: RuleSet, shortfalls: number[], now: number): number {
  const count = (remembered(cell, ruleSet, now)?.count ?? 0) + 1;
  cell.save({ until: now + lengthMs(ruleSet, count), count, shortfalls });
  return lengthMs(ruleSet, count);
}

/** Takes back a lockout that would not have started without the refunded units. `refunds` is by rule. */
export function refundLockout(
  cell: LockoutCell,
  ruleSet: RuleSet,
  refunds: readonly number[],
  chargedAt: number,
  now: number,
): void {
  const lockout = remembered(cell, ruleSet, now);
  if (lockout?.shortfalls === undefined || chargedAt >= lockout.until) return;
  const shortfalls = lockout.shortfalls.map((units, index) => Math.max(0, units - (refunds[index] ?? 0)));
  if (shortfalls.some((units) => units > 0)) cell.save({ ...lockout, shortfalls });
  else cell.save({ until: Math.min(lockout.until, now), count: lockout.count - 1 });
}
