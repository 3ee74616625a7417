// `limiter.settle`: corrects the cost of an earlier take, wherever that take was charged.
import { ConfigError } from '../core/errors.js';
import type { Store } from '../redis/store.js';
import type { TakeCache } from './cached.js';
import { type Receipt, receiptOf } from './decision.js';
import type { LocalLimiter } from './local.js';
import type { LimiterPolicy } from './options.js';
import { rulesFor } from './plans.js';
import { type Correction, type Costs, checkCosts, costAt, type TakeRequest } from './request.js';
import * as script from './script.js';
import { emitCrossings } from './threshold.js';
import type { Cost, Decision } from './types.js';

export async function settle(
  policy: LimiterPolicy,
  local: LocalLimiter,
  cache: TakeCache | undefined,
  decision: Decision,
  actualCost: Cost,
): Promise<void> {
  const receipt = receiptOf(decision);
  if (receipt?.policy !== policy) {
    throw new ConfigError('decision', "must be the very object that this limiter's take or reserve returned");
  }
  // A patch made since the take holds for its correction too. Rules that were redeclared since were never charged.
  const { ruleSet } = policy.settings;
  const { plan, ruleSet: charged } = receipt.request;
  const isCurrent = ruleSet.countsLike(charged) && (plan === undefined || ruleSet.plans.has(plan));
  const request = isCurrent ? { ...receipt.request, ruleSet: rulesFor(ruleSet, receipt.request) } : receipt.request;
  const corrections = correctionsFor(receipt, checkCosts(request.ruleSet, actualCost, 'actualCost', request.costs));
  const changes = changesOf(corrections);

  // Only the first settle of a decision counts.
  const { chargedIn } = receipt;
  receipt.chargedIn = undefined;
  if (chargedIn === undefined || changes.every((change) => change === 0)) return;

  if (chargedIn === 'redis') await settleInRedis(policy, local, request, corrections);
  else await settleLocally(receipt, local, request, corrections);

  if (changes.some((change) => change < 0)) cache?.forgetRefusals(request.subject);
  const isPastLimit = receipt.result.rules.some(({ rule, used }, index) => {
    const change = costAt(changes, index);
    return change > 0 && used + change > rule.capacity;
  });
  if (isPastLimit) cache?.invalidate(request.subject);
}

function correctionsFor({ request, result }: Receipt, actual: Costs): Correction[] {
  return result.rules.map(({ rule, used, resetMs, chargeId }, index) => {
    const { windowMs, limit } = rule;
    const change = costAt(actual, index) - costAt(request.costs, index);
    // A reservation that is given back whole also gives back its place in the queue.
    const isWhole = costAt(actual, index) === 0;
    const replacedId = isWhole ? result.replacedIds?.[index] : undefined;
    const padding = isWhole ? (result.paddings?.[index] ?? 0) : 0;
    const refundMs = change < 0 ? (padding - change * windowMs) / limit : undefined;
    return { change, at: result.at, used, resetMs, windowMs, chargeId, replacedId, refundMs };
  });
}

const changesOf = (corrections: readonly Correction[]): number[] => corrections.map(({ change }) => change);

/** If Redis is down, the local meters are corrected, and Redis is told when it is back. */
async function settleInRedis(
  policy: LimiterPolicy,
  local: LocalLimiter,
  request: TakeRequest,
  corrections: Correction[],
): Promise<void> {
  const { runtime } = policy;
  const onSettled = ({ lifted, crossings }: script.Settled): void => {
    local.known.noteSettled(policy, request, corrections);
    if (lifted.subject) local.known.noteLifted(request.baseKey, undefined, runtime.now());
    if (lifted.member) local.known.noteLifted(request.baseKey, request.member, runtime.now());
    emitCrossings(runtime.events, policy.name, request, crossings);
  };
  const settled = script.settle(runtime.store as Store, request, corrections, runtime.now());
  const failure = await script.failureOf(settled.then(onSettled));
  if (!failure) return;
  const result = local.settle(policy, request, corrections);
  failure.ifNotRun(() => {
    local.lateCharges?.add(policy.name, request, result, changesOf(corrections));
    local.lateCharges?.refundLater(request, corrections);
  });
}

/** An overrun is a new late charge. A refund comes off the take's own, which may have been sent already. */
async function settleLocally(
  receipt: Receipt,
  local: LocalLimiter,
  request: TakeRequest,
  corrections: Correction[],
): Promise<void> {
  const { policy } = receipt;
  const changes = changesOf(corrections);
  const result = local.settle(policy, request, corrections);
  local.lateCharges?.add(policy.name, request, result, changes);
  receipt.costsOwed = changes.map((change, index) => costAt(request.costs, index) + Math.min(change, 0));
  const refunds = changes.map((change, index) => {
    const charge = receipt.lateCharges?.[index];
    return change < 0 && charge ? local.lateCharges?.refund(request, charge, -change) : undefined;
  });
  await Promise.all([...refunds, local.lateCharges?.payFor(request)]);
}
