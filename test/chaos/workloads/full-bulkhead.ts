import type { Workload } from '../workload.js';

/** The lease is longer than any outage, and a waiter gives up before a holder is done. */
const OPTIONS = { maxConcurrent: 3, maxQueue: 100, maxWaitMs: 2500, leaseMs: 60_000 };
const WORK_MS = 3000;

/** Each round, all clients fill a bulkhead with long calls, and queue more. In an outage it decides locally. */
export default (({ gear, now, round, record, sleep }) => {
  const policy = 'full';
  const bulkhead = gear.bulkhead(policy, OPTIONS);
  let filled: string | undefined;

  async function work(subject: string) {
    const input = { cap: OPTIONS.maxConcurrent, leaseMs: OPTIONS.leaseMs, askedAt: now() };
    // A waiter leaves when its client is told to stop.
    const leaving = new AbortController();
    void sleep(WORK_MS).then(() => leaving.abort());
    const acquire = () =>
      bulkhead
        .for(subject)
        .acquire({ signal: leaving.signal })
        .catch((error) => (error === leaving.signal.reason ? undefined : Promise.reject(error)));
    const permit = await record({ op: 'acquire', policy, subject, input, waitMs: OPTIONS.maxWaitMs }, acquire);
    if (!permit) return;
    await record(
      { op: 'hold-permit', policy, subject, waitMs: WORK_MS, input: { ...input, alone: permit.degraded } },
      () => sleep(WORK_MS),
      () => ({ lost: permit.signal.reason?.reason }),
    );
    await record({ op: 'release', policy, subject }, () => permit.release());
  }

  async function fillAndWatch() {
    const subject = round();
    if (subject !== filled) for (let caller = 0; caller < 2; caller++) void work(subject);
    filled = subject;
    await record(
      { op: 'read-occupancy', policy, subject },
      () => bulkhead.for(subject).status(),
      ({ active, degraded }) => ({ active, degraded }),
    );
    await sleep(100);
  }

  return {
    loops: [fillAndWatch],
    async inspect(_, subject) {
      const { active, queued, degraded } = await bulkhead.for(subject).status();
      return { settled: !degraded && active + queued === 0, value: { held: active + queued, degraded } };
    },
  };
}) satisfies Workload;
