// What operators are told, against what real calls then do. plans.ts makes the same checks of the page itself.
import { expect, test } from 'vitest';
import { ruleRows, usageStatus } from '../../server/describe/limiter.js';
import { statusOf } from '../../server/describe/policy.js';
import { connect, testClock } from '../support/gear.js';
import { randomFleet } from './random-fleet.js';

const SEEDS = 24;

async function statesCompared(seed: number) {
  const clock = testClock();
  const fleet = await randomFleet(seed, await connect({ clock }), clock);
  const states: string[] = [];
  for (let round = 0; round < 8; round++) {
    await fleet.play(6);
    for (const subject of fleet.subjects) {
      const usage = await fleet.admin.limiters.usage('api', subject);
      const rows = ruleRows(usage).map(({ rule, limitText, left }) => ({ rule, limit: limitText, left: `${left}` }));
      states.push(await fleet.checkLimiter(subject, { label: usageStatus(usage).label, rows }));
    }
    for (const subject of [undefined, ...fleet.subjects]) {
      const { label } = statusOf(await fleet.admin.breakers.get('hooks', { subject }), String);
      states.push(await fleet.checkBreaker(subject, label));
    }
  }
  return states;
}

test('under random plans, patches, overrides, bans and holds, a real call does what the operator was told', async () => {
  const states = await Promise.all(Array.from({ length: SEEDS }, (_, seed) => statesCompared(seed + 1)));
  const limiters = ['Allowed', 'Limited', 'Locked out', 'Banned', 'Limits unknown', 'Nothing stored'];
  const breakers = ['Closed', 'Open', 'Half-open', 'Held open', 'Bypassed'];
  expect([...new Set(states.flat())]).toEqual(expect.arrayContaining([...limiters, ...breakers]));
}, 60_000);
