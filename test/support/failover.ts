// Redis with replicas, for one test. `failOver` crashes the master that has the fleet's keys once its replica has caught
// up, and resolves when the replica has taken over.
import calculateSlot from 'cluster-key-slot';
import { atTestEnd } from './concurrent.js';
import { ownCluster } from './own.js';
import type { TestRedis } from './redis.js';
import { startSentinel } from './sentinel.js';
import { until } from './until.js';

async function failOver(master: TestRedis, replica: TestRedis) {
  const replication = (node: TestRedis) => node.command<string>('INFO', 'replication');
  const offset = async (node: TestRedis) => Number(/master_repl_offset:(\d+)/.exec(await replication(node))[1]);
  const written = await offset(master);
  await until(async () => (await offset(replica)) >= written, 'the replica to catch up');
  await master.kill();
  await until(async () => (await replication(replica)).includes('role:master'), 'the replica to take over');
}

export const replicated = {
  async sentinel() {
    const { url, master, replica, close } = await startSentinel();
    atTestEnd(close);
    return { url, failOver: () => failOver(master, replica) };
  },
  async cluster() {
    const { url, nodes, masters } = await ownCluster({ replicas: 1, args: ['--cluster-node-timeout', '1500'] });
    const index = Math.floor((calculateSlot('fleet') * masters.length) / 16_384);
    return { url, failOver: () => failOver(nodes[index], nodes[index + masters.length]) };
  },
};
