// The arguments and replies of the scripts in lua/limiter, but for those of take-call.ts.
// All of these fail with `RedisFailure` if Redis is down.
import { RedisFailure, type Script, type Values } from '../redis/call.js';
import { encode } from '../redis/keys.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import type { Correction, TakeRequest } from './request.js';
import { type Control, type ControlPart, controlKey, gapsKey, membersKey, type RuleSet } from './rules.js';
import { clockJumps, withPeriods } from './take-call.js';
import { type Crossing, parseCrossings } from './threshold.js';
import type { RuleLimits } from './types.js';

/** Redis's clock picks among the periods that are sent. If none fits, the script only says what the time is. */
async function callWithPeriods(
  store: Store,
  script: Script,
  keys: readonly string[],
  ruleSet: RuleSet,
  args: object,
  now: number,
): Promise<{ values: Values; at: number }> {
  const send = (around: number): Promise<{ values: Values; at: number }> =>
    new Promise((done, reject) => {
      const text = withPeriods(args, ruleSet.periodsAround(around));
      const resolve = (values: Values, at: number): void => done({ values, at });
      store.submit({ script, keys, spec: ruleSet.spec, encode: () => text, resolve, reject });
    });
  let reply = await send(now);
  if (reply.values.length === 0) reply = await send(reply.at);
  if (reply.values.length === 0) throw clockJumps();
  return reply;
}

/** What Redis holds for a subject, beyond what a peek answers. */
export interface Inspection {
  hasMembers: boolean;
  /** In the rules' order. */
  rules: InspectedRule[];
}

export interface InspectedRule {
  /** It includes debt that a take would forgive. */
  used: number;
  /** What the last take came with: see plans.ts. `undefined` if the rule has no key. */
  note: string | undefined;
  /** Of a calendar quota: when its period ends. */
  resetsAt: number;
  /** Of a calendar quota: the total of the period before, or 0 if none is on record. */
  previousUsed: number;
}

export async function inspect(
  store: Store,
  { ruleSet, baseKey, member }: TakeRequest,
  now: number,
): Promise<Inspection> {
  const { rules } = ruleSet;
  const keys = [...ruleSet.stateKeys(baseKey, member), controlKey(baseKey), membersKey(baseKey)];
  const reply = await callWithPeriods(store, scripts.limiterInspect, keys, ruleSet, {}, now);
  const [hasMembers, ...values] = reply.values;
  return {
    hasMembers: hasMembers === 1,
    rules: rules.map((_, index) => {
      const [used, note, resetsAt, previousUsed] = values.slice(4 * index) as [number, string | 0, number, number];
      return { used, note: note === 0 ? undefined : note, resetsAt, previousUsed };
    }),
  };
}

/** What a settle did besides changing usage. */
export interface Settled {
  /** Whose lockouts its refund took back. */
  lifted: { subject: boolean; member: boolean };
  crossings: Crossing[] | undefined;
}

export async function settle(
  store: Store,
  request: TakeRequest,
  corrections: Correction[],
  now: number,
): Promise<Settled> {
  const { ruleSet, baseKey, member } = request;
  const keys = [...ruleSet.keys(baseKey, member), gapsKey(baseKey)];
  const { values } = await callWithPeriods(store, scripts.limiterSettle, keys, ruleSet, { member, corrections }, now);
  return { lifted: { subject: values[0] === 1, member: values[1] === 1 }, crossings: parseCrossings(values[2]) };
}

/** Units of one rule that were admitted without Redis. See lua/limiter/charge-late.lua. */
export interface LateChargeArgs {
  readonly index: number;
  readonly amount: number;
  readonly endsAt: number;
  readonly windowMs: number;
  readonly reserved: boolean;
}

/** Where Redis put a late charge, as a refund needs to know. */
export interface Charged extends Pick<Correction, 'at' | 'used' | 'resetMs' | 'windowMs' | 'chargeId'> {
  /** Less than was sent, if the rule could hold no more. */
  readonly amount: number;
}

/** `charged` has nothing for a charge that came too late to count. */
export async function chargeLate(
  store: Store,
  { ruleSet, baseKey, member }: TakeRequest,
  lateCharges: readonly LateChargeArgs[],
  now: number,
): Promise<{ charged: (Charged | undefined)[]; crossings: Crossing[] | undefined }> {
  // A late charge has more fields than the script reads.
  const charges = lateCharges.map(({ index, amount, endsAt, windowMs, reserved }) => {
    return { index, amount, endsAt, windowMs, reserved };
  });
  const keys = ruleSet.keys(baseKey, member);
  const args = { member, charges };
  const { values, at } = await callWithPeriods(store, scripts.limiterChargeLate, keys, ruleSet, args, now);
  const charged = charges.map((_, index) => {
    const ofCharge = values.slice(5 * index, 5 * index + 5) as [number, number, number, number, number];
    const [amount, used, resetMs, windowMs, chargeId] = ofCharge;
    return amount > 0 ? { amount, at, used, resetMs, windowMs, chargeId } : undefined;
  });
  return { charged, crossings: parseCrossings(values.at(-1)) };
}

/** One subject of a limiter, or one member of it. */
export interface Target {
  name: string;
  subject: string;
  baseKey: string;
  /** Percent-encoded. */
  member?: string | undefined;
}

/** Forgets one member, or the subject with all its members. `from` is the id of a client that need not be told. */
export async function reset(store: Store, ruleSet: RuleSet, target: Target, from?: string): Promise<void> {
  const { name, subject, baseKey, member } = target;
  const forget = (keys: string[], members: Values, notice?: object): Promise<Values> =>
    store.call(scripts.limiterReset, [membersKey(baseKey), ...keys], 0, { members, notice });
  const notice = { name, subject, member, from };
  let listed = await forget(ruleSet.usageKeys(baseKey, member), member === undefined ? [] : [member], notice);
  if (member !== undefined || !ruleSet.hasMembers) return;
  // A member that comes back meanwhile has been reset once already, and busy ones must not keep this going.
  const done = new Set<string | number>();
  while (listed.some((each) => !done.has(each))) {
    for (const each of listed) done.add(each);
    const keys = listed.flatMap((each) => ruleSet.usageKeys(baseKey, String(each)));
    listed = await forget(keys, listed);
  }
  // Replicas may have learnt a member's old state again since the first notice.
  if (done.size > 0) await forget([], [], notice);
}

/** Sets a part of a subject's control key, or lifts it if `value` is absent. `limits` and `plan` must have been checked. */
export interface ControlChange {
  part: 'override' | 'ban' | 'assignment';
  /** Which override to lift. Default: the top one. One that is set goes into the layer that its end implies. */
  layer?: 'temporary' | 'permanent' | undefined;
  /** Nothing is changed unless this is what the change replaces. `null` expects none. */
  expected?: Pick<ControlPart, 'at'> | null | undefined;
  value?: {
    limits?: Record<string, RuleLimits> | undefined;
    plan?: string | undefined;
    reason?: string | undefined;
    by?: string | undefined;
    /** When it was first set, if it is being restored. Default now. */
    at?: number | undefined;
    /** When it ends, in place of `forMs`. A time that has passed lifts it. */
    expiresAt?: number | undefined;
  };
  forMs?: number | undefined;
}

/**
 * Gives what is in force before and after `change`. Without a change it only reads. `conflict` is set if nothing was
 * changed because of `expected`: it is what was found in its place.
 */
export async function control(
  store: Store,
  { name, subject, baseKey }: Target,
  change?: ControlChange,
): Promise<{ before: Control; after: Control; conflict?: Partial<ControlPart> }> {
  const { expected, value } = change ?? {};
  const planKey = value?.plan && encode(value.plan);
  // Lua reads JSON's `null` as a value that is true.
  const args = { name, subject, ...change, expected: expected === null ? false : expected?.at, planKey };
  const texts = await store.call(scripts.limiterControl, [controlKey(baseKey)], 0, args);
  const [before, after, conflict] = texts.map((text) => JSON.parse(text as string));
  return { before, after, conflict };
}

/** Waits for a call, and gives the failure if Redis did not answer it. */
export async function failureOf(call: Promise<void>): Promise<RedisFailure | undefined> {
  try {
    await call;
    return undefined;
  } catch (error) {
    if (error instanceof RedisFailure) return error;
    throw error;
  }
}
