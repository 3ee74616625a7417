import { expect } from 'vitest';
import { atTestEnd } from '../../support/concurrent.js';
import { ownRedis } from '../../support/own.js';
import { clusterUrl, redisUrl } from '../../support/redis.js';
import { until } from '../../support/until.js';
import { yearly } from '../traffic.js';
import { startGateway } from './gateway.js';

const portsOf = (url: string) => [...url.matchAll(/:(\d+)/g)].map((match) => Number(match[1]));

export const singlePorts = async () => portsOf(redisUrl());
export const clusterPorts = async () => portsOf(await clusterUrl());

/** The ports of a sentinel and of its master, `main`. */
export async function sentinelPorts() {
  const master = await ownRedis();
  const sentinel = await ownRedis(['--sentinel'], `sentinel monitor main 127.0.0.1 ${master.port} 1`);
  return [sentinel.port, master.port];
}

/** A gateway that is closed when the test ends. */
export async function ownGateway(targets, options) {
  const gateway = await startGateway(targets, options);
  atTestEnd(gateway.close);
  return gateway;
}

/** One server that holds every slot, and refuses a script whose keys are in two. */
export async function oneShardCluster(args: string[] = []) {
  const redis = await ownRedis(['--cluster-enabled', 'yes', ...args]);
  await redis.command('CLUSTER', 'ADDSLOTS', ...Array(16_384).keys());
  await until(async () => (await redis.command('CLUSTER', 'INFO')).includes('cluster_state:ok'));
  return redis;
}

/** Takes three times for each of 20 subjects in one tick, against a limit of two. They reach every master. */
export async function takeAcrossSlots(gear) {
  const limiter = gear.limiter('spread', yearly(2));
  const decisions = await Promise.all(Array.from({ length: 60 }, (_, index) => limiter.take(index % 20)));
  expect(decisions.filter(({ degraded }) => degraded).length).toBe(0);
  expect(decisions.map(({ allowed }) => allowed)).toEqual([...Array(40).fill(true), ...Array(20).fill(false)]);
}
