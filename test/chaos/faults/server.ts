import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { until } from '../../support/until.js';
import type { Node } from '../deployments/node.js';
import { TIMEOUT_MS } from '../time.js';
import type { Fault, FaultContext } from './fault.js';

/** Kills a master, and waits until it serves again from its append-only file. */
export async function crash(node: Node, { deployment, ms }: FaultContext) {
  await node.kill();
  await sleep(ms);
  await node.start();
  await until(async () => (await node.command('PING')) === 'PONG', 'the master to load its data');
  if (!deployment.cluster) return;
  await until(async () => /cluster_state:ok/.test(await node.command('CLUSTER', 'INFO')), 'the master to rejoin');
}

export const serverFaults: Record<string, Fault> = {
  freeze: {
    ms: [100, 1500],
    async inject({ node, ms }) {
      node.freeze();
      await sleep(ms);
      node.thaw();
    },
  },

  crash: {
    on: ['single', 'cluster'],
    ms: [100, 1000],
    cuts: 'from-start',
    inject: (context) => crash(context.node, context),
  },

  /** Redis is never silent for a whole timeout, but serves far less than one client asks of it. */
  'slow-commands': {
    ms: [3000, 4500],
    async inject({ deployment, fleet, seat, ms }) {
      const end = performance.now() + ms;
      fleet.surge(seat, ms);
      const slowDown = (node: Node) => keepBusy(node, end);
      await Promise.all(deployment.masters().map(slowDown));
    },
  },

  /** Redis goes in and out of `maxmemory`. */
  'out-of-memory': {
    ms: [500, 1500],
    async inject({ node, ms, random }) {
      for (let step = 0; step < 3; step++) {
        const fullMs = random.between(ms / 6, ms / 3);
        await node.command('CONFIG', 'SET', 'maxmemory', 1);
        await sleep(fullMs);
        await node.command('CONFIG', 'SET', 'maxmemory', 0);
        await sleep(ms / 3 - fullMs);
      }
    },
  },

  'flushed-scripts': {
    ms: [300, 800],
    harmless: true,
    async inject({ node, ms }) {
      for (let elapsed = 0; elapsed < ms; elapsed += 50) await node.command('SCRIPT', 'FLUSH').then(() => sleep(50));
    },
  },

  failover: {
    on: ['sentinel'],
    ms: [1500, 1500],
    cuts: 'at-times',
    losesWrites: true,
    inject: async ({ deployment }) => deployment.failOver?.(),
  },

  'failover-from-dead-master': {
    on: ['sentinel'],
    ms: [300, 1500],
    cuts: 'at-times',
    losesWrites: true,
    inject: async ({ deployment, ms }) => deployment.failOver?.(ms),
  },
};

/**
 * Runs slow commands back to back. Several are always on their way, since any gap lets Redis catch up. Each is padded
 * to fill one read of the socket, so that Redis serves its other clients between them.
 */
async function keepBusy(node: Node, end: number) {
  const client = new Redis(node.url, { protocol: 2 });
  const seconds = String(TIMEOUT_MS / 2 / 1000).padEnd(33_000, '0');
  async function repeat() {
    while (performance.now() < end) await client.call('DEBUG', 'SLEEP', seconds);
  }
  await Promise.all(Array.from({ length: 4 }, repeat));
  client.disconnect();
}
