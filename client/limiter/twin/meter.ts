import type { Receipt } from '../outcome.js';
import type { PlannedRule } from '../plan.js';

/** One rule's state for one subject as of one moment: the twin of an algorithm in lua/limiter. See algorithms.lua. */
export interface Meter {
  readonly used: number;
  readonly mark: number;
  readonly rebased: boolean;
  waitMs(excess: number): number;
  resetMs(): number;
  charge(cost: number): void;
  refund(amount: number, receipt: Receipt): void;
}

/** Where a meter keeps its state between calls. `weight` is roughly its size, in small objects. */
export interface Cell<State> {
  readonly state: State | undefined;
  save(state: State, weight?: number): void;
}

let lastMark = 0;

/** Negative, so that no receipt from Redis ever matches one. */
export const newMark = (): number => --lastMark;

export const steppedFarBack = (stamp: number, rule: PlannedRule, now: number): boolean => stamp > now + rule.windowMs;
