import type { Workload } from '../workload.js';

const CALLS = 40;
const COST = 25_000_000_000;
const DAY_MS = 86_400_000;
/** Kathmandu has no daylight saving, so the end of its month can be worked out here without the SDK's help. */
const ZONE = { timeZone: 'Asia/Kathmandu', offsetMs: 5.75 * 3_600_000 };

/** A billing day at least a week ahead, so that no period ends during a run. */
function nextBillingDay() {
  let date = new Date((Math.floor(Date.now() / DAY_MS) + 7) * DAY_MS);
  while (date.getUTCDate() > 28) date = new Date(date.getTime() + DAY_MS);
  return { anchorDay: date.getUTCDate(), periodEnd: date.getTime() - ZONE.offsetMs };
}

/** All clients race for a monthly quota of 10^12. The checkers of limits judge its takes too, in units of `COST`. */
export default (({ gear, random, round, record, sleep }) => {
  const limiter = gear.limiter('monthly', { algorithm: 'fixed-window', limit: CALLS * COST, period: 'month' });

  async function take() {
    const { anchorDay, periodEnd } = nextBillingDay();
    const [subject, askedAt] = [`${round()}-${anchorDay}`, Date.now()];
    await record(
      { op: 'take', policy: limiter.name, subject, input: { limit: CALLS, periodEnd } },
      () => limiter.take(subject, { cost: COST, limits: { default: { timeZone: ZONE.timeZone, anchorDay } } }),
      ({ allowed, degraded, remaining, resetAfterMs }) => {
        const ends = { start: askedAt + resetAfterMs, end: Date.now() + resetAfterMs };
        return { allowed, degraded, remaining: remaining / COST, ends };
      },
    );
    await sleep(random.between(0, 180));
  }

  return {
    loops: [take, take],
    async inspect(_, subject) {
      const { limit, remaining, degraded } = await limiter.peek(subject, { cost: 0 });
      return { settled: !degraded, value: { usedByRule: [(limit - remaining) / COST], degraded } };
    },
  };
}) satisfies Workload;
