import { CircuitOpenError, type Policy } from 'switchgear';
import { TIMEOUT_MS } from '../time.js';
import { SEATS, type Workload } from '../workload.js';

/** An operator's change is a dozen or so calls to Redis, one after another, and then a wait for the replicas. */
const CHANGE_MS = 20 * 5 * TIMEOUT_MS + 250;
/** A new subject is blocked this often. */
const EVERY_MS = 1000;
/** For a cached view of a circuit. */
const STALE_MS = 250;

const passes = (circuit: Policy) =>
  circuit.execute(() => true).catch((error) => (error instanceof CircuitOpenError ? false : Promise.reject(error)));

/**
 * Operators set bans and holds, and never lift them. Clients call those subjects only in outages, so they mostly have
 * no reply to go by: only what they read when they started, or were told since.
 */
export default (({ gear, admin, seat, now, inOutage, random, record, sleep }) => {
  const limiter = gear.limiter('standing-ban', { algorithm: 'token-bucket', limit: 1e6, windowMs: 1000 });
  const [ofSubjects, whole] = [gear.breaker('standing-hold'), gear.breaker('standing-whole')];
  const period = () => Math.floor(now() / EVERY_MS);
  let lastBlocked = -1;

  const block = (policy: string, subject: string, change: () => Promise<unknown>) =>
    record({ op: 'block', policy, subject, waitMs: CHANGE_MS }, change);

  async function operate() {
    const index = period();
    if (index % SEATS === seat && index !== lastBlocked) {
      const subject = `blocked-${index}`;
      await Promise.all([
        block(limiter.name, subject, () => admin.limiters.ban(limiter.name, subject)),
        block(ofSubjects.name, subject, () => admin.breakers.trip(ofSubjects.name, { subject })),
        index < 2 * SEATS && block(whole.name, 'all', () => admin.breakers.trip(whole.name)),
      ]);
      lastBlocked = index;
    }
    await sleep(100);
  }

  async function attempt() {
    await sleep(random.between(50, 150));
    if (!inOutage()) return;
    const subject = `blocked-${random.between(0, period())}`;
    const intent = { op: 'attempt', subject, input: { staleMs: STALE_MS } };
    const describe = (allowed: boolean) => ({ allowed });
    await Promise.all([
      record(
        { ...intent, policy: limiter.name, input: { staleMs: 0 } },
        () => limiter.take(subject),
        ({ allowed, degraded }) => ({ allowed, degraded }),
      ),
      record({ ...intent, policy: ofSubjects.name }, () => passes(ofSubjects.for(subject)), describe),
      // A hold on a breaker covers its subjects.
      record({ ...intent, policy: whole.name, subject: 'all' }, () => passes(whole.for(subject)), describe),
    ]);
  }

  return { loops: [operate, attempt] };
}) satisfies Workload;
