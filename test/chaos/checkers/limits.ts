import type { Checker } from '../checker.js';
import { bySubject, type Call, callsTo, mayBeLost, spanOf } from '../history.js';

const fromRedis = ({ result }: Call) => result?.degraded === false;

/** Redis admits a limit's number, no more and no fewer, and every rule's final usage agrees with what it answered. */
export default (function* (history) {
  for (const { name, calls, reading } of bySubject(history, callsTo(history, 'take'))) {
    const { limit } = calls[0].input;
    const admitted = calls.filter((call) => fromRedis(call) && call.result?.allowed);
    const kept = admitted.filter((call) => !mayBeLost(history, spanOf(history, call)));
    // A take with no answer from Redis may have reached it.
    const perhapsCharged = [...admitted, ...calls.filter((call) => !fromRedis(call))];

    if (kept.length > limit) yield { message: `${name}: ${kept.length} admitted on a limit of ${limit}`, calls: kept };

    for (const refusal of calls.filter((call) => fromRedis(call) && !call.result?.allowed)) {
      const most = perhapsCharged.filter(({ start }) => start <= refusal.end).length;
      if (most < limit) yield { message: `${name}: refused with at most ${most} of ${limit} used`, calls: [refusal] };
    }

    const usage: number[] = reading?.usedByRule ?? [];
    // Late charges can pass the limit, and the rule that has that limit shows no more than it.
    const mayOwe = calls.some(({ result }) => result?.allowed && result.degraded);
    const comparable = usage.map((used) => (mayOwe ? Math.min(used, limit) : used));
    if (new Set(comparable).size > 1)
      yield { message: `${name}: the rules were charged ${usage.join(' and ')}`, calls };
    if (usage.some((used) => used < kept.length || used > perhapsCharged.length)) {
      const expected = `${kept.length} to ${perhapsCharged.length}`;
      yield { message: `${name}: Redis counts ${usage.join(' and ')}, and the history ${expected}`, calls };
    }
  }
} satisfies Checker);
