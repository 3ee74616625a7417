import { ConfigError } from '../core/errors.js';
import type { Runtime } from '../fleet/runtime.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';

export interface BulkheadHolder {
  id: string;
  /** The id of the replica that holds it. */
  replica: string;
  acquiredAt: number;
  leaseExpiresAt: number;
}

export interface BulkheadInspection {
  active: number;
  queued: number;
  /** Oldest first. */
  holders: BulkheadHolder[];
}

function storeOf({ store }: Runtime): Store {
  if (store === undefined) throw new ConfigError('redis', "must not be 'memory' for an operator's actions");
  return store;
}

/** Reads how full a bulkhead is, and up to `maxHolders` of its holders. Rejects with `RedisFailure`. */
export async function inspectBulkhead(
  runtime: Runtime,
  name: string,
  subject?: string,
  maxHolders = 0,
): Promise<BulkheadInspection> {
  const key = runtime.keys.of('bulkhead', name, subject);
  const [active, queued, ...rows] = await storeOf(runtime).call(scripts.bulkheadInspect, [key], 0, maxHolders);
  const holders: BulkheadHolder[] = [];
  for (let i = 0; i < rows.length; i += 3) {
    const id = String(rows[i]);
    const replica = id.slice(0, id.indexOf('-'));
    holders.push({ id, replica, acquiredAt: Number(rows[i + 1]), leaseExpiresAt: Number(rows[i + 2]) });
  }
  holders.sort((a, b) => a.acquiredAt - b.acquiredAt);
  return { active: Number(active), queued: Number(queued), holders };
}

/** Frees a permit's place and tells its holder. Resolves to whether it was held. Rejects with `RedisFailure`. */
export async function revokePermit(
  runtime: Runtime,
  name: string,
  subject: string | undefined,
  id: string,
): Promise<boolean> {
  const key = runtime.keys.of('bulkhead', name, subject);
  const [held] = await storeOf(runtime).call(scripts.bulkheadRevoke, [key], 0, id);
  return held === 1;
}
