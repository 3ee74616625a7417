// A reservation is a take that may be allowed with a wait. See lua/limiter/reserve.lua.
import { ConfigError } from '../core/errors.js';
import { toDecision } from './decision.js';
import { NEVER, type TakeRequest, type TakeResult } from './request.js';
import type { RuleSet } from './rules.js';
import type { Reservation } from './types.js';

export function checkReservable({ rules }: RuleSet): void {
  const other = rules.find(({ algorithm }) => algorithm !== 'token-bucket');
  if (other) {
    throw new ConfigError(
      'reserve',
      `needs every rule to be a token-bucket, and ${other.name} is a ${other.algorithm}`,
    );
  }
}

export const longestWaitMs = ({ rules }: TakeResult): number => Math.max(...rules.map(({ waitMs }) => waitMs));

/** Whether a reservation that booked nothing, under `shadow`, would only have had to wait. */
export const wouldGetSlot = ({ maxDelayMs, maxWaitMs = 0 }: TakeRequest, result: TakeResult): boolean =>
  maxDelayMs === 0 && result.status === 'limited' && longestWaitMs(result) <= maxWaitMs;

export function toReservation(result: TakeResult, request: TakeRequest, degraded: boolean): Reservation {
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
