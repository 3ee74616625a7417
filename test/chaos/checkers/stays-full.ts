import type { Checker } from '../checker.js';
import { bySubject, callsTo, mayBeLost, spanOf } from '../history.js';

/** A replica that has seen a bulkhead full starts no call in an outage, for as long as the same calls fill it. */
export default (function* (history) {
  for (const { name, calls } of bySubject(history, callsTo(history, 'hold-permit', 'read-occupancy'))) {
    const holds = calls.filter(({ op }) => op === 'hold-permit');
    const granted = holds.filter(
      ({ input, start }) => !input.alone && !mayBeLost(history, { start: input.askedAt, end: start }),
    );
    for (const extra of holds.filter(({ input }) => input.alone)) {
      const { cap, leaseMs } = extra.input;
      const seen = calls.findLast(
        ({ client, end, result }) => client === extra.client && end < extra.start && result?.degraded === false,
      );
      if (!seen || seen.result?.active < cap || extra.start > seen.start + leaseMs) continue;
      const filling = granted.filter((hold) => hold.start < seen.start && spanOf(history, hold).end > extra.start);
      if (filling.length < cap) continue;
      yield {
        message: `${name}: a call started in an outage, with ${cap} of ${cap} running`,
        calls: [extra, seen, ...filling],
      };
    }
  }
} satisfies Checker);
