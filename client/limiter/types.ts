import type { Policy } from '../core/policy.js';
import type { SharedOptions } from '../core/schema.js';

/** Whose usage is counted: a user, a tenant, an address. A number is taken as its text. */
export type Subject = string | number;

/** How a rule counts. */
export type Algorithm = 'token-bucket' | 'sliding-log' | 'fixed-window';

/** The numbers of a rule, which a plan, a patch or an override may replace. */
export interface RuleLimits {
  limit?: number | undefined;
  windowMs?: number | undefined;
  /** Token buckets only: the most the bucket holds. Default `limit`. */
  burst?: number | undefined;
}

/** One limit: `limit` for each `windowMs`. */
export interface Rule extends RuleLimits {
  algorithm: Algorithm;
  limit: number;
  windowMs: number;
  /** Fixed windows only: `'clock'` starts windows at multiples of `windowMs` since the epoch. */
  align?: 'clock' | undefined;
  /** Count each `member` of the subject apart. */
  perMember?: boolean | undefined;
}

/** A limiter's declaration: one rule, named `default`, or up to 8 named rules charged all or none. */
export type LimiterOptions = (Rule | { rules: Record<string, Rule> }) &
  SharedOptions & {
    /** Lock a subject out for this long after a refusal. */
    blockMs?: number | undefined;
  };

/** One cost for every rule, or a cost by rule name. */
export type Cost = number | Record<string, number>;

/** Options of `peek`. */
export interface PeekOptions {
  /** Default 1, also for rules that a cost by name leaves out. */
  cost?: Cost | undefined;
  /** The application's plan for this call, by rule name. */
  limits?: Record<string, RuleLimits> | undefined;
  /** Who, within the subject, `perMember` rules count. */
  member?: Subject | undefined;
}

/** Options of `take`. */
export interface TakeOptions extends PeekOptions {
  /** When refused, sleep for `retryAfterMs` and ask again, for at most this long. Reserves nothing. */
  maxWaitMs?: number | undefined;
  /** Cancels the wait. */
  signal?: AbortSignal | undefined;
}

/** One rule's part in a decision. */
export interface RuleDecision {
  /** The most that can be held: `burst`, for a bucket. */
  limit: number;
  remaining: number;
  /** 0 if this rule has room, and `null` if it never will. */
  retryAfterMs: number | null;
  /** The time until the rule is back at `limit`. */
  resetAfterMs: number;
  /** The time the rule takes to restore all of `limit`. */
  windowMs: number;
}

/** Why a call was refused. */
export type RefusalReason = 'limit' | 'cost' | 'blocked' | 'store-unavailable';

/** A limiter's answer. The figures are those of the tightest rule. */
export interface Decision {
  allowed: boolean;
  limit: number;
  remaining: number;
  /** 0 when allowed, and `null` when waiting cannot help. */
  retryAfterMs: number | null;
  resetAfterMs: number;
  /** The name of the tightest rule. */
  rule: string;
  rules: Record<string, RuleDecision>;
  /** `null` unless refused. Under `shadow`, an allowed call carries the reason it would have been refused for. */
  reason: RefusalReason | null;
  /** Redis was down, so `whenRedisDown` decided. */
  degraded: boolean;
}

/** A rate limit shared by every replica that declares it. */
export interface Limiter {
  readonly name: string;
  /** Charges every rule, or none. */
  take(subject: Subject, options?: TakeOptions): Promise<Decision>;
  /** What `take` would answer, with nothing spent. */
  peek(subject: Subject, options?: PeekOptions): Promise<Decision>;
  /** Forgets the subject's usage and lockout, or only one member's. An operator's ban stays. */
  reset(subject: Subject, options?: { member?: Subject | undefined }): Promise<void>;
  /** Corrects the cost of a decision this process took. Only the first call for a decision counts. */
  settle(decision: Decision, actualCost: Cost): Promise<void>;
  /** This limiter as a policy that throws `RateLimitedError`. */
  for(subject: Subject, options?: Omit<TakeOptions, 'signal'>): Policy;
}
