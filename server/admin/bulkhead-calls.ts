// What operators do to a bulkhead, or to one subject's. All of it rejects with `RedisFailure` if Redis is down.

import { withinBounds } from '../../client/bulkhead/local/adaptive-cap.js';
import type { BulkheadSettings } from '../../client/bulkhead/options.js';
import * as script from '../../client/bulkhead/script.js';
import type { Connected } from '../../client/fleet/runtime.js';

/** Reads how full a bulkhead is, and up to `maxHolders` of its holders, oldest first. */
export async function inspectBulkhead(
  { runtime, store }: Connected,
  name: string,
  subject: string | undefined,
  maxHolders: number,
): ReturnType<typeof script.inspect> {
  const found = await script.inspect(store, runtime.keys.of('bulkhead', name, subject), maxHolders);
  found.holders.sort((a, b) => a.acquiredAt - b.acquiredAt);
  return found;
}

/** The cap in force. Only an adaptive one needs a read. */
export async function readLimit(
  { runtime, store }: Connected,
  name: string,
  subject: string | undefined,
  { adaptive, minConcurrent = 1, maxConcurrent }: BulkheadSettings,
): Promise<number> {
  if (!adaptive) return maxConcurrent;
  const learned = await script.readCap(store, runtime.keys.of('bulkhead', name, subject));
  return withinBounds(learned, { minConcurrent, maxConcurrent });
}

/** Frees a permit's place and tells its holder. Resolves to whether it was held. */
export function revokePermit(
  { runtime, store }: Connected,
  name: string,
  subject: string | undefined,
  id: string,
): Promise<boolean> {
  return script.revoke(store, runtime.keys.of('bulkhead', name, subject), id);
}
