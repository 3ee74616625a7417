import type { Algorithm, Limiter } from 'switchgear';
import { type Workload, YEAR_MS } from '../workload.js';

const LIMIT = 40;
const rule = (algorithm: Algorithm, limit = LIMIT) => ({ algorithm, limit, windowMs: YEAR_MS });

/** All clients race for a small limit, under each algorithm, and use it up in about two thirds of a round. */
export default (({ gear, random, round, record, sleep }) => {
  const limiters = [
    gear.limiter('bucket', rule('token-bucket')),
    gear.limiter('log', rule('sliding-log')),
    gear.limiter('window', { ...rule('fixed-window'), whenRedisDown: 'deny' }),
    gear.limiter('two-rules', { rules: { loose: rule('token-bucket', 2 * LIMIT), tight: rule('fixed-window') } }),
  ];

  const takeFrom = (limiter: Limiter) => async () => {
    const subject = round();
    await record(
      { op: 'take', policy: limiter.name, subject, input: { limit: LIMIT, denies: limiter.name === 'window' } },
      () => limiter.take(subject),
      ({ allowed, degraded, remaining }) => ({ allowed, degraded, remaining }),
    );
    await sleep(random.between(0, 180));
  };

  return {
    loops: limiters.flatMap((limiter) => [takeFrom(limiter), takeFrom(limiter)]),
    async inspect(policy, subject) {
      const limiter = limiters.find(({ name }) => name === policy) as Limiter;
      const { rules, degraded } = await limiter.peek(subject, { cost: 0 });
      const usedByRule = Object.values(rules).map(({ limit, remaining }) => limit - remaining);
      return { settled: !degraded, value: { usedByRule, degraded } };
    },
  };
}) satisfies Workload;
