import { createSwitchgear } from 'switchgear';
import { serve, workerArgs } from '../support/worker.js';

const HOUR = 3_600_000;
const gear = createSwitchgear({ ...workerArgs<{ redis: string; namespace: string }>(), timeoutMs: 10_000 });
const limiter = gear.limiter('api', { algorithm: 'token-bucket', limit: 1, windowMs: HOUR });

serve({
  /** Starts `count` takes of as many subjects, which must all wait, and closes the client when they have stopped asking. */
  async wait(count: number) {
    const subject = (index) => `user-${index}`;
    for (let from = 0; from < count; from += 1000) {
      await Promise.all(Array.from({ length: 1000 }, (_, index) => limiter.take(subject(from + index))));
    }
    const takes = Array.from({ length: count }, (_, index) => limiter.take(subject(index), { maxWaitMs: 2 * HOUR }));
    const oneMore = await limiter.take('other', { maxWaitMs: HOUR }).catch((error) => error.code);
    // Each round trip lets at least a thousand more ask.
    for (let asked = 0; asked < count; asked += 1000) await limiter.peek('other');
    await gear.close();
    const refused = (await Promise.all(takes)).filter(({ reason }) => reason === 'limit').length;
    return { oneMore, refused };
  },
});
