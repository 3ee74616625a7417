import calculateSlot from 'cluster-key-slot';
import { expect, test } from 'vitest';
import { allowConcurrentTests, poll } from '../support/concurrent.js';
import { connect, recordEvents } from '../support/gear.js';
import { ownCluster } from '../support/own.js';
import { moveSlot } from '../support/resharding.js';
import { until } from '../support/until.js';
import { SILENCE, startTraffic, yearly } from './traffic.js';

allowConcurrentTests();

const masterOf = (tag) => [5461, 10_923, 16_384].findIndex((end) => calculateSlot(tag) < end);

test.concurrent.each([
  ['killed', (node) => node.kill(), (node) => node.start()],
  ['frozen', (node) => node.freeze(), (node) => node.thaw()],
])('a %s master degrades only its own keys', async (_, fail, mend) => {
  const cluster = await ownCluster({ args: ['--cluster-require-full-coverage', 'no'] });
  const gear = await connect({ redis: cluster.url, ...SILENCE });
  const events = [recordEvents(gear, 'degraded'), recordEvents(gear, 'recovered')];
  const limiter = gear.limiter('api', yearly(1e6));
  const subjects = Array.from({ length: 60 }, (_, index) => index);
  const degradedSubjects = async () => {
    const decisions = await Promise.all(subjects.map((subject) => limiter.take(subject)));
    return subjects.filter((subject) => decisions[subject].degraded);
  };
  expect(await degradedSubjects()).toEqual([]);

  // The master that also holds the fleet's own keys.
  const victim = masterOf('fleet');
  await fail(cluster.masters[victim]);
  for (let round = 0; round < 3; round++) {
    expect(await degradedSubjects()).toEqual(subjects.filter((subject) => masterOf(`api:${subject}`) === victim));
  }
  await mend(cluster.masters[victim]);
  await poll(degradedSubjects).toEqual([]);
  expect(events.map(({ length }) => length)).toEqual([1, 1]);
});

test.concurrent('a slot that no master serves is one outage, which ends when a master takes it', async () => {
  const { url, masters } = await ownCluster({ args: ['--cluster-require-full-coverage', 'no'] });
  const slot = calculateSlot('api:user');
  const owner = masters[masterOf('api:user')];
  // The owner goes first, and a message of its that is under way may teach the others again.
  for (const node of [owner, ...masters, ...masters]) await node.command('CLUSTER', 'DELSLOTS', slot).catch(() => {});
  const gear = await connect({ redis: url });
  const events = [recordEvents(gear, 'degraded'), recordEvents(gear, 'recovered')];
  const limiter = gear.limiter('api', yearly(100));
  for (let round = 0; round < 5; round++) {
    expect([(await limiter.take('user')).degraded, (await limiter.take('other')).degraded]).toEqual([true, false]);
  }
  expect(events.map(({ length }) => length)).toEqual([1, 0]);
  await owner.command('CLUSTER', 'ADDSLOTS', slot);
  await poll(() => limiter.peek('user')).toMatchObject({ degraded: false });
});

test.concurrent('a replica takes over from a master that was killed', async () => {
  const cluster = await ownCluster({ replicas: 1, args: ['--cluster-node-timeout', '1500'] });
  const traffic = await startTraffic({ redis: cluster.url });
  const victim = masterOf('tripped');
  await until(async () => (await cluster.nodes[victim + 3].command('KEYS', '*{tripped}*')).length > 0);
  await cluster.masters[victim].kill();
  await traffic.degraded();
  await traffic.recovered();
  await traffic.finish({ dataKept: false });
  expect(traffic.seen.passedTrip).toBe(0);
});

test.concurrent('slots moved under load lose nothing and degrade nothing', async () => {
  const cluster = await ownCluster();
  const traffic = await startTraffic({ redis: cluster.url });

  for (const tag of ['quota:everyone', 'slots', 'healthy', 'tripped', 'fleet']) {
    await moveSlot(cluster, calculateSlot(tag), cluster.masters[(masterOf(tag) + 1) % 3]);
    await traffic.keepGoing(12);
  }

  const charges = await traffic.finish({ outages: 0 });
  expect(charges.filter(({ allowed }) => !allowed)).toEqual([]);
  expect(traffic.seen.shared).toBe(20);
});
