import { isRefusal } from 'switchgear';
import type { Workload } from '../workload.js';

/** A loop ends once it has run for the first of these. On a busy machine it may need until the second. */
const [LOOP_MS, MAX_LOOP_MS] = [40, 200];
/** A longer wait between two answers is the machine's doing, and counts as this much. */
const MAX_STEP_MS = 1;

/** Awaits `call` over and over, and gives the longest time for which its answers kept the event loop from turning. */
async function spin(call: () => Promise<unknown>) {
  let [ranMs, heldMs, longestMs] = [0, 0, 0];
  let turning = setImmediate(function turn() {
    heldMs = 0;
    turning = setImmediate(turn);
  });
  const start = performance.now();
  try {
    for (let last = start; ranMs < LOOP_MS && last < start + MAX_LOOP_MS; ) {
      await call().catch((error) => isRefusal(error) || Promise.reject(error));
      const answeredAt = performance.now();
      const stepMs = Math.min(answeredAt - last, MAX_STEP_MS);
      ranMs += stepMs;
      heldMs += stepMs;
      longestMs = Math.max(longestMs, heldMs);
      last = answeredAt;
    }
  } finally {
    clearImmediate(turning);
  }
  return { longestMs };
}

/** In an outage, when answers come from memory, a client now and then calls one policy as fast as it can. */
export default (({ gear, client, inOutage, random, record, sleep }) => {
  const subject = `client-${client}`;
  const limiter = gear.limiter('tight-limiter', { algorithm: 'token-bucket', limit: 100, windowMs: 1000 });
  const breaker = gear.breaker('tight-breaker').for(subject);
  const bulkhead = gear.bulkhead('tight-bulkhead', { maxConcurrent: 100 }).for(subject);
  const calls = Object.entries({
    'tight-limiter': () => limiter.take(subject),
    'tight-breaker': () => breaker.execute(() => true),
    'tight-bulkhead': () => bulkhead.execute(() => true),
  });

  async function loop() {
    await sleep(random.between(300, 900));
    if (!inOutage()) return;
    const [policy, call] = random.pick(calls);
    await record(
      { op: 'spin', policy, subject, waitMs: MAX_LOOP_MS },
      () => spin(call),
      (result) => result,
    );
  }

  return { loops: [loop] };
}) satisfies Workload;
