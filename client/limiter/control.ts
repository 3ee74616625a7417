import { ConfigError } from '../core/errors.js';
import type { Runtime } from '../fleet/runtime.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import { checkMember, makeAsk } from './ask.js';
import { toDecision } from './decision.js';
import type { LimiterSettings } from './options.js';
import { type Control, inForce } from './outcome.js';
import { controlKey, Plan } from './plan.js';
import * as redis from './redis-store.js';
import type { Decision, RuleLimits } from './types.js';

// What the admin layer does to one subject of a limiter. All of it rejects with `RedisFailure` if Redis is down.

export interface Target {
  name: string;
  subject: string;
  member?: string | undefined;
}

/** Sets an override or a ban, or lifts it if `value` is absent. Check `limits` with `applyLimits` first. */
export interface ControlChange {
  part: 'override' | 'ban';
  value?: { limits?: Record<string, RuleLimits> | undefined; reason?: string | undefined; by?: string | undefined };
  forMs?: number | undefined;
}

/** What a take of 1 would answer, shadow aside. Without a member, `perMember` rules are left out. */
export async function readUsage(
  { store, keys }: Runtime,
  { plan: declared }: LimiterSettings,
  { name, subject, member }: Target,
): Promise<{ decision: Decision; control: Control }> {
  const rules = declared.rules.filter(({ perMember }) => !perMember || member !== undefined);
  if (rules.length === 0) throw new ConfigError('member', 'is required: every rule of this limiter is perMember');
  const ask = makeAsk(new Plan(rules, declared.blockMs), subject, keys.of('limiter', name, subject), { member }, true);
  const outcome = await redis.consult(store as Store, ask);
  return { decision: toDecision(outcome, ask, false), control: inForceAt(outcome.control ?? {}, outcome.at) };
}

function inForceAt(control: Control, now: number): Control {
  return Object.fromEntries(Object.entries(control).filter(([, part]) => inForce(part, now)));
}

/** Forgets usage and lockout under one declaration. Overrides and bans stay. */
export async function resetUsage({ store, keys }: Runtime, { plan }: LimiterSettings, target: Target): Promise<void> {
  const { name, subject, member } = target;
  await redis.reset(store as Store, plan, keys.of('limiter', name, subject), checkMember(plan, member));
}

/** The override and ban in force before and after `change`. Without a change it only reads. */
export async function control(
  { store, keys }: Runtime,
  { name, subject }: Target,
  change?: ControlChange,
): Promise<{ before: Control; after: Control }> {
  const key = controlKey(keys.of('limiter', name, subject));
  const [before, after] = await (store as Store).call(scripts.limiterControl, [key], 0, { name, subject, ...change });
  return { before: JSON.parse(before as string), after: JSON.parse(after as string) };
}

/** The settings as a declaration with every default filled in, in the form it was made in: one rule, or several. */
export function effectiveOptions({ plan, shadow, whenRedisDown }: LimiterSettings): Record<string, unknown> {
  const rules = plan.rules.map(({ name, algorithm, limit, windowMs, capacity, aligned, perMember }) => {
    const burst = algorithm === 'token-bucket' ? capacity : undefined;
    return [name, { algorithm, limit, windowMs, burst, align: aligned && 'clock', perMember }] as const;
  });
  const single = rules.length === 1 && rules[0]?.[0] === 'default' ? rules[0][1] : undefined;
  return { ...(single ?? { rules: Object.fromEntries(rules) }), blockMs: plan.blockMs, shadow, whenRedisDown };
}
