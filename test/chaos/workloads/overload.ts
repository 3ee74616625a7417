import type { Workload } from '../workload.js';

const OPTIONS = {
  adaptive: true,
  minConcurrent: 1,
  maxConcurrent: 4,
  maxQueue: 3,
  maxWaitMs: 300,
  leaseMs: 86_400_000,
  whenRedisDown: 'deny',
} as const;

/** Every call meets overload, so each subject's cap can only fall. */
export default (({ gear, now, random, round, record, sleep }) => {
  const policy = 'overload';
  const bulkhead = gear.bulkhead(policy, OPTIONS);

  async function work() {
    const subject = round();
    const slots = bulkhead.for(subject);
    const input = { cap: OPTIONS.maxConcurrent, leaseMs: OPTIONS.leaseMs, askedAt: now() };
    const intent = { policy, subject, input };
    const permit = await record({ ...intent, op: 'acquire', waitMs: OPTIONS.maxWaitMs }, () => slots.acquire());
    if (permit) {
      const workMs = random.between(20, 80);
      await record({ ...intent, op: 'hold-permit', waitMs: workMs }, () => sleep(workMs));
      permit.setOutcome('overload');
      await record({ op: 'release', policy, subject }, () => permit.release());
    }
    await record(
      { op: 'read-cap', policy, subject, input: { min: OPTIONS.minConcurrent, max: OPTIONS.maxConcurrent } },
      () => slots.status(),
      ({ limit, degraded }) => ({ limit, degraded }),
    );
    await sleep(random.between(20, 100));
  }

  return {
    loops: [work],
    async inspect(_, subject) {
      const { active, queued, degraded } = await bulkhead.for(subject).status();
      return { settled: !degraded && active + queued === 0, value: { held: active + queued, degraded } };
    },
  };
}) satisfies Workload;
