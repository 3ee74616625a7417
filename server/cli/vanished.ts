import type { ReplicaList } from '../admin/schemas.js';
import { call } from './api.js';
import { say } from './output.js';
import { ago, some } from './views/common.js';

/** After a change, names the policy's replicas that may still run without it. It never fails the command. */
export async function warnOfVanished(kind: string, name: string): Promise<void> {
  try {
    const { vanished, now } = await call<ReplicaList>('GET', '/v1/replicas');
    const missed = vanished
      .filter(({ declared }) => declared?.some((policy) => policy.kind === kind && policy.name === name) ?? true)
      .map(({ label, lastSeenAt }) => `${label} (last seen ${ago(lastSeenAt, now)})`);
    if (missed.length === 0) return;
    say(`warning: this may not reach ${some(missed)}. A replica that has vanished may still run, cut off from Redis.`);
  } catch (error) {
    say(`warning: stored, but could not check for vanished replicas: ${(error as Error).message}`);
  }
}
