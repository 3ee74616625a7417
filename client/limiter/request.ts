// A take as it is put to Redis or to local.ts, and the answer that either gives. The caller's arguments are checked here.
import { ConfigError } from '../core/errors.js';
import { fieldsOf, hasFields, typeOf } from '../core/validate.js';
import { rulesFor } from './plans.js';
import { type Control, indexOfRule, type ResolvedRule, type RuleSet } from './rules.js';
import type { Crossing } from './threshold.js';
import type { PeekOptions, TakeOptions } from './types.js';

/** One cost for every rule, or a cost for each, in the rules' order. */
export type Costs = number | readonly number[];

/** One take or peek, with its arguments checked. */
export interface TakeRequest {
  readonly ruleSet: RuleSet;
  /** The caller's own plan and limits, which `ruleSet` already includes. */
  readonly plan: string | undefined;
  readonly limits: PeekOptions['limits'];
  readonly subject: string;
  /** All of the subject's keys start with this. */
  readonly baseKey: string;
  /** Percent-encoded. */
  readonly member: string | undefined;
  readonly costs: Costs;
  readonly peek: boolean;
  /** Makes it a reservation, which accepts a slot up to this far off. */
  readonly maxDelayMs?: number | undefined;
  /** The caller will wait this long. A refusal that ends within this time starts no lockout. */
  readonly maxWaitMs?: number | undefined;
}

export type TakeStatus = 'allowed' | 'limited' | 'too-costly' | 'locked' | 'banned' | 'unavailable' | 'overloaded';

/** A wait that does not end. */
export const NEVER = -1;

export interface RuleResult {
  /** As it held for this call, any assigned plan and override included. */
  readonly rule: ResolvedRule;
  readonly used: number;
  readonly waitMs: number;
  readonly resetMs: number;
  /** Lets a refund find the charge. */
  readonly chargeId: number;
  /** Of a sliding log: the time until its oldest entry leaves the window. Of a calendar quota: its period's length. */
  readonly detailMs?: number | undefined;
}

/** The last lockout of a subject or member. It may have ended, and be remembered for `maxBlockMs`. */
export interface Lockout {
  readonly until: number;
  /** How many there have been in a row, this one included. 0 if there is none. */
  readonly count: number;
}

export interface TakeResult {
  readonly status: TakeStatus;
  readonly at: number;
  readonly rules: readonly RuleResult[];
  /** The time left of a ban or lockout. */
  readonly blockedMs: number;
  /** With `blockMs`, from Redis. */
  readonly lockouts?: { subject: Lockout; member: Lockout } | undefined;
  readonly crossings?: readonly Crossing[] | undefined;
  /** What Redis holds for the subject, lapsed parts included. */
  readonly control?: Control | undefined;
  /** Only of a reservation for a later slot: the charge id that each rule had before it. */
  readonly replacedIds?: readonly number[] | undefined;
  /** With `replacedIds`: each bucket's extra charge, which stops it filling up before the slot. In 1/`windowMs` tokens. */
  readonly paddings?: readonly number[] | undefined;
}

/** One rule's part in a `settle`: the change in cost, and what the take answered for that rule. */
export interface Correction {
  readonly change: number;
  readonly at: number;
  readonly used: number;
  readonly resetMs: number;
  readonly windowMs: number;
  readonly chargeId: number;
  /** The charge id to go back to, when a reservation is given back whole. */
  readonly replacedId: number | undefined;
  /** The refill time that a refund stands for. See lua/limiter/gaps.lua. */
  readonly refundMs?: number | undefined;
}

export const costAt = (costs: Costs, index: number): number =>
  typeof costs === 'number' ? costs : (costs[index] as number);

/** Throws `ConfigError`. */
export function makeRequest(
  declared: RuleSet,
  subject: string,
  baseKey: string,
  options: TakeOptions,
  peek: boolean,
): TakeRequest {
  const { cost = 1, plan, limits, member } = options;
  const ruleSet = rulesFor(declared, options);
  if (ruleSet.hasMembers && member === undefined) throw new ConfigError('member', 'is required by a perMember rule');
  const costs = checkCosts(ruleSet, cost, 'cost', 1);
  const maxWaitMs = ruleSet.blockMs > 0 ? options.maxWaitMs : undefined;
  return new CheckedRequest(
    ruleSet,
    plan,
    limits,
    subject,
    baseKey,
    ruleSet.checkMember(member),
    costs,
    peek,
    maxWaitMs,
  );
}

/** It is no literal: see "Speed" in docs/internals/architecture.md. */
class CheckedRequest implements TakeRequest {
  constructor(
    readonly ruleSet: RuleSet,
    readonly plan: string | undefined,
    readonly limits: PeekOptions['limits'],
    readonly subject: string,
    readonly baseKey: string,
    readonly member: string | undefined,
    readonly costs: Costs,
    readonly peek: boolean,
    readonly maxWaitMs: number | undefined,
  ) {}
}

/** A cost by rule name may leave rules out. They get theirs from `others`. */
export function checkCosts(ruleSet: RuleSet, cost: unknown, field: string, others: Costs): Costs {
  if (!hasFields(cost)) return checkCost(cost, field, ruleSet.maxCost);
  const costs = ruleSet.rules.map((_, index) => costAt(others, index));
  for (const [rule, value] of fieldsOf(cost, ruleSet.ruleNames)) {
    costs[indexOfRule(ruleSet.ruleNames, rule, field)] = checkCost(value, `${field}.${rule}`, ruleSet.maxCost);
  }
  return costs;
}

function checkCost(cost: unknown, field: string, max: number): number {
  if (typeof cost === 'number' && Number.isInteger(cost) && cost >= 0 && cost <= max) return cost;
  const given = typeof cost === 'number' ? '' : `, not ${typeOf(cost)}`;
  throw new ConfigError(field, `must be a whole number, at least 0, at most ${max}${given}`);
}
