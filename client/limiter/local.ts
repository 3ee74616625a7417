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
import { inForce, type ResolvedRule, rulesInForce } from './rules.js';
import { LateCharges, type LocalResult } from './sync.js';
import { emitCrossings } from './threshold.js';

/** How a call is to be answered. A shadow limiter's is `overloaded` while too many calls are pending. */
type Mode = WhenRedisDown | 'overloaded';

/** It serves every limiter of a client, so that its memory has one bound. */
export class LocalLimiter {
  readonly known = new LastKnown();
  /** Absent under `redis: 'memory'`. */
  readonly lateCharges: LateCharges | undefined;
  readonly #usage = new LocalUsage();

  constructor(private readonly runtime: Runtime) {
    const { store } = runtime;
    this.lateCharges = store && new LateCharges({ runtime, store });
  }

  take(policy: LimiterPolicy, request: TakeRequest, mode: Mode): LocalResult {
    const now = this.runtime.now();
    const control = this.known.control(request.baseKey);
    const rules = rulesInForce(request.ruleSet, control, now);
    const ban = inForce(control?.ban, now);
    if (!ban && mode !== 'local') return uncounted(request, rules, mode, now);

    this.#catchUp(policy, request, rules);
    const weights: number[] = [];
    const result = this.#usage.take(request, rules, ban, now, (index, cost) => {
      const weight = weightOf(cost, rules[index] as ResolvedRule, this.#fleetWeight(policy, request, index));
      weights[index] = weight;
      return this.known.round(policy, request, index, cost * weight);
    });
    if (result.status === 'allowed' && !request.peek) this.#warn(policy, request, result, request.costs);
    return { ...result, weights };
  }

  /** Corrects the local meters, and gives their state afterwards. */
  settle(policy: LimiterPolicy, request: TakeRequest, corrections: readonly Correction[]): LocalResult {
    const now = this.runtime.now();
    const rules = rulesInForce(request.ruleSet, this.known.control(request.baseKey), now);
    this.#catchUp(policy, request, rules);
    const weights: number[] = [];
    const weighted = corrections.map((correction, index) => {
      const rule = rules[index] as ResolvedRule;
      const fleetWeight = this.#fleetWeight(policy, request, index);
      weights[index] = weightOf(correction.change, rule, fleetWeight);
      return weighCorrection(correction, costAt(request.costs, index), rule, fleetWeight);
    });
    const result = this.#usage.settle(request, rules, weighted, now);
    const changes = corrections.map(({ change }) => change);
    this.#warn(policy, request, result, changes);
    return { ...result, weights };
  }

  /** `at` is when Redis did it, if a message said so. */
  reset(policy: LimiterPolicy, subject: string, member: string | undefined, at?: number): void {
    const { ruleSet } = policy.settings;
    const baseKey = policy.keyOf(subject);
    this.#usage.reset(ruleSet, baseKey, member);
    this.known.hearReset(policy, subject, member, at);
    this.lateCharges?.forgive(baseKey, member, ruleSet.hasMembers);
  }

  /** Only under `redis: 'memory'`. In an outage every replica would warn, so Redis decides when it is charged. */
  #warn(policy: LimiterPolicy, request: TakeRequest, result: TakeResult, costs: Costs): void {
    if (!request.ruleSet.warns || this.runtime.store) return;
    emitCrossings(this.runtime.events, policy.name, request, this.#usage.crossings(request, result, costs));
  }

  #fleetWeight(policy: LimiterPolicy, request: TakeRequest, index: number): number {
    return policy.replicas === 1 ? 1 : this.known.weight(policy, request, index);
  }

  /** Sets the local meters from Redis's last reply, if they have not been set from it yet. */
  #catchUp(policy: LimiterPolicy, request: TakeRequest, rules: readonly ResolvedRule[]): void {
    const hasLockouts = request.ruleSet.blockMs > 0;
    for (const [index, rule] of rules.entries()) {
      const usage = this.known.newUsage(policy, request, rule, index);
      if (usage === undefined) continue;
      this.#usage.restore(request, rule, index, usage);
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

/**
 * The units that the meters count for each one of a cost. One call never counts as more than a whole limit, or a large
 * fleet would refuse a subject that calls once a window.
 */
function weightOf(cost: number, { capacity }: ResolvedRule, fleetWeight: number): number {
  return cost > 0 ? Math.max(1, Math.min(fleetWeight, capacity / cost)) : 1;
}

/** The correction in the meters' units. `estimate` is the take's cost. */
function weighCorrection(
  correction: Correction,
  estimate: number,
  rule: ResolvedRule,
  fleetWeight: number,
): Correction {
  const weigh = (cost: number): number => Math.round(cost * weightOf(cost, rule, fleetWeight));
  const change = weigh(estimate + correction.change) - weigh(estimate);
  const addedMs = ((correction.change - change) * rule.windowMs) / (rule.limit || 1);
  return { ...correction, change, refundMs: correction.refundMs && correction.refundMs + addedMs };
}

/** An answer given without counting. Every rule is shown as unused if the call is allowed, and as spent if not. */
function uncounted({ costs }: TakeRequest, rules: readonly ResolvedRule[], mode: Mode, now: number): LocalResult {
  const isTooCostly = ({ capacity }: ResolvedRule, index: number): boolean => costAt(costs, index) > capacity;
  let status: TakeStatus = mode === 'deny' ? 'unavailable' : 'overloaded';
  if (mode === 'allow') status = 'allowed';
  else if (rules.some(isTooCostly)) status = 'too-costly';

  const results = rules.map((rule, index) => {
    const refuses = status === 'too-costly' ? isTooCostly(rule, index) : status !== 'allowed';
    const used = status === 'allowed' ? 0 : rule.capacity;
    const detailMs = rule.calendar && periodLengthMs(rule.calendar, now);
    return { rule, used, waitMs: refuses ? NEVER : 0, resetMs: 0, chargeId: 0, detailMs };
  });
  return { status, at: now, rules: results, blockedMs: 0, weights: [] };
}
