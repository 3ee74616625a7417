import type { WhenRedisDown } from '../core/schema.js';
import type { Registration } from '../fleet/registration.js';
import { type Ask, costAt } from './ask.js';
import { inForce, NEVER, type Outcome, type Receipt, underControl, type Verdict } from './outcome.js';
import { type Plan, type PlannedRule, withLimits } from './plan.js';
import { Seen } from './seen.js';
import { LimiterTwin } from './twin/twin.js';

type Sharer = Pick<Registration, 'share' | 'replicas'>;

/** Decides without Redis, for every limiter of a client. */
export class LocalLimits {
  readonly seen = new Seen();
  readonly #twin = new LimiterTwin();

  take(ask: Ask, mode: WhenRedisDown, sharer: Sharer, now: number): Outcome {
    const control = this.seen.control(ask.stem);
    const rules = underControl(ask.plan.rules, control, now);
    const ban = inForce(control?.ban, now);
    if (ban) return this.#twin.take(ask, rules, ban, now);

    const tooCostly = rules.some(({ capacity }, index) => costAt(ask.costs, index) > capacity);
    if (mode === 'allow') return uncounted('allowed', ask, rules, now);
    if (mode === 'deny') return uncounted(tooCostly ? 'too-costly' : 'unavailable', ask, rules, now);

    const outcome = this.seen.refusal(ask, now) ?? this.#twin.take(ask, shareOf(rules, sharer), undefined, now);
    // More than this replica's share is not more than can ever be held.
    return outcome.verdict === 'too-costly' && !tooCostly ? { ...outcome, verdict: 'unavailable' } : outcome;
  }

  settle(ask: Ask, receipts: readonly Receipt[], sharer: Sharer, now: number): void {
    const rules = underControl(ask.plan.rules, this.seen.control(ask.stem), now);
    this.#twin.settle(ask, shareOf(rules, sharer), receipts, now);
  }

  reset(plan: Plan, stem: string, member: string | undefined): void {
    this.#twin.reset(plan, stem, member);
    this.seen.forget(stem, member);
  }
}

function shareOf(rules: readonly PlannedRule[], sharer: Sharer): readonly PlannedRule[] {
  if (sharer.replicas === 1) return rules;
  return rules.map((rule) => withLimits(rule, { limit: sharer.share(rule.limit), burst: sharer.share(rule.capacity) }));
}

/** An answer given without counting: every rule is shown as full when allowed, and as empty when not. */
function uncounted(verdict: Verdict, ask: Ask, rules: readonly PlannedRule[], now: number): Outcome {
  const outcomes = rules.map((rule, index) => {
    const refuses = verdict === 'unavailable' || (verdict === 'too-costly' && costAt(ask.costs, index) > rule.capacity);
    return { rule, used: verdict === 'allowed' ? 0 : rule.capacity, waitMs: refuses ? NEVER : 0, resetMs: 0, mark: 0 };
  });
  return { verdict, at: now, rules: outcomes, blockedMs: 0 };
}
