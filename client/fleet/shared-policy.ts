// What breakers, limiters and bulkheads have in common. Each reaches a decision in its own way. What follows from the
// decision is here: the outage mode, `shadow`, the counters and the `refused` event.
import {
  BulkheadFullError,
  CircuitOpenError,
  OverloadedError,
  RateLimitedError,
  type Refusal,
  StoreUnavailableError,
} from '../core/errors.js';
import type { PolicyKind } from '../core/events.js';
import type { WhenRedisDown } from '../core/options.js';
import { type Kind, Registration } from './registry.js';
import type { Runtime } from './runtime.js';
import type { Outcome } from './top-subjects.js';

const ERRORS = {
  CIRCUIT_OPEN: CircuitOpenError,
  RATE_LIMITED: RateLimitedError,
  BULKHEAD_FULL: BulkheadFullError,
  STORE_UNAVAILABLE: StoreUnavailableError,
  OVERLOADED: OverloadedError,
};

/** Why a policy said no. */
export interface Denial {
  readonly code: keyof typeof ERRORS;
  readonly retryAfterMs: number | null;
  /** An operator's trip or ban is the cause, so `shadow` does not let the call through. */
  readonly byOperator: boolean;
  /** For a breaker: it said so without Redis. */
  readonly degraded: boolean;
}

export function denial(
  code: Denial['code'],
  retryAfterMs: number | null = null,
  byOperator = false,
  degraded = code === 'STORE_UNAVAILABLE',
): Denial {
  return { code, retryAfterMs, byOperator, degraded };
}

/** The settings that breakers, limiters and bulkheads all have. */
export interface SharedSettings {
  readonly shadow: boolean;
  /** `undefined` follows the client. */
  readonly whenRedisDown: WhenRedisDown | undefined;
  /** Limiters only: count calls by subject too. */
  readonly topSubjects?: boolean;
}

export interface SharedKind<Settings, Counter extends string> extends Kind<Settings, Counter | RefusalCounter> {
  readonly name: PolicyKind;
  /** Counts the calls that are admitted. A breaker has none: it counts how they end. */
  readonly admitted?: Counter;
}

type RefusalCounter = 'refused' | 'shadowRefused';

/** One breaker, limiter or bulkhead as this replica runs it. */
export class SharedPolicy<Settings extends SharedSettings, Counter extends string> extends Registration<
  Settings,
  Counter | RefusalCounter
> {
  /** The base key of a subject, or without one, of the policy's own state. */
  readonly keyOf: (subject: string | undefined) => string;

  constructor(
    readonly runtime: Runtime,
    override readonly kind: SharedKind<Settings, Counter>,
    name: string,
    options: object,
  ) {
    super(kind, name, options);
    this.keyOf = runtime.keys.ofPolicy(kind.name, name);
  }

  /** How to decide without Redis. Under `redis: 'memory'` there is no outage, and every decision is local. */
  get outageMode(): WhenRedisDown {
    return this.runtime.store ? (this.settings.whenRedisDown ?? this.runtime.whenRedisDown) : 'local';
  }

  /** Whether a decision made without Redis is a degraded one. */
  get isLocalDegraded(): boolean {
    return this.runtime.store !== undefined;
  }

  /** Whether a call runs in spite of this denial. */
  isShadowed({ byOperator }: Pick<Denial, 'byOperator'>): boolean {
    return this.settings.shadow && !byOperator;
  }

  /** Counts a call that was let through. */
  admit(subject?: string): void {
    if (this.kind.admitted) this.count(this.kind.admitted);
    this.#countSubject('allowed', subject);
  }

  /**
   * Counts a refusal and emits it, and returns whether the call runs all the same. Call it from the caller's own
   * continuation, so that listeners see the caller's async context.
   */
  refuse(subject: string | undefined, cause: Denial, shadow = this.isShadowed(cause)): boolean {
    const { code, retryAfterMs } = cause;
    const { kind, name } = this;
    const outcome = shadow ? 'shadowRefused' : 'refused';
    this.count(outcome);
    this.#countSubject(outcome, subject);
    this.runtime.events.emitForCall('refused', { kind: kind.name, name, subject, code, retryAfterMs, shadow });
    return shadow;
  }

  errorFor({ code, retryAfterMs }: Denial): Refusal {
    return new ERRORS[code](this.name, retryAfterMs);
  }

  #countSubject(outcome: Outcome, subject: string | undefined): void {
    if (subject !== undefined && this.settings.topSubjects) this.runtime.topSubjects?.count(this.id, outcome, subject);
  }
}
