// The arguments and reply of lua/fleet/read-policy.lua.
import { LRUCache } from 'lru-cache';
import type { FleetKeys } from '../../client/fleet/keys.js';
import { scripts } from '../../client/redis/scripts.generated.js';
import type { Store } from '../../client/redis/store.js';

/** One way in which a policy is declared. Some of its replicas may have gone. */
export interface StoredDeclaration {
  /** The options, as JSON. */
  text: string;
  replicaIds: string[];
}

export interface StoredPolicy {
  /** The patch as stored, or `''`. */
  patchText: string;
  counters: Record<string, number>;
  declarations: StoredDeclaration[];
}

/**
 * Declarations have an entry for each replica and seldom change, so Redis sends them only if their version is not the
 * one kept here. A version names its data set, so all the clients of a process can share this. Entries lapse because
 * a failover can make a version repeat.
 */
const known = new LRUCache<string, { version: string; declarations: StoredDeclaration[] }>({
  ttl: 60_000,
  maxSize: 200_000,
  sizeCalculation: ({ declarations }) => declarations.reduce((size, { replicaIds }) => size + replicaIds.length, 10),
});

/** Gives `undefined` for a policy that nobody has declared or set anything on. */
export async function readStoredPolicy(
  store: Store,
  keys: FleetKeys,
  policy: string,
): Promise<StoredPolicy | undefined> {
  const declarationsKey = keys.declarations(policy);
  let cached = known.get(declarationsKey);
  const reply = await store.call(
    scripts.fleetReadPolicy,
    [keys.meta, keys.names, keys.marks, keys.patches, declarationsKey, keys.counters(policy)],
    0,
    { policy, knownVersion: cached?.version },
  );
  if (reply.length === 0) return undefined;

  const [patchText, counters, version, ...pairs] = reply.map(String) as [string, string, string, ...string[]];
  if (cached?.version !== version) {
    cached = { version, declarations: [] };
    for (let i = 0; i < pairs.length; i += 2) {
      cached.declarations.push({ text: pairs[i] as string, replicaIds: (pairs[i + 1] as string).split(' ') });
    }
    known.set(declarationsKey, cached);
  }
  const totals = Object.entries(JSON.parse(counters)).map(([counter, total]) => [counter, Number(total)]);
  return { patchText, counters: Object.fromEntries(totals), declarations: cached.declarations };
}
