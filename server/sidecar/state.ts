// What the routes of a sidecar share.
import { LRUCache } from 'lru-cache';
import type { Logger } from 'pino';
import type { Cost, Switchgear } from '../../client/index.js';
import type { Declared } from '../config/sections.js';
import type { Permits } from './permits.js';

const MAX_RECEIPTS = 50_000;
const RECEIPT_MS = 3_600_000;

/** Corrects the cost of one take. */
type Settle = (cost: Cost) => Promise<void>;

export interface Sidecar {
  readonly gear: Switchgear;
  readonly logger: Logger;
  /** Replaced whole by a reload, so read it for each request. */
  declared: Declared;
  readonly permits: Permits;
  readonly receipts: LRUCache<string, Settle>;
  isFileBad: boolean;
  isRedisDown: boolean;
  isStopping: boolean;
}

/** The oldest makes way for a new one. Its estimate then stands, which is better than refusing a take. */
export function newReceipts(): Sidecar['receipts'] {
  return new LRUCache({ max: MAX_RECEIPTS, ttl: RECEIPT_MS, ttlAutopurge: true });
}
