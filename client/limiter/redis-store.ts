import type { Values } from '../redis/call.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import { type Ask, costAt } from './ask.js';
import { type Control, type Outcome, type Receipt, underControl, VERDICTS, type Verdict } from './outcome.js';
import { membersKey, type Plan } from './plan.js';

const VALUES_PER_RULE = 4;

/** Callbacks rather than a promise, so that a take costs one promise in all. */
export function take(
  store: Store,
  ask: Ask,
  answer: (outcome: Outcome, control: Control | undefined) => void,
  reject: (error: Error) => void,
): void {
  const { plan } = ask;
  store.submit({
    script: scripts.limiterTake,
    keys: plan.keys(ask.stem, ask.member),
    spec: plan.spec,
    args: encodeArgs(ask),
    reject,
    resolve(values, now) {
      const controlText = values[plan.rules.length * VALUES_PER_RULE + 2];
      const control: Control | undefined = controlText ? JSON.parse(controlText as string) : undefined;
      answer(decode(values, plan, control, now), control);
    },
  });
}

function encodeArgs({ plan, costs, peek, member }: Ask): string | number {
  if (typeof costs === 'number' && !peek && member === undefined) return costs;
  return JSON.stringify({ costs: plan.rules.map((_, index) => costAt(costs, index)), peek, member });
}

function decode(values: Values, plan: Plan, control: Control | undefined, at: number): Outcome {
  let next = 1;
  const read = (): number => (values[next++] ?? 0) as number;
  const rules = underControl(plan.rules, control, at).map((rule) => ({
    rule,
    used: read(),
    waitMs: read(),
    resetMs: read(),
    mark: read(),
  }));
  return { verdict: VERDICTS[values[0] as number] as Verdict, at, rules, blockedMs: read() };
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
