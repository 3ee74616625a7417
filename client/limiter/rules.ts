// The rules that a call is judged by, and the keys that hold their usage.
//
// A rule's numbers come in layers, and each replaces the numbers that it sets: the declaration, an operator's patch, a
// plan, the call's own `limits`, and the subject's permanent and temporary overrides. plans.ts resolves what the call
// brings. Redis then applies what operators have set on the subject, and `rulesInForce` does the same here.
import { ConfigError } from '../core/errors.js';
import { checkSubject, MAX_COUNT, MAX_DURATION_MS, MAX_QUOTA } from '../core/validate.js';
import { encode } from '../redis/keys.js';
import { type Bounds, boundsAround, type Calendar } from './calendar.js';
import type { Algorithm, Period, RuleLimits } from './types.js';

export const MAX_LOG_LIMIT = 100_000;
export const MAX_REFILL_MS = 2 * MAX_DURATION_MS;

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
  readonly warnAt?: number | undefined;
  /** The plan and limits that the call came with, if any, for Redis to store with the usage. See plans.ts. */
  readonly note?: string | undefined;
}

/** All of a limiter's rules as they are under each plan, by the plan's name. */
export type Plans = ReadonlyMap<string, readonly ResolvedRule[]>;

/** The rule with other numbers. It does not check them: see `applyLimits`. */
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

/** An override, a ban or an assignment, and who set it. Times are Redis's. */
export interface ControlPart {
  at: number;
  expiresAt?: number | undefined;
  reason?: string;
  by?: string;
}

/** What operators have set on one subject. Redis keeps it in the subject's control key. */
export interface Control {
  override?: Override;
  /** The permanent override, while `override` is a temporary one. */
  baseOverride?: Override;
  ban?: ControlPart;
  assignment?: ControlPart & { plan: string };
}

export type Override = ControlPart & { limits: Record<string, RuleLimits> };

/** Redis accepts some text that is not JSON, such as a raw line break. Its decision stands, so this does not throw. */
export function parseControl(text: string): Control | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Gives the part, unless it has ended. */
export function inForce<Part extends ControlPart>(part: Part | undefined, now: number): Part | undefined {
  return part && (part.expiresAt ?? Infinity) > now ? part : undefined;
}

/** The plan that is assigned to the subject, unless the assignment has ended or the limiter has no such plan. */
export function assignedPlan({ plans }: RuleSet, control: Control | undefined, now: number): string | undefined {
  const plan = inForce(control?.assignment, now)?.plan;
  return plan !== undefined && plans.has(plan) ? plan : undefined;
}

/**
 * The rules that a subject is judged by: a call's, with what operators have set on top, as in lua/limiter/rules.lua.
 * Decisions, outages and the admin API all get a subject's limits from here.
 */
export function rulesInForce(ruleSet: RuleSet, control: Control | undefined, now: number): readonly ResolvedRule[] {
  if (control === undefined) return ruleSet.rules;
  const plan = assignedPlan(ruleSet, control, now);
  const rules = plan === undefined ? ruleSet.rules : (ruleSet.plans.get(plan) as ResolvedRule[]);
  return withOverride(withOverride(rules, control.baseOverride), inForce(control.override, now));
}

function withOverride(rules: readonly ResolvedRule[], override: Override | undefined): readonly ResolvedRule[] {
  if (override === undefined) return rules;
  const { limits } = override;
  return rules.map((rule) =>
    Object.hasOwn(limits, rule.name) ? withLimits(rule, limits[rule.name] as RuleLimits) : rule,
  );
}

/** Throws a `ConfigError` that names `field` if there is no such rule. */
export function indexOfRule(names: readonly string[], rule: string, field: string): number {
  const index = names.indexOf(rule);
  if (index >= 0) return index;
  throw new ConfigError(`${field}.${rule}`, `is not a rule of this limiter (its rules: ${names.join(', ')})`);
}

/** The plans as lua/limiter/plans.lua reads them. It adds to `calendars` those that only a plan has. */
function encodePlans(plans: Plans, calendars: (Calendar | undefined)[]): string {
  const placeOf = (calendar: Calendar | undefined): number => {
    const { period, timeZone, anchorDay } = calendar ?? {};
    const index = calendars.findIndex(
      (each) => each?.period === period && each?.timeZone === timeZone && each?.anchorDay === anchorDay,
    );
    return index < 0 ? calendars.push(calendar) : index + 1;
  };
  const rows = [...plans].map(([name, rules], number) => {
    const numbers = rules.map(({ limit, windowMs, burst, calendar }) => [limit, windowMs, burst, placeOf(calendar)]);
    return [`;${encode(name)}=${number}`, ...numbers].join('|');
  });
  return rows.join('');
}

/** Quotient and remainder of (a * b + c) / d, for a sum that is not negative. */
export function muldiv(a: number, b: number, c: number, d: number): [number, number] {
  const sum = BigInt(a) * BigInt(b) + BigInt(c);
  return [Number(sum / BigInt(d)), Number(sum % BigInt(d))];
}

/** The time from a bucket's last refill until `tokens` have flowed back, as in lua/limiter/token-bucket.lua. */
export function refillMs(
  { windowMs, limit }: Pick<ResolvedRule, 'windowMs' | 'limit'>,
  tokens: number,
  credit: number,
): number {
  const rounding = limit - 1 - credit;
  const sum = windowMs * tokens + rounding;
  // Below 2^52 a double is exact, and far quicker than a BigInt.
  const ms = sum < 2 ** 52 ? Math.floor(sum / limit) : muldiv(windowMs, tokens, rounding, limit)[0];
  return Math.min(ms, MAX_REFILL_MS);
}

/** One letter each, to keep keys short. Each algorithm has its own, so changing it never meets a key of the wrong type. */
const KEY_PARTS: Record<Algorithm, string> = { 'token-bucket': ':b', 'fixed-window': ':w', 'sliding-log': ':l' };
/** Each period has its own too, so that a month's usage is never held against a day's limit. */
const CALENDAR_KEY_PARTS: Record<Period, string> = { day: ':qd', week: ':qw', month: ':qm' };

/** The length of a first lockout, which is 0 if there are none, and the most that it doubles to. */
export interface LockoutLengths {
  readonly blockMs: number;
  readonly maxBlockMs: number;
}

/** The rules that one call is judged by, and the keys they are kept in. */
export class RuleSet {
  /** What the scripts are sent. */
  readonly spec: string;
  readonly ruleNames: readonly string[];
  readonly planNames: readonly string[];
  readonly plansText: string;
  readonly hasMembers: boolean;
  readonly hasCalendar: boolean;
  readonly blockMs: number;
  readonly maxBlockMs: number;
  readonly doublesLockouts: boolean;
  /** Some rule has `warnAt`. */
  readonly warns: boolean;
  /** It has no sliding log, members, warnings or lockouts, so lua/limiter/take-plain.lua can decide its takes. */
  readonly isPlain: boolean;
  readonly #keySuffixes: string[];
  /** Those, and the control key's. */
  readonly #plainSuffixes: string[];
  /** That of each rule, and then any others that an assigned plan could need. */
  readonly #calendars: (Calendar | undefined)[];
  /** The last answer of `periodsAround`, and the times that it holds for. */
  #periods = { json: '', from: 0, until: 0 };

  /** `plans` are what an assignment puts in the place of `rules`. */
  constructor(
    readonly rules: readonly ResolvedRule[],
    { blockMs, maxBlockMs }: LockoutLengths,
    readonly plans: Plans,
  ) {
    this.ruleNames = rules.map(({ name }) => name);
    this.planNames = [...plans.keys()];
    this.#calendars = rules.map(({ calendar }) => calendar);
    this.plansText = encodePlans(plans, this.#calendars);
    this.blockMs = blockMs;
    this.maxBlockMs = maxBlockMs;
    this.doublesLockouts = blockMs > 0 && maxBlockMs > blockMs;
    this.warns = rules.some(({ warnAt }) => warnAt !== undefined);
    this.spec = JSON.stringify({
      rules,
      blockMs: blockMs || undefined,
      maxBlockMs: this.doublesLockouts ? maxBlockMs : undefined,
      plans: this.plansText || undefined,
      warns: this.warns || undefined,
    });
    this.hasMembers = rules.some(({ perMember }) => perMember);
    this.hasCalendar = rules.some(({ calendar }) => calendar);
    const hasExtras = this.hasMembers || this.warns || blockMs > 0;
    this.isPlain = !hasExtras && rules.length > 0 && rules.every(({ algorithm }) => algorithm !== 'sliding-log');
    this.#keySuffixes = rules.map(({ name, algorithm, calendar }) => {
      const part = calendar ? CALENDAR_KEY_PARTS[calendar.period] : KEY_PARTS[algorithm];
      return name === 'default' ? part : `${part}.${encode(name)}`;
    });
    this.#plainSuffixes = [...this.#keySuffixes, controlKey('')];
  }

  withRules(rules: readonly ResolvedRule[], plans: Plans): RuleSet {
    return new RuleSet(rules, this, plans);
  }

  get maxCost(): number {
    return this.hasCalendar ? MAX_QUOTA : MAX_COUNT;
  }

  /** For lua/limiter/rules.lua, in JSON. Empty if there is no calendar rule. */
  periodsAround(now: number): string {
    if (this.hasCalendar && !(this.#periods.from <= now && now < this.#periods.until)) {
      const periods = this.#calendars.map((calendar): Bounds | [] => (calendar ? boundsAround(calendar, now) : []));
      const from = Math.max(...periods.map((bounds) => bounds[1] ?? -Infinity));
      const until = Math.min(...periods.map((bounds) => bounds[2] ?? Infinity));
      this.#periods = { json: JSON.stringify(periods), from, until };
    }
    return this.#periods.json;
  }

  /** Names what a rule counts. Unlike its index, this stays the same when a redeclaration adds or removes other rules. */
  usageName(index: number): string {
    const suffix = this.#keySuffixes[index] as string;
    return this.rules[index]?.perMember ? `${suffix} member` : suffix;
  }

  /** Whether both count the same things, in the same order, whatever their numbers. */
  countsLike(other: RuleSet): boolean {
    const { rules } = this;
    return rules.length === other.rules.length && rules.every((_, i) => this.usageName(i) === other.usageName(i));
  }

  /** Gives the member percent-encoded. Throws `ConfigError`. */
  checkMember(member: unknown): string | undefined {
    if (member === undefined) return undefined;
    if (!this.hasMembers) throw new ConfigError('member', 'would be ignored: this limiter has no perMember rule');
    return encode(checkSubject(member, 'member'));
  }

  /** In the order of lua/limiter/take-one.lua. `member` is encoded. */
  keys(baseKey: string, member: string | undefined): string[] {
    if (this.isPlain) return this.#plainSuffixes.map((suffix) => baseKey + suffix);
    const keys = this.stateKeys(baseKey, member);
    keys.push(controlKey(baseKey));
    if (this.blockMs > 0 || member !== undefined) keys.push(lockKey(baseKey, undefined));
    if (member !== undefined) keys.push(membersKey(baseKey), lockKey(baseKey, member));
    if (!this.warns) return keys;
    for (const [index, { warnAt }] of this.rules.entries()) if (warnAt) keys.push(warnedKey(keys[index] as string));
    return keys;
  }

  /** In the rules' order. */
  stateKeys(baseKey: string, member: string | undefined): string[] {
    return this.rules.map((_, index) => this.stateKey(index, baseKey, member));
  }

  stateKey(index: number, baseKey: string, member: string | undefined): string {
    const key = baseKey + this.#keySuffixes[index];
    return this.rules[index]?.perMember ? `${key}:${member}` : key;
  }

  /** What a reset deletes: one member's keys, or those of the subject itself. */
  usageKeys(baseKey: string, member: string | undefined): string[] {
    const owned = this.rules.flatMap(({ perMember = false }, index) =>
      perMember === (member !== undefined) ? [this.stateKey(index, baseKey, member)] : [],
    );
    return [...owned, ...owned.map(warnedKey), lockKey(baseKey, member)];
  }
}

export const controlKey = (baseKey: string): string => `${baseKey}:c`;

export const membersKey = (baseKey: string): string => `${baseKey}:members`;

export const gapsKey = (baseKey: string): string => `${baseKey}:gaps`;

/** As in lua/limiter/threshold.lua. No encoded name has a `#`. */
export const warnedKey = (stateKey: string): string => `${stateKey}#warned`;

export const lockKey = (baseKey: string, member: string | undefined): string =>
  member === undefined ? `${baseKey}:lock` : `${baseKey}:lock:${member}`;

/** Names a subject, or one of its members, in a replica's memory. It is in the subject's Cluster slot. */
export const ownerKey = (baseKey: string, member: string | undefined): string =>
  member === undefined ? baseKey : `${baseKey}:${member}`;
