import { setTimeout as sleep } from 'node:timers/promises';
import { createSwitchgear, type Decision, type Limiter, type LimiterOptions, type Switchgear } from 'switchgear';
import { TIMEOUT_MS } from '../time.js';

type Take = Limiter['take'];
type Bug = (gear: Switchgear) => void;

/** A bug that wraps each limiter's `take`. */
const inTakes =
  (wrap: (take: Take, name: string, options: LimiterOptions) => Take): Bug =>
  (gear) => {
    const declare = gear.limiter.bind(gear);
    gear.limiter = (name, options) => {
      const limiter = declare(name, options);
      limiter.take = wrap(limiter.take.bind(limiter), name, options);
      return limiter;
    };
  };

/** A client that knows nothing of what the fleet has done. */
const blankClient = () => createSwitchgear({ redis: 'memory', replica: 'blank' });

/** Bugs on purpose, to show that the check can fail. */
export const plants = {
  /** A take that Redis did not answer is sent again, as most Redis clients do by default. */
  'double-charge': inTakes((take) => async (...args) => {
    const decision = await take(...args);
    return decision.degraded ? sleep(2 * TIMEOUT_MS).then(() => take(...args)) : decision;
  }),

  /** A cached limiter answers one take in 200 with the decision before it, and spends nothing. */
  'free-token': inTakes((take, _, { consistency }) => {
    let takes = 0;
    let last: ReturnType<Take>;
    return (...args) => {
      if (consistency !== 'cached' || ++takes % 200 !== 0) last = take(...args);
      return last;
    };
  }),

  /** In an outage, one take in 10 costs nothing, so Redis is never charged for it. */
  'forgotten-charge': inTakes((take) => {
    let takesAlone = 0;
    return async (subject, options) => {
      const decision = await take(subject, takesAlone % 10 === 9 ? { ...options, cost: 0 } : options);
      takesAlone = decision.degraded ? takesAlone + 1 : 0;
      return decision;
    };
  }),

  /** In an outage, a subject that has used its limit up gets a new one. */
  'fresh-limit': inTakes((take, name, options) => {
    const blank = blankClient().limiter(name, options);
    return async (...args) => {
      const decision = await take(...args);
      return decision.degraded && decision.reason === 'limit'
        ? { ...(await blank.take(...args)), degraded: true }
        : decision;
    };
  }),

  /** In an outage, a ban holds only if a reply from Redis has shown it. */
  'unread-bans': inTakes((take) => {
    const shown = new Set<unknown>();
    return async (subject, options) => {
      const decision = await take(subject, options);
      if (!decision.degraded) shown.add(subject);
      return decision.reason === 'blocked' && !shown.has(subject)
        ? ({ ...decision, allowed: true } as Decision)
        : decision;
    };
  }),

  /** In an outage, a hold is known only on a subject that was called before it. */
  'unread-holds'(gear) {
    let degraded = false;
    gear.on('degraded', () => (degraded = true));
    gear.on('recovered', () => (degraded = false));
    const declare = gear.breaker.bind(gear);
    gear.breaker = (name, options) => {
      const [breaker, blank] = [declare(name, options), blankClient().breaker(name, options)];
      // A blank client's permits would mislead the checkers of other workloads.
      if (!name.startsWith('standing-')) return breaker;
      const circuitOf = breaker.for.bind(breaker);
      const called = new Set<unknown>();
      breaker.for = (subject) => {
        if (!degraded) called.add(subject);
        return called.has(subject) ? circuitOf(subject) : blank.for(subject);
      };
      return breaker;
    };
  },

  /** When Redis goes down, a bulkhead's waiters start as if it were empty. */
  'emptied-bulkhead'(gear) {
    const waiting = new Set<() => void>();
    gear.on('degraded', () => {
      for (const start of waiting) start();
    });
    const declare = gear.bulkhead.bind(gear);
    gear.bulkhead = (name, options) => {
      const bulkhead = declare(name, options);
      if (options.whenRedisDown === 'deny') return bulkhead;
      const slotsOf = bulkhead.for.bind(bulkhead);
      bulkhead.for = (...args) => {
        const slots = slotsOf(...args);
        const acquire = slots.acquire.bind(slots);
        slots.acquire = ({ signal = new AbortController().signal } = {}) =>
          new Promise((resolve, reject) => {
            const cancel = new AbortController();
            const start = () => {
              const release = async () => {};
              resolve({
                id: '',
                signal: new AbortController().signal,
                degraded: true,
                setOutcome() {},
                release,
                [Symbol.asyncDispose]: release,
              });
              cancel.abort();
            };
            waiting.add(start);
            acquire({ signal: AbortSignal.any([signal, cancel.signal]) })
              .then(resolve, reject)
              .finally(() => waiting.delete(start));
          });
        return slots;
      };
      return bulkhead;
    };
  },

  /** A refusal in an outage is repeated for 200 ms, and never gives way to the event loop. */
  'busy-refusals': inTakes((take) => {
    let last: { subject: unknown; decision: Decision; until: number } | undefined;
    return async (subject, options) => {
      if (last?.subject === subject && performance.now() < last.until) return last.decision;
      const decision = await take(subject, options);
      if (decision.degraded && !decision.allowed) last = { subject, decision, until: performance.now() + 200 };
      return decision;
    };
  }),
} satisfies Record<string, Bug>;

export type Plant = keyof typeof plants;
