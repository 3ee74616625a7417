// The arguments and replies of the scripts in lua/breaker. All of these fail with `RedisFailure` if Redis is down.

import { randomUUID } from 'node:crypto';
import { policyId } from '../fleet/keys.js';
import type { Connected, Runtime } from '../fleet/runtime.js';
import type { Call, Values } from '../redis/call.js';
import { encode } from '../redis/keys.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import type { AllSubjectsRecord, CircuitChange, CircuitRecord, CircuitView, Hold, OutcomeRun } from './record.js';

/** A breaker's own circuit, or one subject's. */
export interface Target {
  name: string;
  subject?: string | undefined;
}

/** What one replica has to tell a circuit, and to ask of it. */
export interface SyncArgs extends Target {
  /** The replica's. */
  id: string;
  label: string;
  /** Unique to this call. */
  token: string;
  /** The last revision that the replica's listeners were told of. */
  heard: number | undefined;
  runs: readonly OutcomeRun[];
  /** The ids of probes that ended with nothing to report. */
  released: readonly string[];
  /** How many calls are waiting to start. */
  asks: number;
  /** When an operator last reset all of the breaker's subjects. */
  resetAt: number | undefined;
}

export interface SyncReply {
  record: CircuitRecord | undefined;
  /** The ids of the probes granted. */
  probes: string[];
  /** The changes that others made since `heard`, and those that this call made. Both are oldest first. */
  missed: CircuitChange[];
  made: CircuitChange[];
}

const keysOf = (baseKey: string): string[] => [baseKey, `${baseKey}:history`];

/** Scripts give an empty string where nothing is stored. */
const parse = <Stored>(text: unknown): Stored | undefined => (text === '' ? undefined : JSON.parse(`${text}`));

const parseChanges = (texts: Values): CircuitChange[] => texts.map((text) => JSON.parse(`${text}`));

/** The ids that Redis gives the first `count` probes of the call with this token. */
export const probeIds = (token: string, count: number): string[] =>
  Array.from({ length: count }, (_, index) => `${token}:${index + 1}`);

/** One call of sync.lua. Its arguments are gathered only as it is first sent, so that it takes in all up to then. */
export class SyncCall implements Call {
  readonly script = scripts.breakerSync;
  readonly keys: readonly string[];
  #args: SyncArgs | undefined;

  constructor(
    baseKey: string,
    readonly spec: string,
    readonly since: number | undefined,
    private readonly gather: () => SyncArgs,
    private readonly complete: (result: SyncReply | Error) => void,
  ) {
    this.keys = keysOf(baseKey);
  }

  encode(): string {
    this.#args ??= this.gather();
    return JSON.stringify(this.#args);
  }

  resolve([record, granted, madeCount, ...entries]: Values): void {
    const { token, heard = Infinity } = this.#args as SyncArgs;
    let result: SyncReply | Error;
    try {
      const changes = parseChanges(entries);
      const made = changes.splice(changes.length - (madeCount as number));
      const missed = changes.filter(({ revision }) => revision > heard);
      result = { record: parse(record), probes: probeIds(token, granted as number), missed, made };
    } catch (error) {
      result = error as Error;
    }
    this.complete(result);
  }

  reject(error: Error): void {
    this.complete(error);
  }
}

/** A circuit as it is stored: time has not been applied to it. */
export interface StoredCircuit {
  now: number;
  record: CircuitRecord | undefined;
  /** -1 if the record never expires. */
  ttlMs: number;
  /** Newest first. */
  history: CircuitChange[];
}

/** Writes nothing. */
export async function read(store: Store, baseKey: string, historyLength = 0): Promise<StoredCircuit> {
  const keys = historyLength > 0 ? keysOf(baseKey) : [baseKey];
  const [now, record, ttlMs, ...history] = await store.call(scripts.breakerRead, keys, 0, historyLength);
  return { now: now as number, record: parse(record), ttlMs: ttlMs as number, history: parseChanges(history) };
}

export const allSubjectsKey = ({ keys }: Runtime, name: string): string => `${keys.of('breaker', name)}:all`;

export async function readAllSubjects(store: Store, key: string): Promise<AllSubjectsRecord | undefined> {
  const [, record] = await store.call(scripts.breakerRead, [key]);
  return parse(record);
}

/** An operator's change. A hold with neither `forMs` nor `expiresAt` lasts until it is reset. */
export interface Command {
  action: 'trip' | 'bypass' | 'reset';
  forMs?: number | undefined;
  expiresAt?: number | undefined;
  /** When a hold that is being restored began. Default: now. */
  since?: number | undefined;
  reason?: string | undefined;
  by?: string | undefined;
  /** Nothing is changed unless this is the hold in force. `null` expects none. */
  expectedHold?: Pick<Hold, 'type' | 'since'> | null | undefined;
  /** The breaker's hold. It may be expected on a subject that has none of its own. */
  inheritedHold?: Hold | undefined;
  /** For a reset of the record of all subjects: each subject's circuit is reset too, at its next call. */
  resetsSubjects?: boolean | undefined;
}

/** Lua reads JSON's `null` as a value that is true. */
function commandArgs({ action, forMs, expiresAt, since, reason, by, expectedHold }: Command): object {
  const expected =
    expectedHold === null ? false : expectedHold && { type: expectedHold.type, since: expectedHold.since };
  return { action, forMs, expiresAt, since, reason: reason || undefined, by, expected };
}

/** Gives what it found, and the changes made, oldest first. There are none if the hold was not the expected one. */
export async function command(
  { runtime, store }: Connected,
  { name, subject }: Target,
  change: Command,
): Promise<{ found: Pick<CircuitView, 'state' | 'hold'>; made: CircuitChange[] }> {
  const keys = keysOf(runtime.keys.of('breaker', name, subject));
  const args = { name, subject, token: randomUUID(), inherited: change.inheritedHold, ...commandArgs(change) };
  const [found, ...made] = await store.call(scripts.breakerCommand, keys, 0, args);
  return { found: JSON.parse(`${found}`), made: parseChanges(made) };
}

/** Gives the hold that it found, and the new record. There is none if that hold was not the expected one. */
export async function commandAll(
  { runtime, store }: Connected,
  name: string,
  change: Command,
): Promise<{ found: Hold | undefined; record: AllSubjectsRecord | undefined }> {
  const args = { name, resetsSubjects: change.resetsSubjects, ...commandArgs(change) };
  const [found, record = ''] = await store.call(scripts.breakerCommandAll, [allSubjectsKey(runtime, name)], 0, args);
  return { found: parse(found), record: parse(record) };
}

/** The index of a breaker's subjects that are not closed: in lexical order, and by when their records expire. */
export function indexKeys({ keys }: Runtime, name: string): [open: string, expiry: string] {
  const open = keys.fleet(`${policyId('breaker', name)}:open`);
  return [open, `${open}-expiry`];
}

/** Lists a subject for as long as its record lives, or without `ttlMs` removes it. True if that changed the list. */
export async function writeIndex(
  { runtime, store }: Connected,
  name: string,
  subject: string,
  ttlMs: number | undefined,
): Promise<boolean> {
  const [changed] = await store.call(scripts.breakerIndex, indexKeys(runtime, name), 0, {
    member: encode(subject),
    ttlMs,
  });
  return changed === 1;
}

/** How many subjects the indexes list as not closed, as held, and as both. `sample` has some of the first kind. */
export async function count(
  { runtime, store }: Connected,
  name: string,
  sampleSize: number,
): Promise<{ open: number; held: number; tripped: number; sample: string[] }> {
  const keys = [indexKeys(runtime, name)[1], runtime.fleetKeys.marks, runtime.fleetKeys.markExpiry];
  const args = { prefix: `${policyId('breaker', name)}:hold:`, sampleSize, sampleAt: Math.random() };
  const reply = await store.call(scripts.breakerCount, keys, 0, args);
  const [open, held, tripped] = reply as [number, number, number];
  return { open, held, tripped, sample: reply.slice(3).map((member) => decodeURIComponent(`${member}`)) };
}
