// The keys, arguments and replies of the scripts in lua/bulkhead. The header of sync.lua describes them from its side.

import type { Script, Values } from '../redis/call.js';
import { int16, int32, int48 } from '../redis/script-command.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Sample } from './local/adaptive-cap.js';
import type { BulkheadPolicy, BulkheadSettings, Limits } from './options.js';
import type { PermitRequest } from './requests.js';

/** What Redis says of one request. */
export const GRANTED = 'g';
export const QUEUED = 'q';
export const FULL = 'f';
export const REVOKED = 'r';

const NONE: readonly never[] = [];

/** What one replica has to tell a semaphore, and to ask of it. */
export interface SyncArgs {
  /** Done, or no longer waiting. */
  readonly release: readonly PermitRequest[];
  /** Running: renew the lease, or ask for the place again. */
  readonly hold: readonly PermitRequest[];
  /** Waiting: renew the lease, or join the queue again. */
  readonly wait: readonly PermitRequest[];
  /** New, in order of arrival. */
  readonly acquire: readonly PermitRequest[];
  /** In place of the policy's. */
  readonly limits?: Limits | undefined;
  /** For an adaptive cap. */
  readonly sample?: Sample | undefined;
}

export const NO_ARGS: SyncArgs = { release: NONE, hold: NONE, wait: NONE, acquire: NONE };

export interface SyncReply {
  /** These two count the whole fleet. */
  readonly active: number;
  readonly queued: number;
  /** A letter for each request in `hold`, `wait` and `acquire`, in that order. */
  readonly states: string;
  /** The time until the queue may move with no release, as when a lease runs out. 0 if nobody waits. */
  readonly queueMovesInMs: number;
  /** The ids of this replica's waiters that have been given a place. */
  readonly promoted: Values;
  /** The ids of this replica's waiters that had to make way for another call. Only in fair order. */
  readonly displaced: Values;
  /** An adaptive cap, before any bounds. */
  readonly learnedLimit: number | undefined;
  /** The time the script decided at. */
  readonly at: number;
}

export function syncScriptOf({ order, adaptive }: BulkheadSettings): Script {
  if (order === 'fair') return adaptive ? scripts.bulkheadSyncFairAdaptive : scripts.bulkheadSyncFair;
  return adaptive ? scripts.bulkheadSyncAdaptive : scripts.bulkheadSync;
}

export const capKey = (key: string): string => `${key}:cap`;

export function syncKeysOf(key: string, { adaptive }: BulkheadSettings): string[] {
  return adaptive ? [key, capKey(key)] : [key];
}

/** Settings belong to one client's declaration, and are replaced rather than changed. */
const specs = new WeakMap<BulkheadSettings, string>();

export function specOf({ settings, runtime }: BulkheadPolicy): string {
  let spec = specs.get(settings);
  if (spec === undefined) {
    const { maxConcurrent, minConcurrent, queueSize: maxQueue, leaseMs } = settings;
    spec = JSON.stringify({ replica: runtime.id, maxConcurrent, minConcurrent, maxQueue, leaseMs });
    specs.set(settings, spec);
  }
  return spec;
}

const rankBytes = new DataView(new ArrayBuffer(8));

/** Any finite priority as 20 digits, which sort as text with the highest priority first. */
function rankOf(priority: number): string {
  // Adding 0 turns -0 into 0. A float's bits grow with its size, and its first bit is set if it is negative.
  rankBytes.setFloat64(0, priority + 0);
  const bits = rankBytes.getBigUint64(0);
  return String(priority < 0 ? bits : 2n ** 63n - 1n - bits).padStart(20, '0');
}

// The JSON is written by hand, which is faster. Permit ids are plain, so they need no escaping.

/** A field with a comma after it, or nothing for an empty list. */
function idsField(name: string, requests: readonly PermitRequest[]): string {
  if (requests.length === 0) return '';
  let ids = '';
  for (const { id } of requests) ids += ids === '' ? id : `","${id}`;
  return `"${name}":["${ids}"],`;
}

function claimOf({ id, priority, tenant = '' }: PermitRequest): string {
  return `"${id}":${JSON.stringify([rankOf(priority), tenant])}`;
}

export function encodeArgs(args: SyncArgs, { order }: BulkheadSettings): string {
  const { release, hold, wait, acquire, limits, sample } = args;
  let fields = idsField('release', release) + idsField('hold', hold);
  fields += idsField('wait', wait) + idsField('acquire', acquire);
  if (hold.length > 0) fields += `"grantedAt":[${hold.map(({ grantedAt }) => grantedAt)}],`;
  if (limits) fields += `"maxConcurrent":${limits.maxConcurrent},"maxQueue":${limits.queueSize},`;
  if (sample) fields += `"sample":${JSON.stringify(sample)},`;
  if (order === 'fair') fields += `"claims":{${hold.concat(wait, acquire).map(claimOf)}},`;
  return `{${fields.slice(0, -1)}}`;
}

export function decodeReply(reply: Values, at: number, { adaptive }: BulkheadSettings): SyncReply {
  const learnedLimit = adaptive ? (reply[0] as number) : undefined;
  const values = adaptive ? reply.slice(1) : reply;
  const [active, queued, states, queueMovesInMs = 0] = values as [number, number, string, number?];
  const ids: Values = values.length > 4 ? values.slice(4) : NONE;
  const divider = ids.indexOf(FULL);
  const promoted = divider < 0 ? ids : ids.slice(0, divider);
  const displaced = divider < 0 ? NONE : ids.slice(divider + 1);
  return { active, queued, states, queueMovesInMs, promoted, displaced, learnedLimit, at };
}

// sync.lua itself, without fair order or an adaptive cap, takes its calls as bytes. See `CALL` there.

export const PACKED_REPLY_BYTES = 4;
const NO_NUMBERS = '\0'.repeat(18);

export function packArgs(args: SyncArgs, settings: BulkheadSettings, spec: string): string {
  const { release, hold, wait, acquire, limits = settings } = args;
  const onlyReleasesAndAcquires = hold.length + wait.length === 0 && release.length + acquire.length > 0;
  if (!onlyReleasesAndAcquires) return `${NO_NUMBERS}[${spec},${encodeArgs(args, settings)}]\0`;

  const sizes = int48(settings.leaseMs) + int32(limits.maxConcurrent) + int32(limits.queueSize);
  let bytes = `${sizes}${int16(release.length)}${int16(acquire.length)}\0`;
  for (const { id } of release) bytes += `${id}\0`;
  for (const { id } of acquire) bytes += `${id}\0`;
  return bytes;
}

/** The answer to a usual call. That of any other comes as values. */
export function unpackReply(bytes: Buffer, offset: number, at: number, { acquire }: SyncArgs): SyncReply {
  const active = bytes.readInt32LE(offset);
  const states = GRANTED.repeat(acquire.length);
  return { active, queued: 0, states, queueMovesInMs: 0, promoted: NONE, displaced: NONE, learnedLimit: undefined, at };
}

/** The id of the replica that asked for a permit. */
export function replicaOfPermit(id: string): string {
  return id.slice(0, id.indexOf('-'));
}
