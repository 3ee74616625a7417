// The public types of a limiter.
import type { SharedOptions } from '../core/options.js';
import type { Policy } from '../core/policy.js';

/** Whose usage is counted: a user, a tenant, an address. A number is taken as its text. */
export type Subject = string | number;

/** How a rule counts. */
export type Algorithm = 'token-bucket' | 'sliding-log' | 'fixed-window';

/** A unit of the calendar. A week begins on Monday. */
export type Period = 'day' | 'week' | 'month';

/** The numbers of a rule, which a plan, a call's `limits`, a patch or an override may replace. */
export interface RuleLimits {
  limit?: number | undefined;
  windowMs?: number | undefined;
  /** Token buckets only: the most the bucket holds. Default `limit`. */
  burst?: number | undefined;
  /** Rules with a `period` only: an IANA name, such as `'Europe/Berlin'`. Default `'UTC'`. Operators cannot change it. */
  timeZone?: string | undefined;
  /** Monthly rules only: the day on which a period begins, or the last day of a shorter month. Default 1. */
  anchorDay?: number | undefined;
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
  /** Emit `threshold` when a subject has used this part of its limit, such as 0.8. Not for token buckets. */
  warnAt?: number | undefined;
}

/** A quota: `limit` for each day, week or month of the calendar. Its limit and costs go up to 10^12. */
export interface CalendarRule extends Pick<Rule, 'limit' | 'timeZone' | 'anchorDay' | 'perMember' | 'warnAt'> {
  algorithm: 'fixed-window';
  period: Period;
}

/** A limiter's declaration: one rule, named `default`, or up to 8 named rules charged all or none. */
export type LimiterOptions = (Rule | CalendarRule | { rules: Record<string, Rule | CalendarRule> }) &
  SharedOptions & {
    /** Up to 32 named sets of limits, each by rule name. A call picks one with `plan`, or an operator assigns one. */
    plans?: Record<string, Record<string, RuleLimits>> | undefined;
    /** Lock a subject out for this long after a refusal. */
    blockMs?: number | undefined;
    /** Double each repeated lockout, up to this. They are forgotten after this long without one. Default `blockMs`. */
    maxBlockMs?: number | undefined;
    /** Count takes by subject, so that operators can list the heaviest. Default `true`. */
    topSubjects?: boolean | undefined;
    /**
     * `'cached'` takes a busy subject's tokens from Redis in advance, and repeats refusals from memory, for up to 250 ms.
     * It cannot be used with a `sliding-log` or `blockMs`. Default `'strict'`: every take asks Redis.
     */
    consistency?: 'cached' | 'strict' | undefined;
  };

/** One cost for every rule, or a cost by rule name. */
export type Cost = number | Record<string, number>;

/** Options of `peek`. */
export interface PeekOptions {
  /** Default 1, also for rules that a cost by name leaves out. */
  cost?: Cost | undefined;
  /** One of the limiter's `plans`. A plan that an operator has assigned to the subject beats it. */
  plan?: string | undefined;
  /** Limits for this call only, by rule name. They lie on top of the plan. */
  limits?: Record<string, RuleLimits> | undefined;
  /** The member of the subject that `perMember` rules count, such as one user of a tenant. */
  member?: Subject | undefined;
}

/** Options of `take`. */
export interface TakeOptions extends PeekOptions {
  /** How long a refused take may wait for its turn. Waiting reserves nothing in Redis. Default 0. */
  maxWaitMs?: number | undefined;
  /** Cancels the wait. */
  signal?: AbortSignal | undefined;
}

/** Options of `reserve`. */
export interface ReserveOptions extends PeekOptions {
  /** The longest `delayMs` to accept. A later slot is refused, and nothing is spent. Default about 24 days. */
  maxWaitMs?: number | undefined;
}

/** One rule's part in a decision. */
export interface RuleDecision {
  /** The rule's capacity. For a token bucket, this is `burst`. */
  limit: number;
  remaining: number;
  /** 0 if this rule has room, and `null` if it never will. */
  retryAfterMs: number | null;
  /** The time until `remaining` is back at `limit`. */
  resetAfterMs: number;
  /** The time that the rule needs to go from empty to full. */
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

/** The answer to `reserve`. After a refusal, `retryAfterMs` is the time until a slot is within `maxWaitMs`. */
export interface Reservation extends Decision {
  /** The time until the caller's slot. Do the work then, without another take. 0 when refused. */
  delayMs: number;
}

/** A rate limit shared by every replica that declares it. */
export interface Limiter {
  readonly name: string;
  /** Charges every rule, or none. */
  take(subject: Subject, options?: TakeOptions): Promise<Decision>;
  /** Charges now for the next free slot, which may be in the future. Every rule must be a token bucket. */
  reserve(subject: Subject, options?: ReserveOptions): Promise<Reservation>;
  /** What `take` would answer, with nothing spent. */
  peek(subject: Subject, options?: PeekOptions): Promise<Decision>;
  /** Forgets the subject's usage and lockout, or only one member's. An operator's ban stays. */
  reset(subject: Subject, options?: { member?: Subject | undefined }): Promise<void>;
  /** Corrects the cost of a decision this process took. Only the first call for a decision counts. */
  settle(decision: Decision, actualCost: Cost): Promise<void>;
  /** A policy that takes from this subject before each call, and throws `RateLimitedError` if refused. */
  for(subject: Subject, options?: Omit<TakeOptions, 'signal'>): Policy;
}
