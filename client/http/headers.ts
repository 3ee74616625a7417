import type { Decision, Limiter, RuleDecision } from '../limiter/types.js';
import { type HeaderFields, wholeSeconds } from './answers.js';

/** A family of rate-limit headers: `X-RateLimit-*`, or the IETF's `RateLimit` and `RateLimit-Policy` as of draft 10. */
export type HeaderDialect = 'x-ratelimit' | 'draft-10';

export const DIALECTS: readonly HeaderDialect[] = ['x-ratelimit', 'draft-10'];

/** One limit's decision about a request. */
export interface Charge {
  limiter: Limiter;
  decision: Decision;
  dialects: readonly HeaderDialect[];
  /** Unix time of the decision. */
  atMs: number;
}

/** Whatever a structured-field string cannot hold unescaped, and the escape character itself. */
const UNSAFE_IN_NAME = /[^ -~]|["\\%]/gu;

/** The headers for all the limits that a request has met, outermost first. */
export function rateLimitHeaders(charges: Iterable<Charge>): HeaderFields {
  // Without Redis, a refusal's figures say nothing about the subject's usage.
  const known = [...charges].filter(({ decision }) => decision.reason !== 'store-unavailable');
  const speaking = (dialect: HeaderDialect): Charge[] => known.filter(({ dialects }) => dialects.includes(dialect));
  return { ...xRateLimit(speaking('x-ratelimit')), ...draft10(speaking('draft-10')) };
}

/** This dialect has room for one limit: the one that refused, or else the one with least left. */
function xRateLimit(charges: Charge[]): HeaderFields {
  if (charges.length === 0) return {};
  const room = ({ decision }: Charge): number => (decision.allowed ? decision.remaining : -1);
  const { decision, atMs } = charges.reduce((tightest, charge) => (room(charge) < room(tightest) ? charge : tightest));
  const resetAfterMs = Math.max(decision.resetAfterMs, decision.retryAfterMs ?? 0);
  return {
    'X-RateLimit-Limit': String(decision.limit),
    'X-RateLimit-Remaining': String(decision.remaining),
    'X-RateLimit-Reset': String(wholeSeconds(atMs + resetAfterMs)),
  };
}

function draft10(charges: Charge[]): HeaderFields {
  if (charges.length === 0) return {};
  const policies: string[] = [];
  const states: string[] = [];
  for (const [name, rule] of namedRules(charges)) {
    const item = `"${name.replace(UNSAFE_IN_NAME, encodeURIComponent)}"`;
    policies.push(`${item};q=${rule.limit};w=${Math.max(1, wholeSeconds(rule.windowMs))}`);
    // The draft wants `t` no later than Retry-After, and a bucket has room again long before it is full.
    states.push(`${item};r=${rule.remaining};t=${wholeSeconds(rule.retryAfterMs || rule.resetAfterMs)}`);
  }
  return { 'RateLimit-Policy': policies.join(', '), RateLimit: states.join(', ') };
}

/** Clients match the two fields by name, and stacked limiters often both have a rule named `default`. */
function namedRules(charges: Charge[]): Map<string, RuleDecision> {
  const named = new Map<string, RuleDecision>();
  for (const { limiter, decision } of charges) {
    for (const [ruleName, rule] of Object.entries(decision.rules)) {
      let name = ruleName;
      while (named.has(name)) name = `${limiter.name}/${name}`;
      named.set(name, rule);
    }
  }
  return named;
}
