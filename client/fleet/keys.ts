import type { PolicyKind } from '../core/events.js';
import { encode, type Keys } from '../redis/keys.js';

/** What the fleet keeps a register of. A named pipeline has counters, and no shared state. */
export type RegisteredKind = PolicyKind | 'pipeline';

/** How a policy is named in the fleet's indexes. */
export function policyId(kind: RegisteredKind, name: string): string {
  return `${kind}:${encode(name)}`;
}

/** The fleet's own keys. They share one slot, so one script may touch any of them. */
export class FleetKeys {
  /** Hash: `id` of this data set, `membership` counter, patch `revision`. */
  readonly meta: string;
  /** Sorted set: replica id, by when its heartbeat lapses. */
  readonly replicas: string;
  /** Hash: replica id to its `Profile`. */
  readonly profiles: string;
  /** Sorted set in lexical order: every policy id. */
  readonly names: string;
  /** Sorted set: policy id, by when a replica last registered it. */
  readonly seen: string;
  /** Sorted set in lexical order: `<policy id>:<what>[:<encoded subject>]` for everything an operator has set. */
  readonly marks: string;
  /** Sorted set: the marks that lapse, by when. */
  readonly markExpiry: string;
  /** Hash: policy id to its `Patch`. */
  readonly patches: string;

  constructor(private readonly keys: Keys) {
    this.meta = keys.fleet('meta');
    this.replicas = keys.fleet('replicas');
    this.profiles = keys.fleet('profiles');
    this.names = keys.fleet('names');
    this.seen = keys.fleet('seen');
    this.marks = keys.fleet('marks');
    this.markExpiry = keys.fleet('mark-expiry');
    this.patches = keys.fleet('patches');
  }

  /** Hash: replica id to the options it declares, as JSON. */
  declarations(policy: string): string {
    return this.keys.fleet(`${policy}:declarations`);
  }

  /** Hash: counter name to the fleet's total. */
  counters(policy: string): string {
    return this.keys.fleet(`${policy}:counters`);
  }
}
