// Writes limiters' decisions as rate-limit headers.

import { quotaOf } from '../../limiter/decision.js';
import type { Decision, Limiter, RuleDecision } from '../../limiter/types.js';
import { type HeaderFields, wholeSeconds } from './answers.js';

/** A family of rate-limit headers: `X-RateLimit-*`, or the IETF's `RateLimit` and `RateLimit-Policy` as of draft 10. */
export type HeaderDialect = 'x-ratelimit' | 'draft-10';

export const DIALECTS: readonly HeaderDialect[] = ['x-ratelimit', 'draft-10'];

/** One limit's decision about a request. */
export interface Charge {
  /** Identifies the `rateLimit` that made it. */
  source: object;
  limiter: Limiter;
  decision: Decision;
  dialects: readonly HeaderDialect[];
  /** Unix time of the decision. */
  atMs: number;
}

/** Whatever a structured-field string cannot hold unescaped, and the escape character itself. */
const UNSAFE_IN_NAME = /[^ -~]|["\\%]/gu;

/** The headers for all the limits that a request has met, outermost first. */
export function rateLimitHeaders(charges: readonly Charge[]): HeaderFields {
  const headers: HeaderFields = {};
  addXRateLimit(headers, chargesToShow('x-ratelimit', charges));
  addDraft10(headers, chargesToShow('draft-10', charges));
  return headers;
}

/** Without Redis, a refusal's figures say nothing about the subject's usage. */
function chargesToShow(dialect: HeaderDialect, charges: readonly Charge[]): Charge[] {
  return charges.filter(
    ({ decision, dialects }) => decision.reason !== 'store-unavailable' && dialects.includes(dialect),
  );
}

/** A refusal sorts before any limit that allowed the request. */
const room = ({ decision }: Charge): number => (decision.allowed ? decision.remaining : -1);

/** This dialect has room for one limit: the one that refused, or else the one with least left. */
function addXRateLimit(headers: HeaderFields, charges: Charge[]): void {
  if (charges.length === 0) return;
  const { decision, atMs } = charges.reduce((tightest, charge) => (room(charge) < room(tightest) ? charge : tightest));
  const resetAfterMs = Math.max(decision.resetAfterMs, decision.retryAfterMs ?? 0);
  headers['X-RateLimit-Limit'] = String(decision.limit);
  headers['X-RateLimit-Remaining'] = String(decision.remaining);
  // A ban with no end has no reset, and a time would invite the client back.
  if (decision.reason === 'blocked' && decision.retryAfterMs === null) return;
  headers['X-RateLimit-Reset'] = String(wholeSeconds(atMs + resetAfterMs));
}

function addDraft10(headers: HeaderFields, charges: Charge[]): void {
  if (charges.length === 0) return;
  const names: string[] = [];
  let policies = '';
  let states = '';
  for (const { limiter, decision } of charges) {
    for (const ruleName of Object.keys(decision.rules)) {
      const rule = decision.rules[ruleName] as RuleDecision;
      // Clients match the two fields by name, and stacked limiters often both have a rule named `default`.
      let name = ruleName;
      while (names.includes(name)) name = `${limiter.name}/${name}`;
      const item = `${names.length > 0 ? ', ' : ''}"${escapeName(name)}"`;
      names.push(name);
      policies += `${item};q=${rule.limit};w=${Math.max(1, wholeSeconds(rule.windowMs))}`;
      const { remaining, moreAfterMs } = quotaOf(decision, ruleName);
      states += `${item};r=${remaining}${moreAfterMs === null ? '' : `;t=${wholeSeconds(moreAfterMs)}`}`;
    }
  }
  headers['RateLimit-Policy'] = policies;
  headers.RateLimit = states;
}

/** Looking is several times cheaper than replacing, and few names need it. */
function escapeName(name: string): string {
  return name.search(UNSAFE_IN_NAME) < 0 ? name : name.replace(UNSAFE_IN_NAME, encodeURIComponent);
}
