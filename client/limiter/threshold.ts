// The `threshold` event. Redis picks the charge that is reported (lua/limiter/threshold.lua), and only the replica that
// made the charge hears of it. Under `redis: 'memory'`, local/usage.ts picks it.
import type { Events, ThresholdEvent } from '../core/events.js';
import type { RuleSet } from './rules.js';

/** A rule that a charge took to its `warnAt`. */
export type Crossing = Pick<ThresholdEvent, 'rule' | 'used' | 'limit'>;

/** Reads the last value of a script's reply. */
export const parseCrossings = (text: unknown): Crossing[] | undefined => (text ? JSON.parse(`${text}`) : undefined);

export function emitCrossings(
  events: Events,
  name: string,
  { ruleSet, subject, member }: { ruleSet: RuleSet; subject: string; member: string | undefined },
  crossings: readonly Crossing[] = [],
): void {
  for (const { rule, used, limit } of crossings) {
    const isMembers = ruleSet.rules.some((each) => each.name === rule && each.perMember);
    const owner = isMembers ? { subject, member: decodeURIComponent(member as string) } : { subject };
    events.emit('threshold', { name, ...owner, rule, used, limit });
  }
}
