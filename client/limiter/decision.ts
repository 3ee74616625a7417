// Turns the result of a take into the decision that the caller sees, and keeps a hidden receipt on that decision.
import { sharedByCopies } from '../core/copies.js';
import { type Denial, denial } from '../fleet/shared-policy.js';
import type { LimiterPolicy } from './options.js';
import { costAt, NEVER, type RuleResult, type TakeRequest, type TakeResult, type TakeStatus } from './request.js';
import type { LateCharge } from './sync.js';
import type { Decision, RefusalReason, Reservation, RuleDecision } from './types.js';

const REASONS: Record<TakeStatus, RefusalReason | null> = {
  allowed: null,
  limited: 'limit',
  'too-costly': 'cost',
  locked: 'blocked',
  banned: 'blocked',
  unavailable: 'store-unavailable',
  overloaded: 'store-unavailable',
};

/** What stands behind a decision, for `settle` and for the HTTP headers. */
export interface Receipt {
  readonly policy: LimiterPolicy;
  readonly request: TakeRequest;
  readonly result: TakeResult;
  /** Where the charge is, until it has been settled. */
  chargedIn: 'redis' | 'local' | undefined;
  /** Of a local charge: what each rule owes Redis for it. */
  lateCharges?: readonly (LateCharge | undefined)[] | undefined;
  /** Its costs less any refund. A take that timed out can be settled before it is known that Redis did not run it. */
  costsOwed?: readonly number[];
}

/** The caller's decision, with its receipt. `decidedIn` is where an allowed take was counted, if it was. */
export function present(
  policy: LimiterPolicy,
  request: TakeRequest,
  result: TakeResult,
  degraded: boolean,
  decidedIn: Receipt['chargedIn'],
): Decision {
  const isReservation = request.maxDelayMs !== undefined;
  const decision = isReservation ? toReservation(result, request, degraded) : toDecision(result, request, degraded);
  const chargedIn = decision.allowed && !request.peek ? decidedIn : undefined;
  new SharedWithReceipt(decision, { policy, request, result, chargedIn });
  if (!decision.allowed && policy.isShadowed({ byOperator: result.status === 'banned' })) {
    decision.allowed = true;
    decision.retryAfterMs = 0;
    if (wouldGetSlot(request, result)) decision.reason = null;
  }
  return decision;
}

export function toDecision(result: TakeResult, request: TakeRequest, degraded: boolean): Decision {
  const rules: Record<string, RuleDecision> = {};
  for (const each of result.rules) rules[each.rule.name] = describeRule(each);
  const { rule, waitMs } = tightestOf(result, request);
  const { limit, remaining, resetAfterMs } = rules[rule.name] as RuleDecision;
  const { status, blockedMs } = result;
  const retryAfterMs = Math.max(endless(waitMs), endless(blockedMs));
  return {
    allowed: status === 'allowed',
    limit,
    remaining: blockedMs === 0 ? remaining : 0,
    retryAfterMs: retryAfterMs === Infinity || REASONS[status] === 'store-unavailable' ? null : retryAfterMs,
    resetAfterMs: Math.max(resetAfterMs, blockedMs),
    rule: rule.name,
    rules,
    reason: REASONS[status],
    degraded,
  };
}

const endless = (ms: number): number => (ms === NEVER ? Infinity : ms);

function describeRule({ rule, used, waitMs, resetMs, detailMs }: RuleResult): RuleDecision {
  const { capacity, limit } = rule;
  const windowMs = rule.calendar ? (detailMs as number) : rule.windowMs;
  return {
    limit: capacity,
    remaining: Math.max(0, capacity - used),
    retryAfterMs: waitMs === NEVER ? null : waitMs,
    resetAfterMs: resetMs,
    windowMs: capacity === limit || capacity === 0 ? windowMs : Math.ceil((capacity * windowMs) / limit),
  };
}

/** The rule with the longest wait; then the one with room for the fewest calls like this one; then the last to reset. */
function tightestOf({ rules }: TakeResult, { costs }: TakeRequest): RuleResult {
  let tightest = rules[0] as RuleResult;
  if (rules.length === 1) return tightest;
  let fewestCalls = callsLeft(tightest, costAt(costs, 0));
  for (let index = 1; index < rules.length; index++) {
    const next = rules[index] as RuleResult;
    const calls = callsLeft(next, costAt(costs, index));
    let isTighter = next.resetMs > tightest.resetMs;
    if (next.waitMs !== tightest.waitMs) isTighter = endless(next.waitMs) > endless(tightest.waitMs);
    else if (calls !== fewestCalls) isTighter = calls < fewestCalls;
    if (isTighter) {
      tightest = next;
      fewestCalls = calls;
    }
  }
  return tightest;
}

function callsLeft({ rule, used }: RuleResult, cost: number): number {
  return Math.max(0, rule.capacity - used) / Math.max(1, cost);
}

/** A reservation is a take that may be allowed with a wait. See lua/limiter/reserve.lua. */
function toReservation(result: TakeResult, request: TakeRequest, degraded: boolean): Reservation {
  const { maxDelayMs = 0 } = request;
  const slotMs = longestWaitMs(result);
  // A slot that is near enough is refused only if a bucket cannot store the debt. Then the caller must wait it all out.
  const acceptedMs = result.status === 'limited' && slotMs <= maxDelayMs ? 0 : maxDelayMs;
  const rules = result.rules.map((rule) =>
    rule.waitMs === NEVER ? rule : { ...rule, waitMs: Math.max(0, rule.waitMs - acceptedMs) },
  );
  const decision = toDecision({ ...result, rules }, request, degraded);
  return { ...decision, delayMs: decision.allowed ? slotMs : 0 };
}

const longestWaitMs = ({ rules }: TakeResult): number => Math.max(...rules.map(({ waitMs }) => waitMs));

/** Whether a reservation that booked nothing, under `shadow`, would only have had to wait. */
const wouldGetSlot = ({ maxDelayMs, maxWaitMs = 0 }: TakeRequest, result: TakeResult): boolean =>
  maxDelayMs === 0 && result.status === 'limited' && longestWaitMs(result) <= maxWaitMs;

/** For a decision that has a `reason`. */
export function denialOf(decision: Decision): Denial {
  if (decision.reason !== 'store-unavailable') return denial('RATE_LIMITED', decision.retryAfterMs);
  const overloaded = receiptOf(decision)?.result.status === 'overloaded';
  return denial(overloaded ? 'OVERLOADED' : 'STORE_UNAVAILABLE', decision.retryAfterMs);
}

/** What a subject may use of one rule now, and when it may use more. */
export interface Quota {
  remaining: number;
  /** `null` if no more will come. */
  moreAfterMs: number | null;
}

/**
 * A rule's quota as a client must be told it. Unlike `decision.rules`, it is empty during a ban or a lockout.
 * It is worked out on demand, so that a take does not pay for it.
 */
export function quotaOf(decision: Decision, ruleName: string): Quota {
  const { limit, remaining, retryAfterMs, resetAfterMs } = decision.rules[ruleName] as RuleDecision;
  const result = receiptOf(decision)?.result;
  const blockedMs = result?.blockedMs ?? 0;
  if (blockedMs === NEVER || limit === 0) return { remaining: 0, moreAfterMs: null };
  if (blockedMs > 0) return { remaining: 0, moreAfterMs: Math.max(blockedMs, retryAfterMs ?? 0) };
  if (retryAfterMs) return { remaining, moreAfterMs: retryAfterMs };

  const ofRule = result?.rules.find(({ rule }) => rule.name === ruleName);
  if (ofRule?.rule.algorithm === 'token-bucket') return { remaining, moreAfterMs: nextTokenMs(ofRule) };
  if (ofRule?.rule.algorithm === 'sliding-log') return { remaining, moreAfterMs: ofRule.detailMs ?? resetAfterMs };
  return { remaining, moreAfterMs: resetAfterMs };
}

/** Tokens arrive at a steady rate, so count back from the last one. A debt is paid before any token can be used. */
function nextTokenMs({ rule, used, resetMs }: RuleResult): number {
  if (used === 0) return 0;
  const laterTokens = Math.min(used, rule.capacity) - 1;
  return Math.max(0, resetMs - (laterTokens * rule.windowMs) / rule.limit);
}

/** A subclass of this adds its fields to an existing object. */
class Onto {
  constructor(target: object) {
    // biome-ignore lint/correctness/noConstructorReturn: this is what puts the private field on `target`
    return target;
  }
}

/** Keeps a receipt in a private field of a decision, which stays a plain object. A WeakMap would slow every take. */
class WithReceipt extends Onto {
  readonly #receipt: Receipt;

  constructor(decision: Decision, receipt: Receipt) {
    super(decision);
    this.#receipt = receipt;
  }

  static read(value: unknown): Receipt | undefined {
    return typeof value === 'object' && value !== null && #receipt in value ? value.#receipt : undefined;
  }
}

/** Only the class that wrote a private field can read it, and a decision may reach another copy of the package. */
const SharedWithReceipt = sharedByCopies('WithReceipt', () => WithReceipt);

/** A decision that the application made or copied has none. */
export const receiptOf = SharedWithReceipt.read;
