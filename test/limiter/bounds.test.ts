// What a replica keeps for an outage, at the limits that docs/guarantees.md states.
import { createAdmin } from 'switchgear/admin';
import { expect, test } from 'vitest';
import { yearly } from '../faults/traffic.js';
import { connect, recordEvents } from '../support/gear.js';
import { ownRedis } from '../support/own.js';
import { outageSwitch, startProxy } from '../support/proxy.js';

async function setUp(options) {
  const proxy = await startProxy((await ownRedis()).url);
  const gear = await connect({ redis: proxy.url });
  const limiter = gear.limiter('api', options);
  await gear.ready();
  return { gear, limiter, ...outageSwitch(proxy, gear) };
}

async function takeForEach(limiter, count) {
  for (let first = 0; first < count; first += 1000) {
    await Promise.all(Array.from({ length: 1000 }, (_, index) => limiter.take(first + index)));
  }
}

test('past 100,000 subjects, an outage goes on serving, and warns that the rest are not charged', async () => {
  const { gear, limiter, cut, mend } = await setUp(yearly(10));
  const warnings = recordEvents(gear, 'warning');
  await cut();
  await takeForEach(limiter, 100_000);
  expect(warnings.map(({ code }) => code)).not.toContain('CHARGES_DROPPED');
  expect(await limiter.take('one more')).toMatchObject({ allowed: true, degraded: true });
  expect(warnings.map(({ code }) => code)).toContain('CHARGES_DROPPED');
  await mend();
  await gear.flush();
  const left = async (subject) => (await limiter.peek(subject)).remaining;
  expect([await left(0), await left(99_999), await left('one more')]).toEqual([9, 9, 10]);
});

test('a flood of subjects pushes out old usage, but no ban and no lockout', async () => {
  const { gear, limiter, cut } = await setUp(yearly(1, { blockMs: 3_600_000 }));
  await createAdmin(gear).limiters.ban('api', 'banned');
  for (const subject of ['banned', 'locked', 'locked']) await limiter.take(subject);
  await takeForEach(limiter, 200_000);
  await cut();
  expect([await limiter.take('banned'), await limiter.take('locked')]).toMatchObject([
    { reason: 'blocked' },
    { reason: 'blocked' },
  ]);
  const remembered = async (first) => {
    const peeks = await Promise.all(Array.from({ length: 1000 }, (_, index) => limiter.peek(first + index)));
    return peeks.filter(({ remaining }) => remaining === 0).length;
  };
  expect(await remembered(199_000)).toBeGreaterThan(995);
  expect(await remembered(0)).toBeLessThan(500);
});
