import type { Workload } from '../workload.js';

/**
 * With one place, the order of grants can be read from their times. Under 'deny', and with a lease that outlasts the
 * run, a call that is granted was in Redis's queue for the whole of its wait.
 */
const OPTIONS = {
  order: 'fair',
  maxConcurrent: 1,
  maxQueue: 4,
  maxWaitMs: 1000,
  leaseMs: 86_400_000,
  whenRedisDown: 'deny',
} as const;

export default (({ gear, seat, now, random, round, record, sleep }) => {
  const policy = 'fair';
  const bulkhead = gear.bulkhead(policy, OPTIONS);

  async function work(priority: number) {
    const subject = round();
    const slots = bulkhead.for(subject);
    const { maxConcurrent: cap, maxQueue, leaseMs } = OPTIONS;
    const input = { cap, maxQueue, leaseMs, askedAt: now(), priority };
    let queuedAt: number | undefined;
    const acquire = async () => {
      const granted = slots.acquire({ priority, tenant: seat });
      // The status is answered after the request, which by then has reached Redis.
      const [permit] = await Promise.all([granted, slots.status().then(() => (queuedAt = now()))]);
      return permit;
    };
    const intent = { policy, subject, input };
    const permit = await record({ ...intent, op: 'acquire', waitMs: OPTIONS.maxWaitMs }, acquire, () => ({ queuedAt }));
    if (permit) {
      const workMs = random.between(5, 40);
      await record(
        { ...intent, op: 'hold-permit', waitMs: workMs },
        () => sleep(workMs),
        () => ({ lost: permit.signal.reason?.reason }),
      );
      await record({ op: 'release', policy, subject }, () => permit.release());
    }
    await sleep(priority > 0 ? random.between(50, 250) : random.between(20, 80));
  }

  return {
    loops: [() => work(0), () => work(0), () => work(1)],
    async inspect(_, subject) {
      const { active, queued, degraded } = await bulkhead.for(subject).status();
      return { settled: !degraded && active + queued === 0, value: { held: active + queued, degraded } };
    },
  };
}) satisfies Workload;
