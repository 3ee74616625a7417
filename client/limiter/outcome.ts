import { type PlannedRule, withLimits } from './plan.js';
import type { RuleLimits } from './types.js';

/** The first five are numbered as in lua/limiter/take.lua. */
export const VERDICTS = ['allowed', 'limited', 'too-costly', 'locked', 'banned', 'unavailable'] as const;
export type Verdict = (typeof VERDICTS)[number];

/** A wait that does not end. */
export const NEVER = -1;

export interface RuleOutcome {
  /** As it held for this call, any override included. */
  readonly rule: PlannedRule;
  readonly used: number;
  readonly waitMs: number;
  readonly resetMs: number;
  /** Lets a refund find the charge. */
  readonly mark: number;
}

/** What Redis or the twin answered. */
export interface Outcome {
  readonly verdict: Verdict;
  readonly at: number;
  readonly rules: readonly RuleOutcome[];
  /** The time left of a ban or lockout. */
  readonly blockedMs: number;
  /** What Redis holds for the subject, lapsed parts included. */
  readonly control?: Control | undefined;
}

/** One rule's part in a `settle`. See lua/limiter/settle.lua. */
export interface Receipt {
  readonly change: number;
  readonly at: number;
  readonly used: number;
  readonly resetMs: number;
  readonly windowMs: number;
  readonly mark: number;
}

/** What an operator noted with an override or a ban. Times are Redis's. */
export interface Mandate {
  at: number;
  expiresAt?: number;
  reason?: string;
  by?: string;
}

/** What operators have set on one subject. */
export interface Control {
  override?: Mandate & { limits: Record<string, RuleLimits> };
  ban?: Mandate;
}

export function inForce<Part extends Mandate>(part: Part | undefined, now: number): Part | undefined {
  return part && (part.expiresAt ?? Infinity) > now ? part : undefined;
}

export function underControl(
  rules: readonly PlannedRule[],
  control: Control | undefined,
  now: number,
): readonly PlannedRule[] {
  const limits = inForce(control?.override, now)?.limits;
  if (limits === undefined) return rules;
  return rules.map((rule) =>
    Object.hasOwn(limits, rule.name) ? withLimits(rule, limits[rule.name] as RuleLimits) : rule,
  );
}
