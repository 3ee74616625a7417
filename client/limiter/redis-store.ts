import type { Values } from '../redis/call.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import { type Ask, costAt } from './ask.js';
import { type Control, type Outcome, type Receipt, underControl, VERDICTS, type Verdict } from './outcome.js';
import { membersKey, type Plan } from './plan.js';

const VALUES_PER_RULE = 3;

/** The arguments of lua/limiter/take.lua. */
export function encodeArgs({ plan, costs, peek, member }: Ask): string | number {
  if (typeof costs === 'number' && !peek && member === undefined) return costs;
  return JSON.stringify({ costs: plan.rules.map((_, index) => costAt(costs, index)), peek, member });
}

/** Reads the reply of lua/limiter/take.lua. */
export function decodeOutcome(values: Values, plan: Plan, at: number): Outcome {
  const tail = plan.rules.length * VALUES_PER_RULE;
  const isPlain = values.length === tail;
  const control: Control | undefined = isPlain || !values[tail + 2] ? undefined : JSON.parse(String(values[tail + 2]));
  const rules = underControl(plan.rules, control, at).map((rule, index) => ({
    rule,
    used: values[index * VALUES_PER_RULE] as number,
    resetMs: values[index * VALUES_PER_RULE + 1] as number,
    mark: values[index * VALUES_PER_RULE + 2] as number,
    waitMs: isPlain ? 0 : (values[tail + 3 + index] as number),
  }));
  const verdict = isPlain ? 'allowed' : (VERDICTS[values[tail] as number] as Verdict);
  return { verdict, at, rules, blockedMs: isPlain ? 0 : (values[tail + 1] as number), control };
}

/** Redis's own answer, for operators: it rejects where a caller's take would follow `whenRedisDown`. */
export function consult(store: Store, ask: Ask): Promise<Outcome> {
  const { plan, stem, member } = ask;
  return new Promise((resolve, reject) => {
    store.submit({
      script: scripts.limiterTake,
      keys: plan.keys(stem, member),
      spec: plan.spec,
      args: encodeArgs(ask),
      resolve: (values, now) => resolve(decodeOutcome(values, plan, now)),
      reject,
    });
  });
}

export async function settle(store: Store, { plan, stem, member }: Ask, receipts: Receipt[]): Promise<void> {
  await store.call(scripts.limiterSettle, plan.keys(stem, member), { rules: plan.rules }, { member, receipts });
}

/** Forgets one member, or the subject with all its members. */
export async function reset(store: Store, plan: Plan, stem: string, member: string | undefined): Promise<void> {
  const forget = (keys: string[], members: Values): Promise<Values> =>
    store.call(scripts.limiterReset, [membersKey(stem), ...keys], 0, members);
  let listed = await forget(plan.usageKeys(stem, member), member === undefined ? [] : [member]);
  if (member !== undefined || !plan.hasMembers) return;
  // A member that comes back meanwhile has been reset once already, and busy ones must not keep this going.
  const done = new Set<string | number>();
  while (listed.some((each) => !done.has(each))) {
    for (const each of listed) done.add(each);
    listed = await forget(
      listed.flatMap((each) => plan.usageKeys(stem, String(each))),
      listed,
    );
  }
}
