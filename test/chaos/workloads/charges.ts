import { setImmediate } from 'node:timers/promises';
import { slotOf } from '../history.js';
import { SEATS, type Workload, YEAR_MS } from '../workload.js';

const LIMIT = 1e9;
const BASE = 4;
/** As many digits as fit under the limit. */
const TAKES_A_SUBJECT = 14;
const SLOTS = 16_384;

/** Whether a promise settles with no turn of the event loop, and so with no word from Redis. */
async function settlesAtOnce(promise: Promise<unknown>) {
  let settled = false;
  void Promise.allSettled([promise]).then(() => (settled = true));
  for (let step = 0; step < 10; step++) await null;
  return settled;
}

/**
 * A subject's takes cost 1, 4, 16 and so on. Its final usage, written in base 4, then has one digit for each take:
 * the number of times that Redis charged it.
 */
export default (({ gear, client, seat, record, sleep }) => {
  const limiter = gear.limiter('charges', { algorithm: 'fixed-window', limit: LIMIT, windowMs: YEAR_MS });
  let [taken, named, subject] = [0, 0, ''];

  /** A client's subjects are all on one master of a Cluster, so each take shows whether that master is up. */
  function nextSubject() {
    for (;;) {
      const name = `${client}-${named++}`;
      const slot = slotOf({ policy: limiter.name, subject: name });
      if (Math.abs(slot / SLOTS - (seat + 0.5) / SEATS) < 0.1) return name;
    }
  }

  async function charge(target: string, cost: number) {
    const decision = limiter.take(target, { cost });
    const atOnce = await settlesAtOnce(decision);
    const { allowed, degraded } = await decision;
    return { allowed, degraded, atOnce };
  }

  async function take() {
    // Early in a turn of the event loop, an answer from memory seldom has to wait for the next.
    await setImmediate();
    if (taken % TAKES_A_SUBJECT === 0) subject = nextSubject();
    const cost = BASE ** (taken++ % TAKES_A_SUBJECT);
    // Not awaited, so that takes overlap when Redis is slow.
    void record(
      { op: 'charge', policy: limiter.name, subject, input: { cost, base: BASE } },
      () => charge(subject, cost),
      (result) => result,
    );
    await sleep(15);
  }

  return {
    loops: [take],
    async inspect(_, called) {
      const { remaining, degraded } = await limiter.peek(called, { cost: 0 });
      return { settled: !degraded, value: { used: LIMIT - remaining, degraded } };
    },
  };
}) satisfies Workload;
