import { ConfigError } from '../core/errors.js';
import { checkSubject, MAX_COUNT } from '../core/validate.js';
import { encode } from '../redis/keys.js';
import { applyLimits } from './options.js';
import type { Plan } from './plan.js';
import type { PeekOptions } from './types.js';

/** One take or peek, checked, in the form that Redis and the twin are both asked in. */
export interface Ask {
  readonly plan: Plan;
  /** The caller's own, which `plan` includes. */
  readonly limits: PeekOptions['limits'];
  readonly subject: string;
  /** The stem of the subject's keys. */
  readonly stem: string;
  /** Encoded. */
  readonly member: string | undefined;
  /** One cost for every rule, or a cost for each. */
  readonly costs: number | readonly number[];
  readonly peek: boolean;
}

export const costAt = (costs: Ask['costs'], index: number): number =>
  typeof costs === 'number' ? costs : (costs[index] as number);

export const planFor = (declared: Plan, limits: Ask['limits']): Plan =>
  limits === undefined ? declared : applyLimits(declared, limits);

/** `stem` names the keys of `subject`. Throws `ConfigError`. */
export function makeAsk(declared: Plan, subject: string, stem: string, options: PeekOptions, peek: boolean): Ask {
  const { cost = 1, limits, member } = options;
  const plan = planFor(declared, limits);
  if (plan.hasMembers && member === undefined) throw new ConfigError('member', 'is required by a perMember rule');
  const costs = checkCosts(plan, cost, 'cost', 1);
  return { plan, limits, subject, stem, member: checkMember(plan, member), costs, peek };
}

export function checkMember(plan: Plan, member: unknown): string | undefined {
  if (member === undefined) return undefined;
  if (!plan.hasMembers) throw new ConfigError('member', 'would be ignored: this limiter has no perMember rule');
  return encode(checkSubject(member, 'member'));
}

/** Rules that a cost by name leaves out get theirs from `others`. */
export function checkCosts(plan: Plan, cost: unknown, field: string, others: Ask['costs']): Ask['costs'] {
  if (typeof cost !== 'object' || cost === null || Symbol.iterator in cost || cost instanceof Promise) {
    return checkCost(cost, field);
  }
  const costs = plan.rules.map((_, index) => costAt(others, index));
  for (const [rule, value] of Object.entries(cost)) {
    costs[plan.indexOf(rule, field)] = checkCost(value, `${field}.${rule}`);
  }
  return costs;
}

function checkCost(cost: unknown, field: string): number {
  if (typeof cost === 'number' && Number.isInteger(cost) && cost >= 0 && cost <= MAX_COUNT) return cost;
  throw new ConfigError(field, `must be a whole number, at least 0, at most ${MAX_COUNT}`);
}
