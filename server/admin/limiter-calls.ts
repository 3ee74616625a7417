// What operators do to one subject of a limiter. All of it rejects with `RedisFailure` if Redis is down.
import { ConfigError } from '../../client/core/errors.js';
import type { Connected } from '../../client/fleet/runtime.js';
import { calendarOptions } from '../../client/limiter/calendar.js';
import { toDecision } from '../../client/limiter/decision.js';
import { applyLimits, type LimiterSettings } from '../../client/limiter/options.js';
import { makeRequest, type TakeRequest, type TakeResult } from '../../client/limiter/request.js';
import { type Control, inForce, type ResolvedRule, RuleSet } from '../../client/limiter/rules.js';
import * as script from '../../client/limiter/script.js';
import type { Decision, RuleLimits } from '../../client/limiter/types.js';

export type { ControlChange } from '../../client/limiter/script.js';

export interface Target {
  name: string;
  subject: string;
  member?: string | undefined;
}

function locate({ runtime }: Connected, { name, subject }: Target): script.Target {
  return { name, subject, baseKey: runtime.keys.of('limiter', name, subject) };
}

/** One subject, judged by the limits under which it was last charged. */
export interface SubjectUsage {
  /** What a take of 1 would answer, shadow aside. Absent if no rule applies. */
  decision: Decision | undefined;
  /** Each rule as it holds for this subject, any plan and override included. */
  rules: { rule: ResolvedRule; used: number }[];
  control: Control;
  lockedUntil: number | null;
  hasMembers: boolean;
}

/** Without a member, `perMember` rules are left out. */
export async function readUsage(client: Connected, settings: LimiterSettings, target: Target): Promise<SubjectUsage> {
  const { store, runtime } = client;
  const { subject, member } = target;
  const { rules, blockMs } = settings.ruleSet;
  const declared = new RuleSet(
    rules.filter(({ perMember }) => !perMember || member !== undefined),
    blockMs,
  );
  const peekUnder = (limits?: Record<string, RuleLimits>): TakeRequest =>
    makeRequest(declared, subject, locate(client, target).baseKey, { member, limits }, true);

  const plans = plansThatFit(declared, await script.inspect(store, peekUnder(), runtime.now()));
  const request = peekUnder(plans);
  const [inspection, result] = await Promise.all([
    script.inspect(store, request, runtime.now()),
    new Promise<TakeResult>((resolve, reject) => script.take(store, request, runtime, resolve, reject)),
  ]);
  const parts = Object.entries(result.control ?? {}).filter(([, part]) => inForce(part, result.at));
  return {
    decision: result.rules.length > 0 ? toDecision(result, request, false) : undefined,
    rules: result.rules.map(({ rule }, index) => ({ rule, used: inspection.rules[index]?.used ?? 0 })),
    control: Object.fromEntries(parts),
    lockedUntil: lockoutEnd(inspection.lockedUntil, blockMs, result.at),
    hasMembers: inspection.hasMembers,
  };
}

/** A stored plan may have been made for an earlier declaration. */
function plansThatFit(declared: RuleSet, { rules }: script.Inspection): Record<string, RuleLimits> {
  const plans = declared.ruleNames.flatMap((name, index) => {
    const plan = rules[index]?.plan;
    try {
      return plan && applyLimits(declared, { [name]: plan }) ? [[name, plan] as const] : [];
    } catch (error) {
      if (error instanceof ConfigError) return [];
      throw error;
    }
  });
  return Object.fromEntries(plans);
}

/** As lua/limiter/lock.lua judges it: a lockout far longer than `blockMs` is cut to `blockMs`. */
function lockoutEnd(storedEnd: number, blockMs: number, now: number): number | null {
  if (blockMs === 0 || storedEnd <= now) return null;
  return storedEnd - now <= 2 * blockMs ? storedEnd : now + blockMs;
}

/** Forgets usage and lockout under one declaration. Overrides and bans stay. */
export async function resetUsage(client: Connected, { ruleSet }: LimiterSettings, target: Target): Promise<void> {
  await script.reset(client.store, ruleSet, { ...locate(client, target), member: ruleSet.checkMember(target.member) });
}

/** Gives the override and ban in force before and after `change`. Without a change it only reads. */
export function control(
  client: Connected,
  target: Target,
  change?: script.ControlChange,
): Promise<{ before: Control; after: Control }> {
  return script.control(client.store, locate(client, target), change);
}

/** The settings as a declaration with every default filled in, in the form it was made in: one rule, or several. */
export function effectiveOptions({
  ruleSet,
  consistency,
  shadow,
  whenRedisDown,
}: LimiterSettings): Record<string, unknown> {
  const rules = ruleSet.rules.map(({ name, algorithm, limit, windowMs, capacity, aligned, perMember, calendar }) => {
    if (calendar) return [name, { algorithm, limit, ...calendarOptions(calendar), perMember }] as const;
    const burst = algorithm === 'token-bucket' ? capacity : undefined;
    return [name, { algorithm, limit, windowMs, burst, align: aligned && 'clock', perMember }] as const;
  });
  const single = rules.length === 1 && rules[0]?.[0] === 'default' ? rules[0][1] : undefined;
  return {
    ...(single ?? { rules: Object.fromEntries(rules) }),
    blockMs: ruleSet.blockMs,
    consistency,
    shadow,
    whenRedisDown,
  };
}
