import { ConfigError } from '../core/errors.js';
import { encode } from '../redis/keys.js';
import type { Algorithm, RuleLimits } from './types.js';

export const MAX_LOG_LIMIT = 100_000;

/** A rule as the scripts and the twin take it. See lua/limiter/algorithms.lua. */
export interface PlannedRule {
  readonly name: string;
  readonly algorithm: Algorithm;
  readonly limit: number;
  readonly windowMs: number;
  /** Only if someone set it: otherwise it follows `limit`, whoever changes that. */
  readonly burst: number | undefined;
  /** The most that can be held. */
  readonly capacity: number;
  readonly aligned: boolean | undefined;
  readonly perMember: boolean | undefined;
}

export function withLimits(rule: PlannedRule, limits: RuleLimits): PlannedRule {
  const { limit: wanted = rule.limit, windowMs = rule.windowMs, burst = rule.burst } = limits;
  const limit = rule.algorithm === 'sliding-log' ? Math.min(wanted, MAX_LOG_LIMIT) : wanted;
  // A limit of 0 refuses everything, whatever the burst.
  const capacity = rule.algorithm === 'token-bucket' && limit > 0 ? (burst ?? limit) : limit;
  return { ...rule, limit, windowMs, burst, capacity };
}

/** One letter each, as a million subjects carry it. A change of algorithm leads to a new key, never a wrong type. */
const KEY_PARTS: Record<Algorithm, string> = { 'token-bucket': ':b', 'fixed-window': ':w', 'sliding-log': ':l' };

/** The rules that one call is judged by, and the keys they are kept in. */
export class Plan {
  /** What the scripts are sent. */
  readonly spec: string;
  readonly hasMembers: boolean;
  readonly #parts: string[];

  constructor(
    readonly rules: readonly PlannedRule[],
    readonly blockMs: number,
  ) {
    this.spec = JSON.stringify({ rules, blockMs: blockMs || undefined });
    this.hasMembers = rules.some(({ perMember }) => perMember);
    this.#parts = rules.map(
      ({ name, algorithm }) => KEY_PARTS[algorithm] + (name === 'default' ? '' : `.${encode(name)}`),
    );
  }

  indexOf(rule: string, field: string): number {
    const index = this.rules.findIndex(({ name }) => name === rule);
    if (index >= 0) return index;
    const known = this.rules.map(({ name }) => name).join(', ');
    throw new ConfigError(`${field}.${rule}`, `is not a rule of this limiter (its rules: ${known})`);
  }

  /** In the order of lua/limiter/take.lua. `member` is encoded. */
  keys(stem: string, member: string | undefined): string[] {
    const keys = [controlKey(stem)];
    for (let i = 0; i < this.rules.length; i++) keys.push(this.stateKey(i, stem, member));
    if (this.blockMs > 0 || member !== undefined) keys.push(lockKey(stem, undefined));
    if (member !== undefined) keys.push(membersKey(stem), lockKey(stem, member));
    return keys;
  }

  stateKey(index: number, stem: string, member: string | undefined): string {
    const key = stem + this.#parts[index];
    return this.rules[index]?.perMember ? `${key}:${member}` : key;
  }

  /** What a reset deletes: one member's keys, or those of the subject itself. */
  usageKeys(stem: string, member: string | undefined): string[] {
    const owned = this.rules.flatMap(({ perMember = false }, index) =>
      perMember === (member !== undefined) ? [this.stateKey(index, stem, member)] : [],
    );
    return [...owned, lockKey(stem, member)];
  }
}

export const controlKey = (stem: string): string => `${stem}:c`;

export const membersKey = (stem: string): string => `${stem}:members`;

export const lockKey = (stem: string, member: string | undefined): string =>
  member === undefined ? `${stem}:lock` : `${stem}:lock:${member}`;
