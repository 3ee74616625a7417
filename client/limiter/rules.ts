import { ConfigError } from '../core/errors.js';
import { checkSubject, MAX_COUNT, MAX_QUOTA } from '../core/validate.js';
import { encode } from '../redis/keys.js';
import { type Bounds, boundsAround, type Calendar } from './calendar.js';
import type { Algorithm, Period, RuleLimits } from './types.js';

export const MAX_LOG_LIMIT = 100_000;

/** A rule with its defaults, as the scripts and the local limiter take it. See lua/limiter/algorithms.lua. */
export interface ResolvedRule {
  readonly name: string;
  readonly algorithm: Algorithm;
  readonly limit: number;
  readonly windowMs: number;
  /** Only if someone set it: otherwise it follows `limit`, whoever changes that. */
  readonly burst: number | undefined;
  /** The most that can be spent at once: `burst` for a bucket, and otherwise `limit`. */
  readonly capacity: number;
  readonly aligned: boolean | undefined;
  readonly perMember: boolean | undefined;
  /** Of a calendar quota, whose `windowMs` is only the usual length of its longest period. */
  readonly calendar?: Calendar | undefined;
  /** The call's own limits, encoded, if it gave any for this rule. */
  readonly plan?: string | undefined;
}

export function withLimits(rule: ResolvedRule, limits: RuleLimits): ResolvedRule {
  if (rule.calendar) return withQuota(rule, rule.calendar, limits);
  const { limit: wanted = rule.limit, windowMs = rule.windowMs, burst = rule.burst } = limits;
  const limit = Math.min(wanted, rule.algorithm === 'sliding-log' ? MAX_LOG_LIMIT : MAX_COUNT);
  // A limit of 0 refuses everything, whatever the burst.
  const capacity = rule.algorithm === 'token-bucket' && limit > 0 ? (burst ?? limit) : limit;
  return { ...rule, limit, windowMs, burst, capacity };
}

function withQuota(rule: ResolvedRule, calendar: Calendar, limits: RuleLimits): ResolvedRule {
  const { limit = rule.limit, timeZone = calendar.timeZone, anchorDay = calendar.anchorDay } = limits;
  return { ...rule, limit, capacity: limit, calendar: { period: calendar.period, timeZone, anchorDay } };
}

/** One letter each, to keep keys short. Each algorithm has its own, so changing it never meets a key of the wrong type. */
const KEY_PARTS: Record<Algorithm, string> = { 'token-bucket': ':b', 'fixed-window': ':w', 'sliding-log': ':l' };
/** Each period has its own too, so that a month's usage is never held against a day's limit. */
const CALENDAR_KEY_PARTS: Record<Period, string> = { day: ':qd', week: ':qw', month: ':qm' };

/** The rules that one call is judged by, and the keys they are kept in. */
export class RuleSet {
  /** What the scripts are sent. */
  readonly spec: string;
  readonly hasMembers: boolean;
  readonly hasCalendar: boolean;
  /** It has one rule, a bucket or a fixed window, for the whole subject. No patch or plan changes this. */
  readonly isPlain: boolean;
  readonly #parts: string[];

  constructor(
    readonly rules: readonly ResolvedRule[],
    readonly blockMs: number,
  ) {
    this.spec = JSON.stringify({ rules, blockMs: blockMs || undefined });
    this.hasMembers = rules.some(({ perMember }) => perMember);
    this.hasCalendar = rules.some(({ calendar }) => calendar);
    const only = rules.length === 1 && !this.hasMembers && !this.hasCalendar ? rules[0]?.algorithm : undefined;
    this.isPlain = only === 'token-bucket' || only === 'fixed-window';
    this.#parts = rules.map(({ name, algorithm, calendar }) => {
      const part = calendar ? CALENDAR_KEY_PARTS[calendar.period] : KEY_PARTS[algorithm];
      return name === 'default' ? part : `${part}.${encode(name)}`;
    });
  }

  get maxCost(): number {
    return this.hasCalendar ? MAX_QUOTA : MAX_COUNT;
  }

  /** For lua/limiter/periods.lua. */
  periodsAround(now: number): (Bounds | [])[] | undefined {
    return this.hasCalendar
      ? this.rules.map(({ calendar }) => (calendar ? boundsAround(calendar, now) : []))
      : undefined;
  }

  get ruleNames(): string[] {
    return this.rules.map(({ name }) => name);
  }

  indexOf(rule: string, field: string): number {
    const index = this.rules.findIndex(({ name }) => name === rule);
    if (index >= 0) return index;
    const known = this.ruleNames.join(', ');
    throw new ConfigError(`${field}.${rule}`, `is not a rule of this limiter (its rules: ${known})`);
  }

  /** Gives the member percent-encoded. Throws `ConfigError`. */
  checkMember(member: unknown): string | undefined {
    if (member === undefined) return undefined;
    if (!this.hasMembers) throw new ConfigError('member', 'would be ignored: this limiter has no perMember rule');
    return encode(checkSubject(member, 'member'));
  }

  /** In the order of lua/limiter/take-one.lua. `member` is encoded. */
  keys(baseKey: string, member: string | undefined): string[] {
    if (this.isPlain && this.blockMs === 0) return [baseKey + this.#parts[0], controlKey(baseKey)];
    const keys = this.stateKeys(baseKey, member);
    keys.push(controlKey(baseKey));
    if (this.blockMs > 0 || member !== undefined) keys.push(lockKey(baseKey, undefined));
    if (member !== undefined) keys.push(membersKey(baseKey), lockKey(baseKey, member));
    return keys;
  }

  /** In the rules' order. */
  stateKeys(baseKey: string, member: string | undefined): string[] {
    return this.rules.map((_, index) => this.stateKey(index, baseKey, member));
  }

  stateKey(index: number, baseKey: string, member: string | undefined): string {
    const key = baseKey + this.#parts[index];
    return this.rules[index]?.perMember ? `${key}:${member}` : key;
  }

  /** What a reset deletes: one member's keys, or those of the subject itself. */
  usageKeys(baseKey: string, member: string | undefined): string[] {
    const owned = this.rules.flatMap(({ perMember = false }, index) =>
      perMember === (member !== undefined) ? [this.stateKey(index, baseKey, member)] : [],
    );
    return [...owned, lockKey(baseKey, member)];
  }
}

export const controlKey = (baseKey: string): string => `${baseKey}:c`;

export const membersKey = (baseKey: string): string => `${baseKey}:members`;

export const gapsKey = (baseKey: string): string => `${baseKey}:gaps`;

export const lockKey = (baseKey: string, member: string | undefined): string =>
  member === undefined ? `${baseKey}:lock` : `${baseKey}:lock:${member}`;

/** Names a subject, or one of its members, in a replica's memory. It is in the subject's Cluster slot. */
export const ownerKey = (baseKey: string, member: string | undefined): string =>
  member === undefined ? baseKey : `${baseKey}:${member}`;
