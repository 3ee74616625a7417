import { setTimeout as sleep } from 'node:timers/promises';
import calculateSlot from 'cluster-key-slot';
import type { TestCluster, TestRedis } from '../../support/redis.js';
import { addMaster, beginSlotMove, ownerOf, removeMaster } from '../../support/resharding.js';
import type { Node } from '../deployments/node.js';
import type { Fault, FaultContext } from './fault.js';
import { crash } from './server.js';

const SLOTS_A_MOVE = 6;

/** Moves some slots that clients are using to `to`. `meanwhile` runs with one key of each moved, and the rest not. */
async function moveBusySlots(context: FaultContext, to: TestRedis, meanwhile: () => Promise<unknown>) {
  const { fleet, random, note } = context;
  const cluster = context.deployment.cluster as TestCluster;
  const tags = random.shuffle(['fleet', ...(await fleet.busyTags())]).slice(0, SLOTS_A_MOVE);
  const slots = [...new Set(tags.map((tag) => calculateSlot(tag)))];
  note({ tags, slots });
  const moves = [];
  for (const slot of slots) {
    if ((await ownerOf(cluster, slot)) !== to) moves.push(await beginSlotMove(cluster, slot, to));
  }
  for (const move of moves) await move.moveKeys(1);
  await meanwhile();
  for (const move of moves) await move.finish();
}

export const reshardingFaults: Record<string, Fault> = {
  'move-slots': {
    on: ['cluster'],
    ms: [200, 3000],
    harmless: true,
    inject: (context) => moveBusySlots(context, context.node, () => sleep(context.ms)),
  },

  'importing-master-dies': {
    on: ['cluster'],
    ms: [300, 1000],
    cuts: 'at-times',
    inject: (context) =>
      moveBusySlots(context, context.node, () => sleep(200).then(() => crash(context.node, context))),
  },

  'master-joins': {
    on: ['cluster'],
    ms: [1000, 2000],
    harmless: true,
    async inject(context) {
      const joined = await addMaster(context.deployment.cluster as TestCluster);
      await moveBusySlots(context, joined, () => sleep(context.ms));
    },
  },

  /** A client that still routes to the master when it stops finds it down, so this one is not harmless. */
  'master-leaves': {
    on: ['cluster'],
    ms: [500, 1500],
    cuts: 'at-times',
    async inject(context) {
      const cluster = context.deployment.cluster as TestCluster;
      // The first three own thousands of slots, which would take minutes to move.
      const leaving = (cluster.masters[3] ?? (await addMaster(cluster))) as Node;
      await moveBusySlots(context, leaving, async () => {});
      await sleep(context.ms);
      await removeMaster(cluster, leaving);
    },
  },
};
