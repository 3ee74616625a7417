import { CircuitOpenError, neverBegan, OverloadedError, StoreUnavailableError } from '../core/errors.js';
import type { Events } from '../core/events.js';
import { defaultOutcome, isOutcome } from './classify.js';
import type { BreakerRegistration } from './twin.js';
import type { CallOutcome } from './types.js';
import { type Denial, type Ticket, ticket } from './verdict.js';

const REFUSALS = {
  open: CircuitOpenError,
  held: CircuitOpenError,
  unavailable: StoreUnavailableError,
  overloaded: OverloadedError,
};

/** Throws the refusal. In shadow it lets the call go instead, unheard by the circuit, as if it had not run. */
export function refuse(
  events: Events,
  { name, settings, counts }: BreakerRegistration,
  subject: string | undefined,
  { why, retryAfterMs }: Denial,
): Ticket {
  const shadow = settings.shadow && why !== 'held';
  const error = new REFUSALS[why](name, retryAfterMs);
  counts[shadow ? 'shadowRefused' : 'refused']++;
  events.emit('refused', { kind: 'breaker', name, subject, code: error.code, retryAfterMs, shadow });
  if (!shadow) throw error;
  return ticket(undefined, undefined, why === 'unavailable');
}

/** Never throws: a `classify` that is at fault gets a warning, and the default decides. */
export function judge(events: Events, registration: BreakerRegistration, threw: boolean, result: unknown): CallOutcome {
  if (threw && neverBegan(result)) return 'ignore';
  const { classify } = registration.settings;
  if (classify !== undefined) {
    let problem = "returned something other than 'success', 'failure', 'ignore' or undefined";
    try {
      const outcome: unknown = classify(threw ? { error: result } : { value: result });
      if (isOutcome(outcome)) return outcome;
      if (outcome === undefined) problem = '';
      else if (outcome instanceof Promise) outcome.catch(() => {});
    } catch {
      problem = 'threw';
    }
    if (problem) events.warn('CLASSIFY_FAILED', `classify of breaker ${JSON.stringify(registration.name)} ${problem}`);
  }
  try {
    return defaultOutcome(threw, result);
  } catch {
    // A strict proxy throws when asked for a field it does not have.
    return threw ? 'failure' : 'success';
  }
}
