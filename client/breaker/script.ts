// The arguments and replies of the scripts in lua/breaker. All of these fail with `RedisFailure` if Redis is down.

import { policyId } from '../fleet/keys.js';
import type { Connected, Runtime } from '../fleet/runtime.js';
import type { Call, Values } from '../redis/call.js';
import { encode } from '../redis/keys.js';
import { scripts } from '../redis/scripts.generated.js';
import type { Store } from '../redis/store.js';
import type { AllSubjectsRecord, CircuitChange, CircuitRecord, OutcomeRun } from './record.js';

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

export const keysOf = (baseKey: string): string[] => [baseKey, `${baseKey}:history`];

/** Scripts give an empty string where nothing is stored. */
export const parse = <Stored>(text: unknown): Stored | undefined => (text === '' ? undefined : JSON.parse(`${text}`));

export const parseChanges = (texts: Values): CircuitChange[] => texts.map((text) => JSON.parse(`${text}`));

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
