import { type FailureKind, isUnsafeToRepeat, kindOf } from '../core/failures.js';

/** How one kind of failure is retried. */
export interface RetryRule {
  /** Retries for this kind in one call, within the policy's own limit. */
  readonly maxRetries: number;
  readonly maxDelayMs: number;
}

const TRANSIENT: RetryRule = { maxRetries: Infinity, maxDelayMs: Infinity };
const NEVER: RetryRule = { maxRetries: 0, maxDelayMs: Infinity };

const RULES: Record<FailureKind, RetryRule> = {
  'turned-away': TRANSIENT,
  interrupted: TRANSIENT,
  conflict: TRANSIENT,
  // A 500 is often a bug, which more retries would not cure.
  'server-error': { maxRetries: 2, maxDelayMs: Infinity },
  // One quick retry cures a lost packet, and no number of retries cures a wrong name.
  dns: { maxRetries: 1, maxDelayMs: 250 },
  answered: NEVER,
  local: NEVER,
  broken: NEVER,
};

/** How to retry an error or a response by default. */
export function retryRuleFor(failure: unknown): RetryRule {
  try {
    const kind = kindOf(failure);
    const mayHaveRun = kind === 'interrupted' || kind === 'server-error';
    return mayHaveRun && isUnsafeToRepeat(failure) ? NEVER : RULES[kind];
  } catch {
    // A getter threw, and the caller is owed its own error.
    return NEVER;
  }
}
