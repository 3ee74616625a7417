import { setTimeout as sleep } from 'node:timers/promises';
import calculateSlot from 'cluster-key-slot';
import { expect, test } from 'vitest';
import { allowConcurrentTests, atTestEnd, poll } from '../support/concurrent.js';
import { connect, recordEvents } from '../support/gear.js';
import { ownCluster } from '../support/own.js';
import { addMaster, beginSlotMove, moveSlot, ownerOf, removeMaster } from '../support/resharding.js';
import { until } from '../support/until.js';
import { yearly } from './traffic.js';

allowConcurrentTests();

const LIMIT = 1e6;

const slotOf = (subject) => calculateSlot(`api:${subject}`);

/** A subject in the next slot, which has the same master. */
function neighbourOf(subject) {
  let other = 0;
  while (slotOf(other) !== slotOf(subject) + 1) other++;
  return other;
}

async function setUp() {
  const cluster = await ownCluster();
  const gear = await connect({ redis: cluster.url });
  const limiter = gear.limiter('api', yearly(LIMIT));
  const used = async (subject) => LIMIT - (await limiter.peek(subject)).remaining;
  return {
    cluster,
    limiter,
    used,
    outages: recordEvents(gear, 'degraded'),
    recoveries: recordEvents(gear, 'recovered'),
  };
}

/** Keeps a few takes under way for each subject, until `stop`. */
function keepTaking(limiter, subjects) {
  const decisions = subjects.map(() => []);
  let running = true;
  const caller = async (subject, index) => {
    while (running) {
      const startedAt = performance.now();
      const { degraded } = await limiter.take(subject);
      decisions[index].push({ degraded, waitedMs: performance.now() - startedAt });
      await sleep(1);
    }
  };
  const callers = [1, 2, 3].flatMap(() => subjects.map(caller));
  const stop = async () => {
    running = false;
    await Promise.all(callers);
    return decisions;
  };
  atTestEnd(stop);
  return {
    stop,
    async goOn(subject) {
      const made = decisions[subjects.indexOf(subject)];
      const wanted = made.length + 30;
      await until(() => made.length >= wanted, 'more takes');
    },
  };
}

test.concurrent('a master joins, takes a slot and leaves, with exact counts and no outage', async () => {
  const { cluster, limiter, used, outages } = await setUp();
  const [moving, neighbour] = ['joining', neighbourOf('joining')];
  const newcomer = await addMaster(cluster);
  const traffic = keepTaking(limiter, [moving, neighbour]);
  await traffic.goOn(moving);

  const move = await beginSlotMove(cluster, slotOf(moving), newcomer);
  await move.moveKeys(100);
  await traffic.goOn(neighbour);
  // This makes the client read the slot map, which does not list the newcomer yet.
  const bystander = cluster.masters.find((node) => node !== move.from);
  await moveSlot(cluster, slotOf(neighbour), bystander);
  await traffic.goOn(neighbour);
  await move.finish();
  await traffic.goOn(moving);
  await removeMaster(cluster, newcomer);
  await traffic.goOn(moving);

  const decisions = await traffic.stop();
  expect(outages).toEqual([]);
  // On a loaded machine, a move may outlast the 2 s for which calls wait.
  expect(decisions.flat().filter(({ degraded, waitedMs }) => degraded && waitedMs < 2000)).toEqual([]);
  // Those that did not wait it out are charged afterwards.
  await poll(() => Promise.all([used(moving), used(neighbour)])).toEqual(decisions.map(({ length }) => length));
});

test.concurrent('a slot that stays half moved holds up no other, and its calls follow whenRedisDown', async () => {
  const { cluster, limiter, used, outages } = await setUp();
  const [moving, neighbour] = ['stuck', neighbourOf('stuck')];
  await limiter.take(moving);
  const source = await ownerOf(cluster, slotOf(moving));
  const target = cluster.masters.find((node) => node !== source);
  const move = await beginSlotMove(cluster, slotOf(moving), target);

  // A take names a key that is on the source and one that does not exist, so neither node serves it.
  let givenUp = 0;
  const stuck = Array.from({ length: 5000 }, async () => {
    const { degraded } = await limiter.take(moving);
    if (degraded) givenUp++;
  });
  expect(await limiter.take(neighbour)).toMatchObject({ degraded: false });
  expect(givenUp).toBe(0);
  await Promise.all(stuck);
  expect(givenUp).toBe(5000);

  await move.finish();
  // What was admitted without Redis is charged once the slot is served again.
  await poll(() => used(moving)).toBe(5001);
  expect(outages).toEqual([]);
});

test.concurrent("an importing master that dies is one outage, in its own name, of the moving slot's calls alone", async () => {
  const { cluster, limiter, outages, recoveries } = await setUp();
  const [moving, neighbour] = ['dying', neighbourOf('dying')];
  const importer = await addMaster(cluster);
  const move = await beginSlotMove(cluster, slotOf(moving), importer);
  const traffic = keepTaking(limiter, [moving, neighbour]);
  await traffic.goOn(neighbour);

  await importer.kill();
  await traffic.goOn(moving);
  const [, ofNeighbour] = await traffic.stop();
  expect(await limiter.take(moving)).toMatchObject({ degraded: true });
  expect(ofNeighbour.filter(({ degraded }) => degraded)).toEqual([]);
  expect(outages).toEqual([{ reason: expect.stringContaining(`:${importer.port}: `) }]);

  await move.from.command('CLUSTER', 'SETSLOT', slotOf(moving), 'STABLE');
  expect(await limiter.take(moving)).toMatchObject({ degraded: false });
  await poll(() => recoveries).toHaveLength(1);
});
