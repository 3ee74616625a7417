// Decides without Redis: in an outage, or under `redis: 'memory'`.
//
// In an outage the local meters stand for the whole fleet's usage, under the whole limit. They start from Redis's last
// reply. Each call that this replica admits is counted with a weight, for the calls that the other replicas are assumed
// to admit meanwhile. So a replica that had a quarter of a subject's calls admits a quarter of what was left.
// local/last-known.ts has the replies, local/usage.ts has the meters, and sync.ts charges Redis afterwards.
import type { WhenRedisDown } from '../core/options.js';
import type { Runtime } from '../fleet/runtime.js';
import { periodLengthMs } from './calendar.js';
import { LastKnown } from './local/last-known.js';
import { LocalUsage } from './local/usage.js';
import type { LimiterPolicy } from './options.js';
import {
  type Correction,
  type Costs,
  costAt,
  NEVER,
  type TakeRequest,
  type TakeResult,
  type TakeStatus,
} from './request.js';
import type { ResolvedRule } from './rules.js';
import { inForce, rulesInForce } from './rules.js';
import { type Debt, Debts } from './sync.js';
import { emitCrossings } from './threshold.js';

/** It serves every limiter of a client, so that its memory has one bound. */
export class LocalLimiter {
  readonly known = new LastKnown();
  /** Absent under `redis: 'memory'`. */
  readonly debts: Debts | undefined;
  readonly #usage = new LocalUsage();

  constructor(private readonly runtime: Runtime) {
    const { store } = runtime;
    this.debts = store && new Debts({ runtime, store });
  }

  take(policy: LimiterPolicy, request: TakeRequest, mode: WhenRedisDown | 'overloaded'): TakeResult {
    const now = this.runtime.now();
    const control = this.known.control(request.baseKey);
    const rules = rulesInForce(request.ruleSet, control, now);
    const ban = inForce(control?.ban, now);
    if (ban || mode === 'local') {
      this.#catchUp(policy, request, rules);
      const result = this.#usage.take(request, rules, ban, now, (index, cost) => {
        const units = cost * this.#weight(policy, request, rules[index] as ResolvedRule, index, cost);
        return this.known.round(policy, request, index, units);
      });
      if (result.status === 'allowed' && !request.peek) this.#warn(policy, request, result, request.costs);
      return result;
    }
    if (mode === 'allow') return uncounted('allowed', request, rules, now);
    const tooCostly = rules.some(({ capacity }, index) => costAt(request.costs, index) > capacity);
    if (tooCostly) return uncounted('too-costly', request, rules, now);
    return uncounted(mode === 'deny' ? 'unavailable' : 'overloaded', request, rules, now);
  }

  /** Notes that Redis is to be charged `costs`, which the local meters have counted. Gives each rule's debt. */
  owe(policy: LimiterPolicy, request: TakeRequest, { rules, at }: TakeResult, costs: Costs): (Debt | undefined)[] {
    if (this.runtime.store?.isDown(request.baseKey) === false) this.debts?.paySoon();
    return rules.map((result, index) => {
      const amount = costAt(costs, index);
      if (amount <= 0) return undefined;
      const weight = this.#weight(policy, request, result.rule, index, amount);
      return this.debts?.add(policy.name, request, { index, amount, result, weight, at });
    });
  }

  /** Corrects the local meters, and gives their state afterwards. */
  settle(policy: LimiterPolicy, request: TakeRequest, corrections: readonly Correction[]): TakeResult {
    const now = this.runtime.now();
    const rules = rulesInForce(request.ruleSet, this.known.control(request.baseKey), now);
    this.#catchUp(policy, request, rules);
    const weighted = corrections.map((correction, index) => {
      const weigh = (cost: number): number =>
        Math.round(cost * this.#weight(policy, request, rules[index] as ResolvedRule, index, cost));
      const estimate = costAt(request.costs, index);
      const change = weigh(estimate + correction.change) - weigh(estimate);
      const { limit, windowMs } = rules[index] as ResolvedRule;
      const refundMs =
        correction.refundMs && correction.refundMs + ((correction.change - change) * windowMs) / (limit || 1);
      return { ...correction, change, refundMs };
    });
    this.#usage.settle(request, rules, weighted, now);
    const result = this.#usage.take({ ...request, peek: true }, rules, undefined, now, (_, cost) => cost);
    this.#warn(
      policy,
      request,
      result,
      corrections.map(({ change }) => change),
    );
    return result;
  }

  /** `at` is when Redis did it, if a message said so. */
  reset(policy: LimiterPolicy, subject: string, member: string | undefined, at?: number): void {
    const { ruleSet } = policy.settings;
    const baseKey = policy.keyOf(subject);
    this.#usage.reset(ruleSet, baseKey, member);
    this.known.hearReset(policy, subject, member, at);
    this.debts?.forgive(baseKey, member, ruleSet.hasMembers);
  }

  /** Only under `redis: 'memory'`. In an outage every replica would warn, so Redis decides when it is charged. */
  #warn(policy: LimiterPolicy, request: TakeRequest, result: TakeResult, costs: Costs): void {
    if (!request.ruleSet.warns || this.runtime.store) return;
    emitCrossings(this.runtime.events, policy.name, request, this.#usage.crossings(request, result, costs));
  }

  /**
   * The units that the meters count for each one admitted. One call never counts as more than a whole limit, or a large
   * fleet would refuse a subject that calls once a window.
   */
  #weight(policy: LimiterPolicy, request: TakeRequest, rule: ResolvedRule, index: number, cost: number): number {
    if (policy.replicas === 1 || cost === 0) return 1;
    return Math.max(1, Math.min(this.known.weight(policy, request, index), rule.capacity / cost));
  }

  /** Sets the local meters from Redis's last reply, if they have not been set from it yet. */
  #catchUp(policy: LimiterPolicy, request: TakeRequest, rules: readonly ResolvedRule[]): void {
    const hasLockouts = request.ruleSet.blockMs > 0;
    for (const [index, rule] of rules.entries()) {
      const charges = this.known.newCharges(policy, request, rule, index);
      if (charges === undefined) continue;
      this.#usage.setUsage(request, rule, index, charges);
      // The reply also ends a lockout that this rule began here, in an earlier outage.
      if (hasLockouts) this.#usage.forgetLockout(request, rule.perMember ? request.member : undefined);
    }
    if (!hasLockouts) return;
    // A lockout outlasts the memory of the usage that led to it.
    for (const member of new Set([undefined, request.member])) {
      const lockout = this.known.lockout(request.baseKey, member);
      if (lockout) this.#usage.adoptLockout(request, member, lockout);
    }
  }
}

/** An answer given without counting. Every rule is shown as unused if the call is allowed, and as spent if not. */
function uncounted(status: TakeStatus, request: TakeRequest, rules: readonly ResolvedRule[], now: number): TakeResult {
  const results = rules.map((rule, index) => {
    const refuses = status === 'too-costly' ? costAt(request.costs, index) > rule.capacity : status !== 'allowed';
    const used = status === 'allowed' ? 0 : rule.capacity;
    const detailMs = rule.calendar && periodLengthMs(rule.calendar, now);
    return { rule, used, waitMs: refuses ? NEVER : 0, resetMs: 0, chargeId: 0, detailMs };
  });
  return { status, at: now, rules: results, blockedMs: 0 };
}
