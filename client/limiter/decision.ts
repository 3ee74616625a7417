import { type Ask, costAt } from './ask.js';
import { NEVER, type Outcome, type RuleOutcome, type Verdict } from './outcome.js';
import type { Decision, RefusalReason, RuleDecision } from './types.js';

const REASONS: Record<Verdict, RefusalReason | null> = {
  allowed: null,
  limited: 'limit',
  'too-costly': 'cost',
  locked: 'blocked',
  banned: 'blocked',
  unavailable: 'store-unavailable',
};

const endless = (ms: number): number => (ms === NEVER ? Infinity : ms);

function describeRule({ rule, used, waitMs, resetMs }: RuleOutcome): RuleDecision {
  const { capacity, limit, windowMs } = rule;
  return {
    limit: capacity,
    remaining: Math.max(0, capacity - used),
    retryAfterMs: waitMs === NEVER ? null : waitMs,
    resetAfterMs: resetMs,
    windowMs: capacity === limit || capacity === 0 ? windowMs : Math.ceil((capacity * windowMs) / limit),
  };
}

/** The rule with the longest wait; failing that, the one with room for the fewest calls like this one. */
function tightestOf({ rules }: Outcome, ask: Ask): RuleOutcome {
  let tightest = rules[0] as RuleOutcome;
  if (rules.length === 1) return tightest;
  let fewest = Infinity;
  for (const [index, next] of rules.entries()) {
    const calls = Math.max(0, next.rule.capacity - next.used) / Math.max(1, costAt(ask.costs, index));
    if ((endless(next.waitMs) - endless(tightest.waitMs) || fewest - calls || next.resetMs - tightest.resetMs) > 0) {
      [tightest, fewest] = [next, calls];
    }
  }
  return tightest;
}

export function toDecision(outcome: Outcome, ask: Ask, degraded: boolean): Decision {
  const rules: Record<string, RuleDecision> = {};
  for (const each of outcome.rules) rules[each.rule.name] = describeRule(each);
  const { rule, waitMs } = tightestOf(outcome, ask);
  const { limit, remaining, resetAfterMs } = rules[rule.name] as RuleDecision;
  const { verdict, blockedMs } = outcome;
  const retryAfterMs = Math.max(endless(waitMs), endless(blockedMs));
  return {
    allowed: verdict === 'allowed',
    limit,
    remaining: blockedMs === 0 ? remaining : 0,
    retryAfterMs: retryAfterMs === Infinity || verdict === 'unavailable' ? null : retryAfterMs,
    resetAfterMs: Math.max(resetAfterMs, blockedMs),
    rule: rule.name,
    rules,
    reason: REASONS[verdict],
    degraded,
  };
}
