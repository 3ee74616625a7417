import type { Checker } from '../checker.js';
import { bySubject, callsTo } from '../history.js';

/**
 * Without Redis, `'deny'` admits nothing. Under `'local'` a replica admits no more than Redis last told it was left,
 * and one limit at most, however many outages there are.
 */
export default (function* (history) {
  for (const { id } of history.clients) {
    const own = callsTo(history, 'take').filter(({ client }) => client === id);
    for (const { name, calls } of bySubject(history, own)) {
      const admitted = calls.filter(({ result }) => result?.allowed && result.degraded);
      if (admitted.length > (calls[0].input.denies ? 0 : calls[0].input.limit)) {
        yield { message: `${name}: one replica admitted ${admitted.length} alone`, calls: admitted };
      }
      const replies = calls.filter(({ result }) => result?.degraded === false).sort((a, b) => a.end - b.end);
      for (const [index, reply] of replies.entries()) {
        const nextAt = replies[index + 1]?.end ?? Infinity;
        const since = admitted.filter(({ start, end }) => start > reply.end && end < nextAt);
        const left = reply.result?.remaining;
        if (since.length > left) {
          yield { message: `${name}: admitted ${since.length} alone, with ${left} left`, calls: [reply, ...since] };
        }
      }
    }
  }
} satisfies Checker);
